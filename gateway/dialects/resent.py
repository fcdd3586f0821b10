"""Parses only what is new in a body. An agent sends its history and tools again with every step.

The entries that a list is known to begin with are cut out, and a secret mark is put in their place. If the mark then
turns up as that list's first entry, the cut was exactly those entries, and their parsed values are put back.
"""

import re
import secrets
from bisect import bisect_left
from collections import OrderedDict
from collections.abc import Iterator
from dataclasses import dataclass, field
from time import monotonic
from typing import Any, NamedTuple

from gateway.dialects import exact_json
from gateway.dialects.entry_ends import BEFORE_ENTRY, End, find_ends, most_values
from gateway.dialects.segments import Loan

SMALLEST_BODY = 16_384
MAX_KEPT_SIZE = 64 * 2**20
"""About the memory that one worker spends on this."""
IDLE_SECONDS = 300
"""Nothing says when a conversation has ended, and ended ones would fill all that room."""
MAX_LIST_SIZE = MAX_KEPT_SIZE // 4
_SIZE_OF_A_BYTE, _SIZE_OF_A_VALUE, _SIZE_OF_A_SEGMENT = 3, 150, 1000
# One dash makes Python keep a whole string at two bytes a character, and one emoji at four. There may be two copies.
_MORE_IF_WIDE, _MORE_IF_WIDEST = 3, 7
LARGEST_BODY = MAX_LIST_SIZE // _SIZE_OF_A_BYTE

_MARK = secrets.token_hex(16)
_WRITTEN_MARK = b'"%b"' % _MARK.encode()
_LIST = re.compile(rb'"(messages|input|contents|tools)": ?\[')
_OBJECT_FOLLOWS = re.compile(BEFORE_ENTRY.pattern.encode())
_UNSETTLED = 3  # the last entries, in which clients move their cache markers
_SAMPLE = 256
_MOST_LISTS_TRIED = 8
_QUICKLY_SCANNED = 2**17

Key = tuple[str, str, int, bytes]
"""A scope, a list's name, and a sample of its text with the place where that ends."""


@dataclass(slots=True)
class _Entries:
    text: bytearray = field(default_factory=bytearray)
    ends: list[int] = field(default_factory=list)
    values: list[Any] = field(default_factory=list)
    sizes: list[int] = field(default_factory=list)
    size: int = 0
    loan: Loan = field(default_factory=Loan)
    used_at: float = 0.0

    def keep_those_in(self, raw: bytes, start: int) -> None:
        if raw.startswith(self.text, start):
            return
        with memoryview(self.text) as text:
            count = bisect_left(self.ends, True, key=lambda end: not raw.startswith(text[:end], start))
        end = self.ends[count - 1] if count else 0
        self.size -= sum(self.sizes[count:])
        del self.text[end:], self.ends[count:], self.values[count:], self.sizes[count:]

    def grow(self, raw: bytes, start: int, new_ends: list[End], entries: list[Any]) -> Loan:
        """Keeps as many of the list's new entries as fit, and lends the segments of the known ones."""
        loan = self.loan.renewed(len(self.values))
        known = len(self.text)
        for end, values in new_ends:
            text = raw[start + len(self.text) : start + known + end]
            if self.size + (size := _entry_size(text, values)) > MAX_LIST_SIZE:
                break
            self.text += text
            self.ends.append(len(self.text))
            self.values.append(entries[len(self.values)])
            self.sizes.append(size)
            self.size += size
        # The borrower adds a segment for every entry, and those of entries that did not fit must not stay.
        self.loan = loan if len(self.values) == len(entries) else Loan(loan.segments.copy())
        return loan


class _List(NamedTuple):
    start: int
    known: _Entries
    new_ends: list[End]
    """Counted from the end of the known entries."""


