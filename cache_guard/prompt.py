"""A prompt as a provider's cache sees it: pieces of JSON in render order."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol
from urllib.parse import quote

import orjson
from blake3 import blake3

Path = tuple[str | int, ...]

MARKERS = frozenset({"cache_control", "prompt_cache_breakpoint"})
"""Keys that steer the cache, and that the model never reads."""
_PAYLOADS = ("args", "arguments", "input", "response")


class Piece(Protocol):
    """One tool, system block, message or setting."""

    @property
    def path(self) -> Path: ...

    @property
    def value(self) -> Any: ...

    @property
    def digest(self) -> bytes:
        """Collision-resistant, and equal only for pieces that mean the same. Work is memoised under it."""

    @property
    def spelling(self) -> bytes:
        """The same, but equal only for pieces that are written alike, key order included."""


class PlainPiece(NamedTuple):
    path: Path
    value: Any
    digest: bytes

    @property
    def spelling(self) -> bytes:
        return blake3(serialise([self.path[0], self.value])).digest(16)


def piece(path: Path, value: Any) -> PlainPiece:
    """Makes a piece, for a caller that has no digest of its own."""
    return PlainPiece(path, value, blake3(serialise([path[0], value], orjson.OPT_SORT_KEYS)).digest(16))


@dataclass(slots=True)
class Prompt:
    model: str
    tools: Sequence[Piece] = ()
    system: Sequence[Piece] = ()
    messages: Sequence[Piece] = ()
    settings: Sequence[Piece] = ()
    """Parameters that are part of the cache's key, such as the thinking mode or the output schema."""


def serialise(value: Any, option: int = 0) -> bytes:
    """Bytes to hash, not to send."""
    try:
        return orjson.dumps(value, str, option)
    except TypeError:  # a lone surrogate or a very long integer
        return json.dumps(value, default=str, sort_keys=bool(option & orjson.OPT_SORT_KEYS)).encode()


def value_at(value: Any, path: Path) -> Any:
    for step in path:
        value = value[step]
    return value


def replaced(value: Any, path: Path, new: Any) -> Any:
    """A copy of `value` with `new` at `path`; everything off that path is shared."""
    if not path:
        return new
    copy = value.copy()
    copy[path[0]] = replaced(value[path[0]], path[1:], new)
    return copy


def strings(value: Any, path: Path = ()) -> Iterator[tuple[Path, str]]:
    """The strings in a piece that are content rather than structure."""
    if isinstance(value, str):
        yield path, value
    elif isinstance(value, list):
        for index, item in enumerate(value):
            yield from strings(item, (*path, index))
    elif isinstance(value, dict):
        for key, item in value.items():
            if key not in ("type", "role") and key not in MARKERS:
                yield from strings(item, (*path, key))


def without_data(path: Path) -> Path:
    """For a record. It ends at a call's arguments or a tool's result, whose keys may be names or addresses."""
    return next((path[:end] for end, step in enumerate(path[1:], 2) if step in _PAYLOADS), path)


def header_safe_path(path: Path) -> str:
    """`messages[0].content`. Clients choose some keys, so the result is made safe for a header."""
    steps = (f"[{step}]" if isinstance(step, int) else "." + quote(step[:64], "$", errors="replace") for step in path)
    return "".join(steps).removeprefix(".")[:256]
