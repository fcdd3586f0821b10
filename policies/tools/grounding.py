"""Decides whether a value that the model wants to use was given to it, or made up.

A text is reduced to *marks*: its numbers, its words and its pairs of neighbouring words. A value is grounded when one
source has all the marks of one of its spellings.
"""

import itertools
import re
import unicodedata
from collections.abc import Container, Iterable, Iterator
from decimal import Context, Decimal
from typing import Any

from policies.schemas import UnreadableJson, leaves, read_json
from policies.tools.numbers import MAX_DIGITS, UNSPACED, numbers_in

MIN_CODE_LENGTH = 9
"""From this length on, groups of digits are also read as one code: a phone number, a card, an IBAN."""

_LETTER = rf"[^\W_{UNSPACED}]"
_VOWEL_SIGNS = "\u0900-\u0963\u0981-\u0dff"  # `\w` leaves out those of Indian scripts
_WORD = re.compile(rf"(?>(?:{_LETTER}++|[{_VOWEL_SIGNS}])+)|[{UNSPACED}]")
_CODE = re.compile(rf"(?<!{_LETTER})[a-z]{{0,4}}+[0-9][a-z0-9]*+(?>(?:[ ()-]{{1,2}}[a-z]{{0,4}}+[0-9][a-z0-9]*+)*)")
_AMOUNT = re.compile(r"[-−]?[$€£₽]?(?:0[.,]|0$|[1-9])[0-9\s.,'’]*")
_MORE_FIELDS = {"allOf", "anyOf", "oneOf", "$ref", "then", "patternProperties"}
_EXACT = Context(prec=MAX_DIGITS + 10, traps=[])


def marks_of(text: str) -> set[str]:
    """The marks of a text. JSON is decoded first, so that escapes and commas do not blur its values."""
    text = text.removeprefix("\ufeff")
    try:
        document = read_json(text) if text.lstrip()[:1] in ("{", "[", '"') else text
    except UnreadableJson:
        document = text
    marks: set[str] = set()
    for leaf in leaves(document):
        if isinstance(leaf, str):
            folded = _fold(leaf)
            words = _WORD.findall(folded)
            marks.update(words, map(" ".join, itertools.pairwise(words)), map(_number_mark, numbers_in(leaf)))
            codes = ("".join(_WORD.findall(code)) for code in _CODE.findall(folded))
            marks.update("=" + code for code in codes if len(code) >= MIN_CODE_LENGTH)
        elif leaf is not None and not isinstance(leaf, bool):
            marks.update((_number_mark(Decimal(leaf)), _number_mark(Decimal(leaf).copy_abs())))
    return marks


def marks_of_result(result: str, arguments: str) -> set[str]:
    """What a tool added. A value that it only repeats from its arguments is still the model's own word."""
    return marks_of(result) - marks_of(arguments)


def is_grounded(value: Any, sources: Iterable[Container[str]]) -> bool:
    """Whether every string and number in the value stands in a source. Sources are read only as far as needed."""
    wanted = [spellings for leaf in leaves(value) if (spellings := _spellings(leaf))]
    for source in sources if wanted else ():
        wanted = [each for each in wanted if not any(all(mark in source for mark in marks) for marks in each)]
        if not wanted:
            break
    return not wanted


def values_at(arguments: Any, path: str) -> Iterator[Any]:
    """The values at a dotted path, through any lists on the way. Keys match in any letter case, as in Go's decoder."""
    if not path:
        yield arguments
    elif isinstance(arguments, list):
        for item in arguments:
            yield from values_at(item, path)
    elif isinstance(arguments, dict):
        first, _, rest = path.partition(".")
        for key, item in arguments.items():
            if key.casefold() == first.casefold():
                yield from values_at(item, rest)


def is_declared(path: str, schema: Any) -> bool:
    """False if the schema lists its fields, and a step of the path is not among them."""
    for step in path.casefold().split("."):
        while isinstance(schema, dict) and "items" in schema:
            schema = schema["items"]
        fields = schema.get("properties") if isinstance(schema, dict) else None
        if not fields or not isinstance(fields, dict) or schema.keys() & _MORE_FIELDS:
            return True
        if (schema := {name.casefold(): field for name, field in fields.items()}.get(step)) is None:
            return False
    return True


def _spellings(leaf: Any) -> list[list[str]]:
    """The alternatives, each a list of marks. Booleans, nulls and empty strings need no source."""
    if leaf is None or isinstance(leaf, bool) or leaf == "":
        return []
    if not isinstance(leaf, str):
        return [[_number_mark(Decimal(str(leaf)))]]
    words = _WORD.findall(_fold(leaf))
    code = ["=" + "".join(words)]
    if _AMOUNT.fullmatch(leaf.strip()) and (numbers := list(itertools.islice(numbers_in(leaf), 5))):
        negative = leaf.strip()[0] in "-−"
        readings = [number for number in numbers if number.is_signed() == negative]
        if len(readings) == 1:
            return [[_number_mark(readings[0])], code]
    return [[" ".join(pair) for pair in itertools.pairwise(words)] or words or [leaf], code]


def _number_mark(number: Decimal) -> str:
    return f"#{number.normalize(_EXACT)}"


def _fold(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold().replace("ё", "е")
