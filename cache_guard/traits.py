"""What the guard knows about one piece. It is worked out once, so a turn pays only for what is new."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import orjson
from xxhash import xxh3_64_hexdigest

from cache_guard.key_order import decoded, order_of
from cache_guard.prompt import MARKERS, Path, Piece, replaced, serialise, value_at
from cache_guard.volatile import encode, find_volatile, mask

RECORD = 16
"""Characters in a record: 8 for the piece, 4 for it without timestamps, 4 for it without ids either."""
WITHOUT_TIMESTAMPS = slice(8, 12)
WITHOUT_VOLATILE = slice(12, 16)

_MEDIA_SIZE = 6000
"""Inline media counts as about 1,500 tokens, however long its base64 is."""
BILLING_LINE = b"x-anthropic-billing-header:"
"""Claude Code's first system block. The provider takes it off before it caches."""
_WHOLE_BILLING_LINE = re.compile(BILLING_LINE + rb"[^\n\0]*")
_ENVELOPE = frozenset({"id", "status"})


class Anatomy(NamedTuple):
    """What only the caller can know about a piece."""

    ordered: tuple[Path, ...] = ()
    """Where in the piece the model sees key order: schemas and tool arguments."""
    authored: bool = True
    """Whether the client wrote it. A model's or a tool's output is not searched for volatile values."""
    sealed: bool = False
    """A signature covers the ordered places, so they are never rearranged."""


@dataclass(slots=True)
class Traits:
    record: str
    template: str
    """A digest of the piece with its volatile values masked."""
    size: int
    ordered: tuple[Path, ...]
    authored: bool
    sealed: bool
    order: str
    """Of the keys in the ordered places. Nothing else here depends on how the piece is spelled."""


class Reader:
    """Reads pieces, and keeps the traits of the last `capacity` or so."""

    def __init__(self, anatomy: Callable[[Any], Anatomy], capacity: int = 32_768) -> None:
        self._anatomy = anatomy
        self._generation_size = capacity // 2
        self._recent: dict[bytes, Traits] = {}
        self._older: dict[bytes, Traits] = {}

    def read(self, pieces: Sequence[Piece]) -> list[Traits]:
        known = self._recent.get
        return [known(piece.spelling) or self._learn(piece) for piece in pieces]

    def _learn(self, piece: Piece) -> Traits:
        traits = self._older.get(piece.spelling) or _examine(piece.value, self._anatomy(piece))
        if len(self._recent) >= self._generation_size:
            self._older, self._recent = self._recent, {}
        self._recent[piece.spelling] = traits
        return traits


def _examine(value: Any, anatomy: Anatomy) -> Traits:
    order = ""
    for path in anatomy.ordered:
        structure = decoded(value_at(value, path))
        order += order_of(structure)
        value = replaced(value, path, _spelled_out(structure, anatomy.authored))
    text, size = content_of(value)
    exact = timeless = template = xxh3_64_hexdigest(text)
    if anatomy.authored and (found := find_volatile(text)):
        if timestamps := [place for place in found if place.is_timestamp]:
            timeless = xxh3_64_hexdigest(mask(text, timestamps))
        template = xxh3_64_hexdigest(mask(text, found))
    return Traits(exact[:8] + timeless[:4] + template[:4], template, size, *anatomy, order)


def _spelled_out(structure: Any, authored: bool) -> str:
    """In a schema or in arguments every key is content, also one that is called `type`."""
    text = serialise(structure, orjson.OPT_SORT_KEYS).decode()
    return text.replace("\\n", "\n") if authored else text  # an escape would hide the start of a value


def content_of(value: Any) -> tuple[bytes, int]:
    """What the model reads of a piece, whatever its key order, markers and block form; and its size in bytes."""
    if isinstance(value, dict) and not _ENVELOPE.isdisjoint(value):
        value = {key: item for key, item in value.items() if key not in _ENVELOPE}
    leaves: list[str] = []
    _collect(value, leaves)
    text = encode("\0".join(leaves))
    size = len(text)
    if size > _MEDIA_SIZE:
        size -= sum(len(leaf) - _MEDIA_SIZE for leaf in leaves if len(leaf) > _MEDIA_SIZE and _is_media(leaf))
    if BILLING_LINE in text[:64]:
        text = _WHOLE_BILLING_LINE.sub(b"", text, count=1)
    return text, size


def _is_media(leaf: str) -> bool:
    sample = leaf[100:2100]
    return sample.isascii() and sample.replace("+", "").replace("/", "").isalnum()


def _collect(node: Any, leaves: list[str]) -> None:
    if isinstance(node, str):
        if node:  # pydantic-ai sends an empty `reasoning_content` on some turns and none on others
            leaves.append(node)
    elif isinstance(node, dict):
        for key in sorted(node):
            item = node[key]
            if key not in MARKERS and (key != "type" or item not in ("text", "input_text", "output_text", "message")):
                _collect(item, leaves)
    elif isinstance(node, list):
        for item in node:
            _collect(item, leaves)
    elif node is not None:
        leaves.append(str(node))
