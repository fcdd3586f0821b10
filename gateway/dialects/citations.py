"""Offsets by which a citation points into an answer. They move with every edit that comes before them."""

from bisect import bisect_left
from collections.abc import Callable, Iterable
from functools import cache
from typing import Any, NamedTuple

from gateway.dialects import exact_json
from gateway.dialects.document import Path
from gateway.dialects.reply import Part
from gateway.dialects.sse import Frame


class Pointer(NamedTuple):
    """A number in a frame's JSON that is an offset into a part."""

    path: Path
    offset: int
    part: Part
    origin: int
    """The character of the part from which the offset counts."""
    in_bytes: bool


def note_pointers(
    frame: Frame,
    part: Part | None,
    citation: Any,
    path: Path,
    fields: Iterable[str],
    origin: int = 0,
    in_bytes: bool = False,
) -> None:
    if part is not None and isinstance(citation, dict):
        offsets = [(field, offset) for field in fields if type(offset := citation.get(field)) is int and offset > 0]
        frame.pointers = frame.pointers or []
        frame.pointers += [Pointer((*path, field), offset, part, origin, in_bytes) for field, offset in offsets]


def moved_offsets(pointers: list[Pointer]) -> dict[Path, int]:
    shifts, moved = cache(_Shifts), {}
    for path, offset, part, origin, in_bytes in pointers:
        if part.replacements and (new := shifts(part, in_bytes).moved(origin, offset)) != offset:
            moved[path] = new
    return moved


class _Shifts:
    """Where each of a part's replacements ends, in the provider's text and in the client's."""

    def __init__(self, part: Part, in_bytes: bool) -> None:
        size: Callable[[str], int] = (lambda text: len(exact_json.encode(text))) if in_bytes else len
        self._size_up_to = cache(lambda origin: size(part.text[:origin]))
        self._starts: list[int] = []
        self._ends = [(0, 0)]
        position = 0
        for start, end, replacement in part.replacements:
            old, new = (each + size(part.text[position:start]) for each in self._ends[-1])
            self._starts.append(old)
            self._ends.append((old + size(part.text[start:end]), new + size(replacement)))
            position = end

    def moved(self, origin: int, offset: int) -> int:
        base = self._size_up_to(origin)
        return self._place(base + offset) - self._place(base)

    def _place(self, offset: int) -> int:
        """An offset within a replaced value comes to stand at the end of its replacement."""
        old, new = self._ends[bisect_left(self._starts, offset)]
        return new + max(offset - old, 0)
