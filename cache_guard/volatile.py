"""Finds values that differ from call to call: timestamps and random ids."""

import re
from dataclasses import dataclass
from itertools import islice

import re2

MAX_VALUES = 128
"""Values after this many in one text count as ordinary text."""

_WEEKDAY = r"(?:(?:Mon|Tues?|Wed(?:nes)?|Thu(?:rs)?|Fri|Sat(?:ur)?|Sun)(?:day)?,? )?"
_MONTH = (
    r"(?:Jan(?:uary)?|Feb(?:ruary)?|Mar(?:ch)?|Apr(?:il)?|May|June?|July?|Aug(?:ust)?|Sep(?:t|tember)?|Oct(?:ober)?"
    r"|Nov(?:ember)?|Dec(?:ember)?|января|февраля|марта|апреля|мая|июня|июля|августа|сентября|октября|ноября|декабря)"
)
_DAY = r"\d\d?(?:st|nd|rd|th)?"
_GAP = "(?: |\u202f)"  # JavaScript and Java put the narrow one before AM and PM
_CLOCK = rf"\d\d?:\d\d(?::\d\d(?:[.,]\d{{1,9}})?)?(?:{_GAP}?[AaPp][Mm]\b)?(?:Z| ?[+-]\d\d:?\d\d)?"
_DATE = (
    rf"{_WEEKDAY}(?:\d{{4}}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{{4}}|\d\d/\d\d/\d\d"
    rf"|{_MONTH}\.?  ?{_DAY}(?:,? \d{{4}})?|{_DAY} {_MONTH},? \d{{4}}"
    r"|\d{4}(?:年|년) ?\d\d?(?:月|월) ?\d\d?)"
)
_EPOCH = r"(?:1[5-9]|2[0-1])\d{8}(?:\d{3}|\d{6}|\d{9})?(?:\.\d{1,9})?"
_TIMESTAMP = rf"{_DATE}(?:(?:T|,? |,? at ){_CLOCK})?|{_CLOCK}|20\d{{6}}[T_-]\d{{6}}Z?|{_EPOCH}"
_HEX = "[0-9a-fA-F]"
_CERTAIN_ID = rf"(?:[A-Za-z]+_)?(?:{_HEX}{{8}}(?:-{_HEX}{{4}}){{3}}-{_HEX}{{12}}|{_HEX}{{8,}})"
_POSSIBLE_ID = r"[A-Za-z]+_(?:[A-Za-z]*\d[A-Za-z0-9]*)|(?:[A-Za-z]+_)?[A-Za-z0-9]{16,}"


def _compile_scanner() -> "re2._Regexp":
    options = re2.Options()
    options.longest_match = True
    return re2.compile(rf"\b(?:{_TIMESTAMP}|{_CERTAIN_ID}|{_POSSIBLE_ID})\b".encode(), options)


_scanner = _compile_scanner()
_is_timestamp = re.compile(_TIMESTAMP.encode()).fullmatch
_is_certain_id = re.compile(_CERTAIN_ID.encode()).fullmatch
_DIGITS = b"0123456789"
_CAPITALS = bytes(range(ord("A"), ord("Z") + 1))


@dataclass(slots=True)
class Volatile:
    start: int
    end: int
    is_timestamp: bool


def encode(text: str) -> bytes:
    return text.encode("utf-8", "surrogatepass")


def find_volatile(text: bytes) -> list[Volatile]:
    """The timestamps and ids in UTF-8 text, by byte offset, in linear time."""
    found = []
    for match in islice(_scanner.finditer(text), MAX_VALUES):
        start, end = match.span()
        value = text[start:end]
        if _is_timestamp(value):
            found.append(Volatile(start, end, True))
        elif _is_certain_id(value) or _looks_random(value.rpartition(b"_")[2]):
            found.append(Volatile(start, end, False))
    return found


def _looks_random(word: bytes) -> bool:
    """Tells `9fKq2LxB` from `sha256` and `getElementsByTagName`."""
    digits = len(word) - len(word.translate(None, _DIGITS))
    capitals = len(word) - len(word.translate(None, _CAPITALS))
    return len(word) >= 8 and (digits >= 2 or (capitals * 4 >= len(word) and not word.isupper()))


def substitute(text: bytes, found: list[Volatile], values: list[bytes]) -> bytes:
    """Puts `values` in the places of `found`."""
    parts: list[bytes] = []
    position = 0
    for place, value in zip(found, values, strict=True):
        parts += text[position : place.start], value
        position = place.end
    parts.append(text[position:])
    return b"".join(parts)


def mask(text: bytes, found: list[Volatile]) -> bytes:
    return substitute(text, found, [b"<time>" if place.is_timestamp else b"<id>" for place in found])
