"""Offsets by which a citation points into an answer. They move with every edit that comes before them."""

from collections.abc import Iterable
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

    def after_edits(self) -> int:
        """An offset within a replaced value comes to stand at the end of its replacement."""
        before = self.part.text[self.origin : self.origin + self.offset]
        if not self.in_bytes:
            return self.offset + len(self.part.edited(before, self.origin)) - len(before)
        before = exact_json.encode(before)[: self.offset].decode(errors="ignore")
        edited = self.part.edited(before, self.origin)
        return self.offset + len(exact_json.encode(edited)) - len(exact_json.encode(before))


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
    edited = (each for each in pointers if each.part.replacements)
    return {each.path: offset for each in edited if (offset := each.after_edits()) != each.offset}
