"""Reads the JSON that a model wrote, and checks it against a JSON Schema that a stranger may have written."""

import functools
import itertools
import json
import re
from collections.abc import Iterator, Sequence
from decimal import Decimal
from typing import Any

import jiter

MAX_PROBLEMS = 5
MAX_PROBLEM_LENGTH = 300
MAX_BACKTRACKING = 10_000
MAX_BRANCHES = 5000
_SMALL_SCHEMA_BYTES = 2**16
"""How many subschemas may apply to one value. References can double their number at every level."""

_KNOWN_DRAFT = re.compile(r"https?://json-schema\.org/draft")
_IN_PLACE = ("allOf", "anyOf", "oneOf", "not", "if", "then", "else")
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
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from leaves(item)
    else:
        yield value


class Schema:
    """A compiled JSON Schema. It never fetches a `$ref`, and its patterns cannot backtrack without end."""

    def __init__(self, document: Any) -> None:
        import jsonschema_rs

        if isinstance(document, dict) and not _KNOWN_DRAFT.match(str(document.get("$schema", ""))):
            document = {key: value for key, value in document.items() if key != "$schema"}
        _check_branching(document)
        try:
            self._validator = jsonschema_rs.validator_for(
                document,
                offline=True,
                validate_formats=True,
                mask="the value",
                pattern_options=jsonschema_rs.FancyRegexOptions(backtrack_limit=MAX_BACKTRACKING),
            )
        except (ValueError, jsonschema_rs.ReferencingError) as error:
            raise UnusableSchema(str(error).partition("\n")[0][:MAX_PROBLEM_LENGTH]) from None

    def problems(self, value: Any) -> list[str]:
        """The first few ways in which the value breaks the schema. They name places and bounds, never values."""
        if self._validator.is_valid(value):
            return []
        errors = itertools.islice(self._validator.iter_errors(value), MAX_PROBLEMS)
        return [f"{_place(error.instance_path)}: {_reason(error)}"[:MAX_PROBLEM_LENGTH] for error in errors]


def schema_from_json(text: bytes) -> Schema:
    """The schema in this JSON, compiled once. OpenAPI's spelling (`nullable`, `"type": "STRING"`) is understood."""
    return _small_schema(text) if len(text) <= _SMALL_SCHEMA_BYTES else _large_schema(text)


def _compile(text: bytes) -> Schema:
    try:
        return Schema(_standard(json.loads(text, parse_float=Decimal)))
    except RecursionError:
        raise UnusableSchema("it is nested too deeply") from None


# Callers choose the size, so few large ones are kept.
_small_schema, _large_schema = functools.lru_cache(256)(_compile), functools.lru_cache(4)(_compile)


def _check_branching(document: Any) -> None:
    places = dict(_objects(document, "#"))
    counts: dict[int, int] = {}

    def branches(schema: Any) -> int:
        if isinstance(schema, list):
            return sum(map(branches, schema))
        if isinstance(schema, dict) and id(schema) not in counts:
            counts[id(schema)] = 1  # what a cycle finds
            parts = [schema.get(keyword) for keyword in _IN_PLACE]
            counts[id(schema)] += branches([*parts, places.get(str(schema.get("$ref")))])
        return counts.get(id(schema), 0)

    if any(branches(schema) > MAX_BRANCHES for schema in places.values()):
        raise UnusableSchema(f"more than {MAX_BRANCHES} of its subschemas apply to one value")


def _objects(value: Any, pointer: str) -> Iterator[tuple[str, Any]]:
    if isinstance(value, dict):
        yield pointer, value
    for key, item in value.items() if isinstance(value, dict) else enumerate(value if isinstance(value, list) else ()):
        yield from _objects(item, f"{pointer}/{key}")


def _place(path: Sequence[str | int]) -> str:
    return "$" + "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in path)


def _reason(error: Any) -> str:
    """For a union, such as an optional number, the bound that was broken says more than "no alternative fits"."""
    if error.kind.name == "anyOf":
        near = [branch[0] for branch in error.kind.context if branch and branch[0].kind.name != "type"]
        if len(near) == 1:
            inside = near[0].instance_path != error.instance_path
            return f"{_place(near[0].instance_path)}: {_reason(near[0])}" if inside else _reason(near[0])
    return str(error.message)


def _standard(schema: Any) -> Any:
    if isinstance(schema, list):
        return [_standard(item) for item in schema]
    if not isinstance(schema, dict):
        return schema
    result: dict[str, Any] = {}
    for key, value in schema.items():
        key = re.sub(r"_([a-z])", lambda letter: letter[1].upper(), key)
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
