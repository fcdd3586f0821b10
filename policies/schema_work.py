"""Counts the work of checking a value against a JSON Schema, because the validator cannot be stopped once it runs.

References let a short schema double its branches at every level, of the schema or of the value.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Any
from urllib.parse import unquote, urljoin

MAX_BRANCHES = 5000
"""How many subschemas may apply to one value."""
MAX_COUNTING_STEPS = 300_000

_IN_PLACE = ("allOf", "anyOf", "oneOf", "not", "if", "then", "else")
_IN_PLACE_BY_NAME = ("dependentSchemas", "dependencies")
_FOR_ANY_ITEM = ("items", "additionalItems", "contains", "unevaluatedItems")
_FOR_ANY_FIELD = ("additionalProperties", "propertyNames", "unevaluatedProperties")
_REFERENCES = ("$ref", "$dynamicRef", "$recursiveRef")

Applied = Counter[int]
"""How often each subschema applies, by its `id`."""


class Workload:
    """Raises `ValueError` for a schema that branches too much for any value, or whose references lead nowhere."""

    def __init__(self, document: Any) -> None:
        self._root = id(document)
        self._id_keyword = "id" if "draft-04" in str(_fields(document).get("$schema")) else "$id"
        self._schemas: dict[int, tuple[dict[str, Any], str]] = {}
        self._named: dict[tuple[str, str], Any] = {("", ""): document}
        self._dynamic: defaultdict[str, list[Any]] = defaultdict(list)
        self._spreads: dict[int, Applied] = {}
        self._spread_entries = 0
        self._index(document, "")
        self._is_small = self._root not in self._schemas or self._unfolds_to_little()

    def checks_for(self, value: Any) -> float:
        """At most how often a subschema meets a part of the value. 0 for a schema too small to need counting."""
        checks = steps = 0
        waiting = [] if self._is_small else [(value, Counter([self._root]))]
        while waiting:
            value, reached = waiting.pop()
            applied: Applied = Counter()
            for schema, times in reached.items():
                steps += len(spread := self._spread(schema))
                for each, count in spread.items():
                    applied[each] += count * times
            checks += applied.total()
            for key, part in value.items() if isinstance(value, dict) else enumerate(_items(value)):
                inner: Applied = Counter()
                for schema, times in applied.items():
                    for subschema in _for_part(self._schemas[schema][0], key):
                        inner[id(subschema)] += times
                waiting += [(part, inner)] if inner else []
                if (steps := steps + len(applied) + len(inner)) > MAX_COUNTING_STEPS:
                    break
            if steps > MAX_COUNTING_STEPS:
                return math.inf
        return checks

    def _index(self, value: Any, base: str) -> None:
        if isinstance(value, dict):
            if isinstance(name := value.get(self._id_keyword), str):
                address, _, anchor = name.partition("#")
                base = urljoin(base, address)
                self._named[base, anchor] = value
            self._schemas[id(value)] = value, base
            for keyword in ("$anchor", "$dynamicAnchor"):
                if isinstance(value.get(keyword), str):
                    self._named[base, value[keyword]] = value
            if (dynamic := value.get("$dynamicAnchor") or value.get("$recursiveAnchor")) is not None:
                self._dynamic[dynamic if isinstance(dynamic, str) else ""].append(value)
        for item in value.values() if isinstance(value, dict) else _items(value):
            self._index(item, base)

    def _targets(self, keyword: str, reference: str, base: str) -> list[Any]:
        address, _, fragment = reference.partition("#")
        anchor, *steps = unquote(fragment).split("/")
        target = self._named.get((urljoin(base, address), anchor))
        for step in steps:
            if isinstance(target, list) and step.isdecimal() and int(step) < len(target):
                target = target[int(step)]
            else:
                target = _fields(target).get(step.replace("~1", "/").replace("~0", "~"))
        if target is None and not address.startswith(("http://json-schema.org/", "https://json-schema.org/")):
            raise ValueError(f"its reference {reference} is to nothing in this document")
        others = self._dynamic.get(anchor, []) if keyword != "$ref" else []
        return [target, *(each for each in others if each is not target)]

    def _spread(self, key: int) -> Applied:
        """The subschema, with all that it applies to the same value."""
        if key not in self._spreads:
            self._spreads[key], spread = Counter(), Counter([key])  # A cycle finds the empty one.
            schema, base = self._schemas[key]
            parts = [schema.get(keyword) for keyword in _IN_PLACE]
            parts += [part for keyword in _IN_PLACE_BY_NAME for part in _fields(schema.get(keyword)).values()]
            parts += [self._targets(each, schema[each], base) for each in _REFERENCES if type(schema.get(each)) is str]
            # To learn what is left over, the validator goes through the other keywords again.
            passes = 1 + ("unevaluatedProperties" in schema) + ("unevaluatedItems" in schema)
            for part in [*_subschemas(parts)] * passes:
                spread.update(self._spread(id(part)))
                if spread.total() > MAX_BRANCHES:
                    raise ValueError(f"more than {MAX_BRANCHES} of its subschemas apply to one value")
            self._spreads[key] = spread
            self._spread_entries += len(spread)
            if self._spread_entries > MAX_COUNTING_STEPS:
                raise ValueError(f"its references lead to more than {MAX_COUNTING_STEPS} subschemas")
        return self._spreads[key]

    def _unfolds_to_little(self) -> bool:
        """Whether it would stay small with every reference written out. It visits every subschema, for its errors."""
        size, seen, waiting = 0, set[int](), [(self._root, 1)]
        while waiting:
            key, times = waiting.pop()
            for each, count in self._spread(key).items():
                size += times * count
                if size <= MAX_BRANCHES or each not in seen:
                    seen.add(each)
                    parts = [(id(part), times * count) for part in _for_part(self._schemas[each][0], None)]
                    waiting += parts
                    size += len(parts)
        return size <= MAX_BRANCHES


def _for_part(schema: dict[str, Any], key: str | int | None) -> Iterator[dict[str, Any]]:
    """The subschemas that may apply to a field, to an item, or with None to any of them."""
    if not isinstance(key, str):
        yield from _subschemas([schema.get("prefixItems"), *map(schema.get, _FOR_ANY_ITEM)])
    if not isinstance(key, int):
        fields = _fields(schema.get("properties"))
        named = fields.values() if key is None else [fields.get(key)]
        patterned = _fields(schema.get("patternProperties")).values()
        yield from _subschemas([*named, *patterned, *map(schema.get, _FOR_ANY_FIELD)])


def _subschemas(parts: list[Any]) -> Iterator[dict[str, Any]]:
    return (each for part in parts if part for each in _items(part) or [part] if isinstance(each, dict))


def _fields(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def _items(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []
