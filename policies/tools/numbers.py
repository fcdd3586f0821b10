"""Finds the numbers in a text, however they are spelt: 15 000, 15,000, 15.000,00, 15k, 15 тыс."""

import re
from collections.abc import Iterator
from decimal import Decimal

MAX_DIGITS = 60

_SPACES = " \u00a0\u202f\u2009"
_SCALES = (
    (re.compile(r"(?:[kк]|\s?(?:thousand|тыс(?:яч\w{0,3})?))(?!\w)", re.I), 3),
    (re.compile(r"(?:(?-i:M)|\s?(?:mln|million|млн|миллион\w{0,3}))(?!\w)", re.I), 6),
    (re.compile(r"\s?(?:bn|billion|млрд|миллиард\w{0,3})(?!\w)", re.I), 9),
)
# Digits inside a word are part of a name or a hash, unless that word is a currency code.
_NUMBER = re.compile(
    rf"(?:(?<![\w.])|(?<=\b[A-Z]{{3}})|(?<=[^\W\d]\.))"
    rf"(?>[0-9]{{1,3}}(?:[{_SPACES}][0-9]{{3}}(?![0-9]))+|[0-9]+|(?=\.[0-9]))(?:[.,'’_][0-9]+)*+(?![a-zA-Z]{{1,8}}[0-9])"
)
_GROUPED = re.compile(
    rf"(?P<whole>[1-9][0-9]{{0,2}}(?P<gap>[{_SPACES},.'’_])[0-9]{{3}}(?:(?P=gap)[0-9]{{3}})*"
    r"|[1-9][0-9]?(?:,[0-9]{2})+,[0-9]{3})"
    r"(?:(?!(?P=gap))[.,](?P<fraction>[0-9]+))?"
)
_UNGROUPED = re.compile(r"([0-9]*)(?:[.,]([0-9]+))?")
_LIST_OF_HUNDREDS = re.compile(r"[1-9][0-9]{2}(?:[ ,][1-9][0-9]{2}){2,}")


def numbers_in(text: str) -> Iterator[Decimal]:
    """Each reading of each number. `1.500` has two; `15 000` has one, and is neither 15 nor 0."""
    for match in _NUMBER.finditer(text):
        if not match[0]:
            continue
        scale = next((power for suffix, power in _SCALES if suffix.match(text, match.end())), 0)
        negative = text[max(match.start() - 2, 0) : match.start()].rstrip("$€£").endswith(("-", "−"))
        for digits in _readings(match[0]):
            if len(digits) <= MAX_DIGITS:
                yield Decimal(f"{digits}e{scale}")
                if negative:  # The sign may as well be a dash, so both readings stand.
                    yield Decimal(f"-{digits}e{scale}")


def _readings(spelling: str) -> Iterator[str]:
    if grouped := _GROUPED.fullmatch(spelling):
        yield re.sub(r"\D", "", grouped["whole"]) + "." + (grouped["fraction"] or "0")
        if spelling.count(".") == 1 and grouped["gap"] == "." and not grouped["fraction"]:
            yield spelling
        if _LIST_OF_HUNDREDS.fullmatch(spelling):
            yield from re.split("[ ,]", spelling)
    elif plain := _UNGROUPED.fullmatch(spelling):
        yield f"{plain[1] or 0}.{plain[2] or 0}"
    else:  # A row of values, as in CSV. A version or an address with several dots is no number.
        yield from (cell for cell in spelling.split(",") if re.fullmatch(r"[0-9]+(\.[0-9]+)?", cell))
