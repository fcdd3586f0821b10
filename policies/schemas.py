"""Reads the JSON that a model wrote, and checks it against a JSON Schema that a stranger may have written."""

import functools
import itertools
import json
import re
from collections.abc import Iterator, Sequence
from decimal import Decimal
from typing import Any

import jiter

from policies.schema_work import Workload

MAX_PROBLEMS = 5
MAX_PROBLEM_LENGTH = 300
MAX_BACKTRACKING = 10_000
MAX_CHECKS = 5_000_000
"""How often a subschema may meet a part of one value."""
MAX_EXPLAINED_CHECKS = 50_000
"""To list a value's errors costs a few hundred times more than to find that it has one."""
_SMALL_SCHEMA_BYTES = 2**16

_KNOWN_DRAFT = re.compile(r"https?://json-schema\.org/draft")
_UNNAMED_DRAFTS = [f"http://json-schema.org/{draft}/schema" for draft in ("draft/2020-12", "draft-07", "draft-04")]
"""Tool schemas seldom name their draft. One is read by the newest in which it is valid."""
_COUNTS = {"minItems", "maxItems", "minLength", "maxLength", "minProperties", "maxProperties"}


class UnreadableJson(ValueError):
    """Text that is not JSON, or that two parsers could read differently."""


class UnusableSchema(ValueError):
    """A schema that is malformed, or that refers to a document outside itself."""


def read_json(text: str) -> Any:
    """Parses strictly. Fractions become `Decimal`, so that a bound is compared with the number as it was written."""
    try:
        encoded = text.encode(errors="surrogatepass")
        return jiter.from_json(encoded, allow_inf_nan=False, catch_duplicate_keys=True, float_mode="decimal")
    except (ValueError, ArithmeticError) as error:
        raise UnreadableJson(str(error)[:MAX_PROBLEM_LENGTH]) from None


def leaves(value: Any) -> Iterator[Any]:
    """Every string, number, boolean and null in a JSON value, in order."""
    waiting = [value]  # Nested generators would hand each leaf up through every level.
    while waiting:
        if isinstance(value := waiting.pop(), dict | list):
            waiting += reversed(value.values() if isinstance(value, dict) else value)
        else:
            yield value


class Schema:
    """A compiled JSON Schema. It never fetches a `$ref`, and its patterns cannot backtrack without end."""

    def __init__(self, document: Any) -> None:
        import jsonschema_rs

        readings = [document]
        if isinstance(document, dict) and not _KNOWN_DRAFT.match(str(document.get("$schema", ""))):
            readings = [{**document, "$schema": draft} for draft in _UNNAMED_DRAFTS]
        errors = []
        for reading in readings:
            try:
                self._workload = Workload(reading)
                self._validator = jsonschema_rs.validator_for(
                    reading,
                    offline=True,
                    validate_formats=True,
                    mask="the value",
                    pattern_options=jsonschema_rs.FancyRegexOptions(backtrack_limit=MAX_BACKTRACKING),
                )
                return
            except (ValueError, jsonschema_rs.ReferencingError) as error:
                errors.append(str(error).partition("\n")[0][:MAX_PROBLEM_LENGTH])
        raise UnusableSchema(errors[0])

    def problems(self, value: Any) -> list[str]:
        """The first few ways in which the value breaks the schema. They name places and bounds, never values."""
        if (checks := self._workload.checks_for(value)) > MAX_CHECKS:
            return ["$: the value is too large or too deep to be checked against a schema that branches so much"]
        if self._validator.is_valid(value):
            return []
        if checks > MAX_EXPLAINED_CHECKS:
            return ["$: the value does not fit, and is too large or too deep for the place to be found"]
        errors = map(_cause, itertools.islice(self._validator.iter_errors(value), MAX_PROBLEMS))
        return [f"{_place(error.instance_path)}: {error.message}"[:MAX_PROBLEM_LENGTH] for error in errors]


def schema_from_json(text: bytes) -> Schema:
    """The schema in this JSON, compiled once. OpenAPI's spelling (`nullable`, `"type": "STRING"`) is understood."""
    return _small_schema(text) if len(text) <= _SMALL_SCHEMA_BYTES else _large_schema(text)


def standard_keyword(written: str) -> str:
    """Google's SDK writes `minItems` as `min_items`."""
    return re.sub(r"_([a-z])", lambda letter: letter[1].upper(), written)


def _compile(text: bytes) -> Schema:
    try:
        return Schema(_standard(json.loads(text, parse_float=Decimal)))
    except RecursionError:
        raise UnusableSchema("it is nested too deeply") from None


# Callers choose the size, so few large ones are kept.
_small_schema, _large_schema = functools.lru_cache(256)(_compile), functools.lru_cache(4)(_compile)


def _place(path: Sequence[str | int]) -> str:
    return "$" + "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in path)


def _cause(error: Any) -> Any:
    """For a union, such as an optional number, the bound that was broken says more than "no alternative fits"."""
    if error.kind.name in ("anyOf", "oneOf") and all(branches := error.kind.context):
        depth = len(error.instance_path)
        near = [errors for errors in branches if not any(_rules_out(each, depth) for each in errors)]
        if len(near) == 1:
            return _cause(near[0][0])
    return error


def _rules_out(error: Any, depth: int) -> bool:
    """Whether the value is of another type than this alternative, or has another's tag in one of its fields."""
    return (error.kind.name, len(error.instance_path) - depth) in (("type", 0), ("const", 1))


def _standard(schema: Any) -> Any:
    if isinstance(schema, list):
        return [_standard(item) for item in schema]
    if not isinstance(schema, dict):
        return schema
    result: dict[str, Any] = {}
    for key, value in schema.items():
        key = standard_keyword(key)
        if key in ("properties", "$defs", "definitions") and isinstance(value, dict):
            value = {name: _standard(item) for name, item in value.items()}
        elif key in ("items", "prefixItems", "additionalProperties", "anyOf", "oneOf", "allOf"):
            value = _standard(value)
        elif key == "type" and isinstance(value, str):
            value = value.lower()
        elif key in _COUNTS and isinstance(value, str) and value.isdecimal():
            value = int(value)
        if value is not None or key == "const":
            result[key] = value
    if result.get("type") in ("integer", "number") and isinstance(result.get("enum"), list):
        # Protobuf can list a numeric choice only as text.
        result["enum"] = [int(item) if isinstance(item, str) and item.isdecimal() else item for item in result["enum"]]
    if result.get("nullable") is True and not {"$defs", "definitions"} & result.keys():
        return {"anyOf": [result, {"type": "null"}]}
    return result
