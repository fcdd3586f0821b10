"""The parser accepts what the standard library's does, and an edit changes no other key, value or number's text."""

import json
from typing import Any

from gateway.dialects import exact_json
from gateway.dialects.document import Document

MAX_SIZE = 190  # too short to reach the limit on nesting
SEEDS = [
    rb'{"a": [1.50, -0, 1E400, 1234567890123456789012345, true], "b": {"\ud800": "\u00e9\n\udc00"}, "c": null}',
    b'{"a":-0.0,"b":[{"c":-0}],"d":"\xf0\x9f\x8c\x8a"}',
]


def check(data: bytes) -> None:
    try:
        expected = _spelled(data)
    except ValueError:
        expected = ValueError
    try:
        value = exact_json.loads(data)
    except exact_json.JsonError:
        assert expected is ValueError, data
        return
    assert expected is not ValueError, data
    exact_json.dumps(exact_json.loads_reply(data), sort_keys=True)
    if isinstance(value, dict) and "added" not in value:
        original = Document(value, data)
        edited = original.fork()
        edited.set(("added", "inner"), "text")
        assert _spelled(edited.to_bytes()) == (*expected, ("added", (("inner", "text"),))), data
        edited.delete(("added",))
        assert _spelled(edited.to_bytes()) == expected, data
        assert original.to_bytes() == data and "added" not in value


def _spelled(raw: bytes) -> Any:
    """Objects are tuples of pairs, and numbers the bytes that wrote them."""
    return json.loads(
        raw.decode(), object_pairs_hook=_pairs, parse_int=str.encode, parse_float=str.encode, parse_constant=int
    )


def _pairs(pairs: list[tuple[str, Any]]) -> tuple[tuple[str, Any], ...]:
    if len(dict(pairs)) < len(pairs):
        raise ValueError("a duplicate key")
    return tuple(pairs)
