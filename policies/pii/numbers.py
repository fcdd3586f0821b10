"""Values made of digits: phones, cards, IPv4 addresses and government numbers."""

import re

from policies.pii import checksums
from policies.pii.anchors import hinted, marker
from policies.pii.cues import Cue, column_cue, cue_before
from policies.pii.spans import LETTERS, WORD, Anchors, Detector, Hit, undecided

# Models like typographic spaces and hyphens.
_SPACES, _HYPHENS = "\u00a0\u2009\u202f", "\u2010\u2011\u2012\u2013"
_PLAIN = str.maketrans(_SPACES + _HYPHENS, " " * len(_SPACES) + "-" * len(_HYPHENS))
_PART = rf"[0-9 ()./{_SPACES}{_HYPHENS}-]"

_OPENS_A_NUMBER = (
    rf"(?<![{WORD}+].)(?<![0-9][.{_HYPHENS}-].)"
    r"(?!(?<=[12])[09][0-9]{2}-[01][0-9]-[0-3][0-9][^0-9-])"  # dates are the commonest long numbers
    r"(?!(?<=[0-9] [0-9])[0-9]? [0-9]{1,2}[^0-9])"  # within a row of small numbers
    rf"(?={_PART}{{6}}|{_PART}{{0,5}}\Z|[0-9 ]{{1,5}}[№н])"
)
_MARKS = marker({"0": "[0-9]", "a": "[a-z_+]", "-": "[ ()./?-]"})
_GOES_ON = r"(?:[0-9 ()./?-]{6}|[0-9 ()./?-]{0,5}$)"
_SEARCHES: dict[str, Anchors] = {
    "[0-9]" + _GOES_ON: hinted(_MARKS, rb"0(?<![0a].)(?=[0-]{6}|[0-]{0,5}\Z)", re.compile("[0-9]" + _OPENS_A_NUMBER)),
    **{
        rf"{sign}(?:{_GOES_ON}|[0-9 ]{{1,5}}\?)": re.compile(sign + _OPENS_A_NUMBER).finditer for sign in (r"\+", r"\(")
    },
}
# All that is looked at: the digits, then the next word (an extension, a unit or a label) and any digits after it.
_IN_VIEW = re.compile(rf".{_PART}{{0,40}}[,:]?(?:[{LETTERS}№]{{1,9}}[.:]? ?[0-9]{{0,7}}|[0-9])?")

_STOP = rf"(?![{WORD}]|[.-][0-9])"
_OCTET = r"(?:25[0-5]|2[0-4][0-9]|1[0-9][0-9]|[1-9]?[0-9])"
_IPV4 = re.compile(rf"{_OCTET}(?:\.{_OCTET}){{3}}(?![{WORD}]|\.[0-9])")
_PRODUCT = re.compile(r"(?<![\w/])(?:[A-Z]+[a-z][A-Za-z]*|OPR)/\Z")  # as user agents name them
_PINNED = re.compile(r"(?:[a-z]-|[a-z][=~>]=)[0-9]\.")  # a package and its major version
_CARDS = [
    re.compile(shape + _STOP)
    for shape in (
        r"[0-9]{4}([ -])[0-9]{4}\1[0-9]{4}\1[0-9]{4}\1[0-9]{3}",
        r"(?:[0-9]{12,19}|[0-9]{4}([ .-])(?:[0-9]{4}\1[0-9]{4}\1[0-9]{1,4}|[0-9]{6}\1[0-9]{4,5}))",
    )
]
_ISSUED = re.compile(
    r"4.{12}(?:...){0,2}|(?:5[0-8]|2[2-7]|35|6.).{14}(?:...)?|3[47].{13}|3[0689].{12}|(?:1800|2131).{11}"
)
_PRINTED_CARD = re.compile(r"[3-6](?!000)[0-9]{3}([ -])[0-9]{4}\1[0-9]{4}\1[0-9]{4}(?![ -]?[0-9])")
_SSN = re.compile(r"[0-9]{3}([ .-])[0-9]{2}\1[0-9]{4}" + _STOP)
_ISSUED_SSN = re.compile(r"(?!000|666|9)...-(?!00)..-(?!0000)")
_SWISS_SSN = re.compile(r"756\.[0-9]{4}\.[0-9]{4}\.[0-9]{2}" + _STOP)
_SNILS = re.compile(r"[0-9]{3}-[0-9]{3}-[0-9]{3}[ -][0-9]{2}" + _STOP)
_RUSSIAN_PASSPORT = re.compile(r"[0-9]{2} ?[0-9]{2},? ?(?:№|номер:?|no\.?)? ?[0-9]{6}" + _STOP)

_EXTENSION = r"(?P<extension>,? ?(?:x|ext\.?|extension|доб\.?) ?[0-9]{1,6})?"
_GROUPS = re.compile(
    r"(?P<number>(?:\(\+?[0-9]{1,5}\)|\+? ?[0-9]++)(?:[ .-]?\([0-9]{1,5}\)|(?:[ ./-]| [/-] |(?<=\)))[0-9]++)*)"
    + _EXTENSION
    + _STOP
)
_PLAIN_PHONE = re.compile(
    r"(?P<number>(?:(?:\+?1|001)[ .-]?)?(?:\([0-9]{3}\)[ -]?[0-9]{3}[ .-]?|[0-9]{3}([.-])[0-9]{3}\2|[0-9]{3} [0-9]{3}-)"
    r"[0-9]{4}|(?:\+7|8)[ -]?(?:\([3489][0-9]{2}\)[ -]?|[3489][0-9]{2}[ -])[0-9]{3}[ -]?[0-9]{2}[ -]?[0-9]{2})"
    + _EXTENSION
    + _STOP
)
_NATIONAL_PHONE = re.compile(
    r"\([0-9]{2,5}\) ?[0-9]{3,5}[ -]?[0-9]{2,4}(?:[ -][0-9]{2})?"
    r"|0[1-9](?:([ .-])[0-9]{2})(?:\1[0-9]{2}){3}"
    r"|[2-9][0-9]{2} [2-9][0-9]{2} [0-9]{4}|0[0-9]{1,4}[ .-][0-9]{3,4}[ .-][0-9]{3,4}|0[1-9][0-9]{0,3}[.-][0-9]{6,8}"
    r"|0[1-9][0-9]{0,3}(?:[ /][0-9]{2,8}){1,4}|0[1-9][0-9]{0,3}-[0-9]{3,4}[ -][0-9]{4}|89[0-9]{9}"
)
_DIALLED_ABROAD = re.compile(r"00[1-9][0-9]{0,2}[ .-]")
_NOT_A_PHONE = re.compile(
    r"(?:19|20)[0-9]{2}([./-])[01]?[0-9]\1[0-3]?[0-9](?![0-9])"  # dates
    r"|[0-3]?[0-9]([./-])[0-3]?[0-9]\2(?:19|20)[0-9]{2}(?![0-9])"
    r"|[0-9]{2}-[0-9]{6}-[0-9]{6}-[0-9]$"  # a handset's serial number
    r"|\(?(?:19|20)[0-9]{2}\)? ?[/-]? ?(?:19|20)[0-9]{2}$"
    r"|(?!0[1-9])\+?[0-9]{1,3}\.[0-9]+$|\+?[0-9 ]+\.[0-9]{1,2}$|\+?[0-9]{1,3}(?:[ .]000){2,}$"  # quantities
)
_PHONE_LABEL = re.compile(r"[ (-]{1,2}(?:office|fax|mobile|cell|home|work|phone|tel)\b")
_UNIT = re.compile(r" ?(?:[mnµ]?s|bytes?|[kmg]i?b|tokens|times|rows|users|usd|eur|dollars|euros?|руб\w*)\b")
_NOT_DIGITS = re.compile(r"[^0-9]")
_CONTINUES = re.compile(rf"[0-9][ {_SPACES}]|[0-9]\)|.[$€£¥₽]")
# The middle of a parcel's number, of which one in ten would pass for a card.
_GROUP_BEFORE = re.compile(r"(?<![0-9])9[0-9]{3} \Z")
_CARD_GOES_ON = re.compile(r"(?:[0-9]{4} ){4}[0-9]{2}(?![0-9/])")
_DELIMITERS = frozenset(",;|\t")
_NOT_PERSONAL = (Cue.OTHER, Cue.VERSION, Cue.BANK)


def _read(text: str, lower: str, anchor: re.Match[str]) -> Hit | None:
    at = anchor.start()
    view = _IN_VIEW.match(lower, at)
    assert view
    if view.end() >= len(text):
        return undecided(at)
    number = lower[at : view.end() + 1]
    if not number.isascii():
        number = number.translate(_PLAIN)
    if address := _IPV4.match(number):
        return None if _is_version(text, at) else _hit(at, address, "IP")
    if len(_NOT_DIGITS.sub("", number)) < 7:
        return None
    before = text[max(0, at - 2) : at]
    groups = _GROUPS.match(number)
    if groups and before.endswith("-") and groups[0].isdigit():
        return None  # a negative number, or the end of an identifier
    if _CONTINUES.match(before) and number[0] != "+":
        # In a row of numbers only a shape that speaks for itself counts.
        in_groups = _GROUP_BEFORE.search(text, max(0, at - 6), at) and _CARD_GOES_ON.match(number)
        return None if in_groups else _card(at, number, Cue.OTHER) or _by_shape(at, number, None)
    delimiter = "|" if before == "| " else before[-1:]
    cue = (column_cue(text, at, delimiter) if delimiter in _DELIMITERS else None) or cue_before(text, at)
    return (
        _card(at, number, cue)
        or _named_id(at, number, groups, cue)
        or _by_shape(at, number, cue)
        or (_phone(at, number, groups, cue) if groups else None)
    )


def _is_version(text: str, at: int) -> bool:
    if _PINNED.search(text, max(0, at - 3), at + 2):
        return True
    if text[at - 1 : at] == "/" and _PRODUCT.search(text, max(0, at - 24), at):
        return True
    return cue_before(text[max(0, at - 12) : at], min(at, 12)) is Cue.VERSION


def _hit(at: int, match: re.Match[str], kind: str) -> Hit:
    return at, at + match.end(), kind


def _card(at: int, number: str, cue: Cue | None) -> Hit | None:
    for shape in _CARDS:
        if match := shape.match(number):
            digits = _NOT_DIGITS.sub("", match[0])
            if cue is Cue.CARD:
                # A mistyped card number gives away as much as a right one.
                found = len(digits) in (15, 16) or checksums.luhn(digits)
            elif cue in _NOT_PERSONAL and match[0].isdigit() and cue is not Cue.BANK:
                found = False
            elif cue in (None, Cue.BANK) and _PRINTED_CARD.match(number):
                found = True
            else:
                found = bool(_ISSUED.fullmatch(digits)) and checksums.luhn(digits)
            if found:
                return _hit(at, match, "CREDIT_CARD")
    return None


def _named_id(at: int, number: str, groups: re.Match[str] | None, cue: Cue | None) -> Hit | None:
    if cue is Cue.GOV_ID and (passport := _RUSSIAN_PASSPORT.match(number)):
        return _hit(at, passport, "GOV_ID")
    if not groups or not number[0].isdigit() or _NOT_A_PHONE.match(groups[0]):
        return None
    digits = _NOT_DIGITS.sub("", groups[0])
    if cue is Cue.SSN and 9 <= len(digits) <= 15 and not _PLAIN_PHONE.match(number):
        return _hit(at, groups, "SSN")
    if cue is Cue.INN and number[10:11] == "/" and number[:10].isdecimal() and checksums.inn(number[:10]):
        return at, at + 10, "GOV_ID"  # a company's is written together with its branch code
    if (
        (cue is Cue.GOV_ID and 7 <= len(digits) <= 15)
        or (cue is Cue.INN and checksums.inn(digits))
        or (cue is Cue.SNILS and len(digits) == 11)
    ):
        return _hit(at, groups, "GOV_ID")
    return None


def _by_shape(at: int, number: str, cue: Cue | None) -> Hit | None:
    if (ssn := _SSN.match(number)) and (cue is Cue.SSN or (cue is not Cue.OTHER and _ISSUED_SSN.match(number))):
        return _hit(at, ssn, "PHONE" if cue is Cue.PHONE else "SSN")
    if swiss := _SWISS_SSN.match(number):
        return _hit(at, swiss, "SSN")
    if (snils := _SNILS.match(number)) and checksums.snils(_NOT_DIGITS.sub("", snils[0])):
        return _hit(at, snils, "GOV_ID")
    if (phone := _PLAIN_PHONE.match(number)) and (cue not in _NOT_PERSONAL or not phone[0].replace("-", "").isdigit()):
        return _hit(at, phone, "PHONE")
    return None


def _phone(at: int, number: str, groups: re.Match[str], cue: Cue | None) -> Hit | None:
    written, end = groups["number"], groups.end()
    count = len(_NOT_DIGITS.sub("", written))
    international = "+" in written[:2] and (written[1] != " " or cue is Cue.PHONE)
    while international and count > 15 and " " in written:  # another number follows
        written = written.rpartition(" ")[0]
        count, end = len(_NOT_DIGITS.sub("", written)), len(written)
    if not 7 <= count <= 15 or _NOT_A_PHONE.match(written) or _UNIT.match(number, end):
        return None
    if cue is Cue.PHONE or _PHONE_LABEL.match(number, end):
        found = True
    elif international:
        found = count >= (10 if written[1:].isdigit() else 8) and written.lstrip("(+")[0] != "0"
    elif _DIALLED_ABROAD.match(written):
        found = count >= 11 and cue not in _NOT_PERSONAL
    elif cue is Cue.CONTACT:
        found = not written.isdigit() or (count in (10, 11) and written[0] != "1")
    else:
        least = 8 if written[0] == "(" else 10
        found = cue not in _NOT_PERSONAL and least <= count <= 12 and bool(_NATIONAL_PHONE.fullmatch(written))
    return (at, at + end, "PHONE") if found else None


NUMBERS = Detector(re.compile("[0-9+(]"), _SEARCHES, _read)
