"""Finds the numbers in a text, however they are spelt: 15 000, 15,000, 15.000,00, 15k, 15 тыс., 1万5千, ١٥٠٠٠."""

import re
from collections.abc import Iterator
from decimal import Decimal

MAX_DIGITS = 60

UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3041-\u30fa\u30fc\u3400-\u9fff\uac00-\ud7a3"
"""The letters of scripts that put no space around a name or a number: Thai, Chinese, Japanese, Korean and others."""

_SPACES = " \u00a0\u202f\u2009\u2007"
_SCALE_WORDS = {
    3: r"thousand|tsd|tausend|mille|mila?|тыс(?:яч\w{0,3})?|тис(?:яч\w{0,2})?",
    5: r"lakhs?",
    6: r"mln|mio|million(?:s|en)?|mill[oó]n(?:es)?|milh(?:ão|ões)|milion[ei]|млн|миллион\w{0,3}",
    7: r"crores?",
    9: r"bn|billion|mrd|milliard(?:s|en?)?|млрд|миллиард\w{0,3}",
}
_SCALE_SIGNS = {3: "[千천]", 4: "[万萬만]", 6: "百[万萬]|백만", 7: "千[万萬]|천만", 8: "[亿億억]"}
_SCALES = (
    *((re.compile(rf"\s?(?:{words})(?!\w)", re.I), power) for power, words in _SCALE_WORDS.items()),
    *((re.compile(rf" ?(?:{signs})"), power) for power, signs in reversed(_SCALE_SIGNS.items())),
    (re.compile(r"[kKкК](?!\w)"), 3),
    (re.compile(r"M(?!\w)"), 6),
)
_MILLIONS_OF_MONEY = re.compile(r"(?<=[$€£])([0-9.,]++)m\b")
_OTHER_DIGITS = re.compile(r"[^\D0-9]++(?>(?:[٬٫，．][^\D0-9]++)*)")
_OTHER_SEPARATORS = str.maketrans("٬٫，．", ",.,.")
# Digits inside a word are part of a name or a hash, unless that word is a currency.
_NUMBER = re.compile(
    rf"(?=[0-9.])(?:(?<![\w.])|(?<=[{UNSPACED}])|(?<=\b_)|(?<=[^\W\d]\.)"
    r"|(?<=\b[A-Z]{3})|(?<=\b(?:usd|eur|gbp))|(?<=\b(?:Rs|Rp|RM|kr)))"
    rf"(?>[0-9]{{1,3}}(?:[{_SPACES}][0-9]{{3}}(?![0-9]))+|[0-9]+|(?=\.[0-9]))"
    rf"(?>(?:[.,'’_][0-9]+)*)(?![a-zA-Z]{{1,8}}[0-9])"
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
    text = _MILLIONS_OF_MONEY.sub(r"\1M", text if text.isascii() else _OTHER_DIGITS.sub(_in_ascii, text))
    larger, larger_scale, larger_end = Decimal(0), 0, 0
    for match in _NUMBER.finditer(text):
        if not match[0]:
            continue
        scale, end = _scale_at(text, match.end())
        negative = text[max(match.start() - 2, 0) : match.start()].rstrip("$€£").endswith(("-", "−"))
        readings = [Decimal(f"{digits}e{scale}") for digits in _readings(match[0]) if len(digits) <= MAX_DIGITS]
        if readings and larger_scale and match.start() - larger_end < 2 and readings[0] < 10**larger_scale:
            readings.insert(0, larger + readings[0])  # 2 million 500 thousand
        for number in readings:
            yield number
            if negative:  # The sign may as well be a dash, so both readings stand.
                yield number.copy_negate()
            larger, larger_scale, larger_end = readings[0], scale, end


def _scale_at(text: str, position: int) -> tuple[int, int]:
    """The power of ten that follows a number, and where it ends."""
    if text[position : position + 2].lstrip()[:1].isalpha():
        for suffix, power in _SCALES:
            if found := suffix.match(text, position):
                return power, found.end()
    return 0, position


def _in_ascii(number: re.Match[str]) -> str:
    return "".join(str(int(each)) if each.isdecimal() else each for each in number[0].translate(_OTHER_SEPARATORS))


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
