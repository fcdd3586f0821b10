"""Remembers and restores the order of JSON keys without keeping the keys.

An order is a string with one character for each key of each object that has several: the key's rank in its sorted
object. Objects are visited in sorted order, so values that differ only in key order have orders of one length, and
either can be arranged like the other. A string that holds a JSON object, as tool arguments do, counts as that object.
"""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import jiter

from cache_guard.prompt import Path

MAX_KEYS = 4096
"""A value with more keys than this is left in the order in which it came."""

_FIRST_RANK = ord("0")
_skip_space = re.compile(r"[ \t\r\n]*").match
_read_json = json.JSONDecoder().raw_decode


def decoded(value: Any) -> Any:
    """The object inside a string of JSON; any other value as it is."""
    if isinstance(value, str) and value.lstrip().startswith("{"):
        try:
            return jiter.from_json(value.encode(), cache_mode="keys")
        except ValueError:  # a lone surrogate, or broken arguments, which models do write
            with suppress(ValueError, RecursionError):
                return json.loads(value)
    return value


def _objects(value: Any) -> Iterator[tuple[Path, dict[str, Any], list[str]]]:
    pending: list[tuple[Path, Any]] = [((), value)]
    while pending:
        path, node = pending.pop()
        if isinstance(node, dict):
            keys = sorted(node)
            if len(keys) > 1:
                yield path, node, keys
            pending += [((*path, key), node[key]) for key in reversed(keys) if isinstance(node[key], dict | list)]
        elif isinstance(node, list):
            pending += [((*path, i), node[i]) for i in reversed(range(len(node))) if isinstance(node[i], dict | list)]


def order_of(value: Any) -> str:
    ranks: list[str] = []
    for _, node, keys in _objects(decoded(value)):
        if len(ranks) + len(keys) > MAX_KEYS:
            return ""
        rank = {key: chr(_FIRST_RANK + index) for index, key in enumerate(keys)}
        ranks += map(rank.__getitem__, node)
    return "".join(ranks)


def _misplaced(value: Any, order: str) -> dict[Path, list[str]]:
    """The wanted keys of each object that is not in `order`. Nothing, if that order is another value's."""
    wanted = {}
    position = 0
    for path, node, keys in _objects(value):
        ranks = [ord(rank) - _FIRST_RANK for rank in order[position : position + len(keys)]]
        position += len(keys)
        if sorted(ranks) != list(range(len(keys))):
            return {}
        if (arranged := [keys[rank] for rank in ranks]) != list(node):
            wanted[path] = arranged
    return wanted


def first_misplaced(value: Any, order: str) -> Path:
    """Where in `value` the keys first depart from `order`."""
    return () if isinstance(value, str) else next(iter(_misplaced(value, order)), ())


def arrange(value: Any, order: str) -> Any:
    """A copy of `value` with its keys in `order`."""
    wanted = _misplaced(decoded(value), order)
    if not wanted:
        return value
    if not isinstance(value, str):
        return _arrange_value(value, (), wanted)
    start = _after_space(value, 0)
    try:
        text, end = _arrange_text(value, start, (), wanted)
    except (KeyError, RecursionError):  # duplicate keys, or nesting that no real call has
        return value
    return value[:start] + text + value[end:]


def _arrange_value(node: Any, path: Path, wanted: dict[Path, list[str]]) -> Any:
    if isinstance(node, dict):
        return {key: _arrange_value(node[key], (*path, key), wanted) for key in wanted.get(path, node)}
    if isinstance(node, list):
        return [_arrange_value(item, (*path, index), wanted) for index, item in enumerate(node)]
    return node


def _after_space(text: str, position: int) -> int:
    space = _skip_space(text, position)
    return space.end() if space else position


def _arrange_text(text: str, start: int, path: Path, wanted: dict[Path, list[str]]) -> tuple[str, int]:
    """Moves members as text, so that spacing, escapes and number forms stay the client's. Returns the end too."""
    if text[start] not in "{[":
        end = _read_json(text, start)[1]
        return text[start:end], end
    members: dict[str | int, str] = {}
    gaps = []
    end = start
    position = _after_space(text, start + 1)
    while text[position] not in "}]":
        gaps.append(text[end:position])
        key: str | int = len(members)
        value_start = position
        if text[start] == "{":
            key, key_end = _read_json(text, position)
            value_start = _after_space(text, _after_space(text, key_end) + 1)
        if key in members:
            raise KeyError(key)
        inner, end = _arrange_text(text, value_start, (*path, key), wanted)
        members[key] = text[position:value_start] + inner
        position = _after_space(text, end)
        if text[position] == ",":
            position = _after_space(text, position + 1)
    body = "".join(gap + members[key] for gap, key in zip(gaps, wanted.get(path, members), strict=True))
    return body + text[end : position + 1], position + 1
