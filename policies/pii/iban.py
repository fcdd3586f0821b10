"""International bank account numbers."""

import re

from policies.pii import checksums
from policies.pii.anchors import hinted, marker
from policies.pii.cues import Cue, cue_before
from policies.pii.spans import WORD, Detector, Hit, undecided

_COUNTRIES_BY_LENGTH = {
    15: "no",
    16: "be",
    18: "dk fi fk fo gl nl sd",
    19: "mk si",
    20: "at ba ee kz lt lu mn xk",
    21: "ch hr li lv",
    22: "bg bh cr de gb ge ie me rs va",
    23: "ae gi il iq om so tl",
    24: "ad cz es md pk ro sa se sk tn vg",
    25: "ly pt st",
    26: "is tr",
    27: "bi dj fr gr it mc mr sm",
    28: "al az by cy do gt hn hu lb ni pl sv",
    29: "br eg ps qa ua",
    30: "jo kw mu ye",
    31: "mt sc",
    32: "lc",
    33: "ru",
}
_LENGTHS = {country: length for length, countries in _COUNTRIES_BY_LENGTH.items() for country in countries.split()}
_ANCHORS = hinted(
    marker({"0": "[0-9]", "a": "[a-z]"}),
    rb"0(?<=aa0)(?<![a0]...)0",
    re.compile(rf"[0-9](?<=[a-z]{{2}}.)(?<![{WORD}]...)[0-9]"),
)
_IN_VIEW = re.compile(r"(?:[a-z0-9][ \u00a0\u202f-]?){1,36}")
_GROUP = re.compile(r"[a-z0-9]+")


def _read(text: str, lower: str, anchor: re.Match[str]) -> Hit | None:
    start = anchor.start() - 2
    length = _LENGTHS.get(lower[start : start + 2])
    if not length:
        return None
    view = _IN_VIEW.match(lower, start)
    assert view
    if view.end() >= len(text):
        return undecided(start)
    compact, plausible_end = "", 0
    for group in _GROUP.finditer(lower, start, view.end()):
        compact += group[0]
        if len(compact) == length and checksums.iban(compact):
            return start, group.end(), "IBAN"
        if len(compact) > 34 or (group[0].isalpha() and not text[group.start() : group.end()].isupper()):
            if len(compact) > 8:
                break
        elif len(compact) >= 15 and not group[0].isalpha():
            plausible_end = group.end()
    # A mistyped number that is named as an account gives away as much as a right one.
    if plausible_end and cue_before(text, start) is Cue.BANK:
        return start, plausible_end, "IBAN"
    return None


IBANS = Detector(re.compile("[0-9](?<=[a-z].)"), {"(?:^|[^a-z0-9])[a-z]{2}[0-9]{2}": _ANCHORS}, _read)