class ResentBodies:
    def __init__(self, max_depth: int) -> None:
        self._max_depth = max_depth
        self._kept: OrderedDict[Key, _Entries] = OrderedDict()
        self._size = 0

    def parse(self, raw: bytes, scope: str) -> tuple[Any, dict[str, Loan]]:
        """What `exact_json.loads` gives or raises, and by a list's name its known segments. Scopes share nothing."""
        while self._kept and next(iter(self._kept.values())).used_at < monotonic() - IDLE_SECONDS:
            self._forget_the_oldest()
        if not SMALLEST_BODY <= len(raw) <= LARGEST_BODY:
            return exact_json.loads(raw, self._max_depth), {}
        try:
            lists = self._find_lists(raw, scope)
            body = exact_json.loads(_marked(raw, lists), self._max_depth)
            in_place = all(body[name][0] == _MARK for name in lists)
        except (ValueError, RecursionError, LookupError, TypeError):
            in_place = False
        if not in_place:
            return exact_json.loads(raw, self._max_depth), {}
        loans = {}
        for name, (start, known, new_ends) in lists.items():
            body[name][:1] = known.values
            loans[name] = known.grow(raw, start, new_ends, body[name])
            self._keep(scope, name, known)
        return body, loans

    def _find_lists(self, raw: bytes, scope: str) -> dict[str, _List]:
        lists: dict[str, _List] = {}
        position = 0
        for _ in range(_MOST_LISTS_TRIED):
            if not (found := _LIST.search(raw, position)) or (name := found[1].decode()) in lists:
                break
            start = found.end()
            known = self._take(scope, name, raw, start)
            position = start + len(known.text)
            new_ends = _ends_of_objects(raw, position, room=MAX_LIST_SIZE - known.size)
            if known.values or new_ends:
                lists[name] = _List(start, known, new_ends)
                position += new_ends[-1][0] if new_ends else 0
        return lists

    def _take(self, scope: str, name: str, raw: bytes, start: int) -> _Entries:
        for place in _places(len(raw) - start):
            if known := self._kept.pop((scope, name, place, raw[start + place - _SAMPLE : start + place]), None):
                self._size -= known.size
                known.keep_those_in(raw, start)
                return known
        return _Entries()

    def _keep(self, scope: str, name: str, entries: _Entries) -> None:
        if len(entries.text) < _SAMPLE:
            return
        settled = entries.ends[max(0, len(entries.ends) - 1 - _UNSETTLED)]
        place = next(_places(settled), _SAMPLE)
        key = scope, name, place, bytes(entries.text[place - _SAMPLE : place])
        self._size += entries.size - (other.size if (other := self._kept.pop(key, None)) else 0)
        self._kept[key], entries.used_at = entries, monotonic()
        while self._size > MAX_KEPT_SIZE:
            self._forget_the_oldest()

    def _forget_the_oldest(self) -> None:
        self._size -= self._kept.popitem(last=False)[1].size


def _marked(raw: bytes, lists: dict[str, _List]) -> bytes:
    pieces: list[bytes] = []
    position = 0
    for start, known, _ in lists.values():
        pieces += raw[position:start], _WRITTEN_MARK, b"" if known.values else b","
        position = start + len(known.text)
    return b"".join([*pieces, raw[position:]])


def _ends_of_objects(raw: bytes, start: int, room: int) -> list[End]:
    """Of the objects that follow in a list, if they could be kept."""
    if not _OBJECT_FOLLOWS.match(raw, start):
        return []
    if len(raw) - start > _QUICKLY_SCANNED and _least_size(rest := raw[start:], most_values(rest)) > room:
        return []
    return find_ends(raw, start)


def _places(size: int) -> Iterator[int]:
    """Where a list may be sampled, from the last place on: four in each doubling, so that a search takes few steps."""
    while size >= _SAMPLE:
        shift = size.bit_length() - 3
        yield (place := size >> shift << shift)
        size = place - 1


def _entry_size(text: bytes, values: int) -> int:
    size = _SIZE_OF_A_SEGMENT + _least_size(text, values)
    if text.isascii() and b"\\u" not in text:
        return size
    has_emoji = b"\xf0" in text or b"\\ud8" in text or b"\\uD8" in text
    return size + len(text) * (_MORE_IF_WIDEST if has_emoji else _MORE_IF_WIDE)


def _least_size(text: bytes, values: int) -> int:
    return _SIZE_OF_A_BYTE * len(text) + _SIZE_OF_A_VALUE * values
