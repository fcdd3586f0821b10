"""Routing conditions: the names that they can read, and finding those that can never win."""

import functools
import itertools
import math
import re
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from typing import Any, NamedTuple

from policies.expressions import Expression, ExpressionError

VARIABLES: dict[str, type] = {
    "request.model": str,
    "request.dialect": str,
    "request.stream": bool,
    "request.bytes": int,
    "request.input_tokens": int,
    "request.max_output_tokens": int,
    "request.messages": int,
    "request.tools": list,
    "request.images": int,
    "request.structured": bool,
    "request.classification": bool,
    "request.complexity": float,
    "request.headers": dict,
    "key": dict,
    "run.step": int,
    "run.usd_spent": float,
    "run.usd_left": float,
}

_RANGES = {"request.complexity": (0.0, 1.0), "run.step": (1.0, math.inf), "request.bytes": (1.0, math.inf)}
_DIALECTS = ("chat", "responses", "messages", "gemini", "embeddings", "gemini_embeddings", "compaction")
_NUMERAL = r"\d+(?:\.\d+)?"
_NUMERIC = "|".join(re.escape(name) for name, kind in VARIABLES.items() if kind in (int, float))
_SIMPLE_TERM = re.compile(
    rf"(?:{_NUMERIC})\s*(?:[<>]=?|[=!]=)\s*{_NUMERAL}|request\.dialect\s*[=!]=\s*(?:'\w*'|\"\w*\")"
    r"|request\.(?:stream|structured|classification)|true|false"
)
_MAX_CASES = 5000
_SAMPLES: dict[type, Any] = {str: "text", bool: True, int: 1, float: 1.0}


class Matcher(NamedTuple):
    model: str
    """A glob over the model that the client asked for."""
    when: str | None = None


@functools.cache
def condition(source: str) -> Expression:
    return Expression(source, VARIABLES)


def never_matching(rules: Sequence[Matcher]) -> Iterator[tuple[int, str]]:
    """The rules that provably cannot win, each with the reason. One that is too intricate to decide is left alone."""
    for index, rule in enumerate(rules):
        earlier = {place: each.when for place, each in enumerate(rules[:index]) if _covers(each.model, rule.model)}
        if (shadow := next((place for place, when in earlier.items() if when in (None, rule.when)), None)) is not None:
            yield index, f"routes[{shadow}] takes every request that it would match"
        elif rule.when and (mistake := _type_error(rule.when)):
            yield index, f"`{rule.when}` has no answer: {mistake}"
        elif not _can_hold(rule.when, []):
            yield index, f"`{rule.when}` is never true"
        elif not _can_hold(rule.when, [when for when in earlier.values() if when and _is_simple(when)]):
            yield index, "the rules before it take every request that it would match"


def _covers(wider: str, narrower: str) -> bool:
    if wider == narrower:
        return True
    if any(sign in narrower for sign in "*?[") and any(sign in wider for sign in "?["):
        return False
    return fnmatchcase(narrower, wider)


def _type_error(source: str) -> str | None:
    """Numbers are not typed when a condition is compiled, so a mistake with one shows only when it is tried."""
    expression = condition(source)
    if all(VARIABLES[name] in _SAMPLES for name in expression.reads):
        try:
            expression.holds({name: _SAMPLES[VARIABLES[name]] for name in expression.reads})
        except ExpressionError as error:
            if "overload" in str(error) or "not true or false" in str(error):
                return str(error)
    return None


def _is_simple(source: str) -> bool:
    """Whether it only joins comparisons with constants, so that trying the values around those decides it."""
    return not _SIMPLE_TERM.sub("", source).strip("&|!() \t\n")


def _can_hold(when: str | None, unless: list[str]) -> bool:
    wanted = when if when and _is_simple(when) else "true"
    conditions = [condition(source) for source in (wanted, *unless)]
    names = sorted(frozenset().union(*(each.reads for each in conditions)))
    numbers = {float(number) for each in conditions for number in re.findall(_NUMERAL, each.source)}
    choices = [_telling_values(name, numbers) for name in names]
    if math.prod(map(len, choices)) > _MAX_CASES:
        return True
    for case in itertools.product(*choices):
        values = dict(zip(names, case, strict=True))
        try:
            if conditions[0].holds(values) and not any(each.holds(values) for each in conditions[1:]):
                return True
        except ExpressionError:
            return True
    return False


def _telling_values(name: str, numbers: set[float]) -> Sequence[Any]:
    kind = VARIABLES[name]
    if kind is bool:
        return (False, True)
    if kind not in (int, float):
        return _DIALECTS
    low, high = _RANGES.get(name, (0.0, math.inf))
    edges = sorted({low, min(high, max(numbers, default=0) + 2)} | {each for each in numbers if low <= each <= high})
    values = edges + [(left + right) / 2 for left, right in itertools.pairwise(edges)]
    return values if kind is float else sorted({turn(each) for each in values for turn in (math.floor, math.ceil)})
