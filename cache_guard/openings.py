"""Finds one-shot calls that share a long prompt behind a changing head, such as many translations with one glossary.

Such calls have no previous turn, so each is compared with the caller's last few openings, as digests of lines and
clauses. The memory is this process's own: every replica that sees a few of the calls finds the fault by itself.
"""

import re
from array import array
from bisect import bisect_right
from collections import OrderedDict
from itertools import accumulate, islice, pairwise
from typing import NamedTuple

from xxhash import xxh3_64_intdigest

from cache_guard.causes import Cause, Diagnosis, Mutation, Status
from cache_guard.diagnosis import locate
from cache_guard.fingerprint import Reading
from cache_guard.traits import content_of
from cache_guard.volatile import find_volatile

MIN_SHARED = 2000
"""Bytes that calls must share, after the place where they differ, to be worth a word."""
_MIN_RUN = 1000
"""Shorter stretches of equal text are what any two documents of one kind have in common."""
_LEADING_MESSAGES = 4
_SCANNED_BYTES = 128 * 1024
_MAX_CHUNKS = 2048
_BLOCK = 256
_KEPT_OPENINGS = 6
_LIFETIME_SECONDS = 1800
_clauses = re.compile(rb"[^\n.,;]*[\n.,;]+|[^\n.,;]+").finditer


class _Opening(NamedTuple):
    name: int
    seen_at: float
    chunks: "array[int]"
    volatile: dict[int, int]
    """Digests of the timestamps and ids, by offset."""


class Openings:
    def __init__(self, capacity: int = 256) -> None:
        self._capacity = capacity
        self._by_scope: OrderedDict[int, list[_Opening]] = OrderedDict()

    def compare(self, scope: str, reading: Reading, now: float) -> Diagnosis:
        """Notes a call that continues nothing, and compares it with those before it."""
        if reading.system.size + reading.messages.size < MIN_SHARED:
            return Diagnosis(Status.NEW)
        key, name = _scope_key(scope, reading), _name(reading, _LEADING_MESSAGES)
        earlier = [each for each in self._by_scope.pop(key, ()) if now - each.seen_at < _LIFETIME_SECONDS]
        self._by_scope[key] = earlier
        if len(self._by_scope) > self._capacity:
            self._by_scope.popitem(last=False)
        if any(opening.name == name for opening in earlier):
            return Diagnosis(Status.NEW)
        call = _Call(reading)
        diagnosis = call.diagnose(earlier)
        earlier.append(_Opening(name, now, call.chunks, call.volatile_digests))
        del earlier[:-_KEPT_OPENINGS]
        return diagnosis

    def forget(self, scope: str, reading: Reading, opening_messages: int) -> None:
        """A call that was continued opened a conversation, and was no one-shot."""
        if opening_messages <= _LEADING_MESSAGES and (earlier := self._by_scope.get(_scope_key(scope, reading))):
            name = _name(reading, opening_messages)
            earlier[:] = [opening for opening in earlier if opening.name != name]


def _scope_key(scope: str, reading: Reading) -> int:
    return xxh3_64_intdigest(ascii((scope, reading.model, reading.tools.records)).encode())


def _name(reading: Reading, messages: int) -> int:
    leading = "".join([each.record for each in reading.messages.traits[:messages]])
    return xxh3_64_intdigest((reading.system.records + leading).encode())


def _split(text: bytes) -> list[bytes]:
    chunks: list[bytes] = []
    for match in islice(_clauses(text), _MAX_CHUNKS):
        clause = match[0]
        if len(clause) <= _BLOCK:
            chunks.append(clause)
        else:  # counted from the end, so that a change at the start shifts nothing
            chunks += [clause[max(0, end - _BLOCK) : end] for end in range(len(clause), 0, -_BLOCK)][::-1]
    return chunks[:_MAX_CHUNKS]


class _Call:
    def __init__(self, reading: Reading) -> None:
        self._reading = reading
        self._pieces = [*reading.system.pieces, *reading.messages.pieces[:_LEADING_MESSAGES]]
        texts = [content_of(piece.value)[0][:_SCANNED_BYTES] + b"\n" for piece in self._pieces]
        self._piece_ends = list(accumulate(map(len, texts)))
        text = b"".join(texts)[:_SCANNED_BYTES]
        chunks = _split(text)
        self.chunks = array("Q", map(xxh3_64_intdigest, chunks))
        self._starts = [0, *accumulate(map(len, chunks))]
        self._volatile = find_volatile(text[: self._starts[-1]])
        self.volatile_digests = {each.start: xxh3_64_intdigest(text[each.start : each.end]) for each in self._volatile}

    def diagnose(self, earlier: list[_Opening]) -> Diagnosis:
        matches = [self._matching_chunks(opening) for opening in earlier]
        fork = max(matches, default=0)
        nearest = [opening for opening, length in zip(earlier, matches, strict=True) if length == fork]
        start = self._starts[fork]
        kept = self._reading.tools.size + start if nearest else 0
        if not nearest or self._starts[-1] - start < MIN_SHARED:
            return Diagnosis(Status.NEW, kept)
        cause = self._volatile_cause(fork, nearest[-1])
        if not cause and len({tuple(each.chunks[fork : fork + 1]) for each in nearest}) < self._variants_needed():
            return Diagnosis(Status.NEW, kept)
        lost = self._shared_after(fork, nearest[-1])
        if lost < MIN_SHARED:
            return Diagnosis(Status.NEW, kept)
        index = bisect_right(self._piece_ends, start)
        cause = cause or (Cause.SYSTEM_EDIT if index < len(self._reading.system.pieces) else Cause.HISTORY_EDIT)
        return Diagnosis(Status.MUTATED, kept, Mutation(cause, locate(self._pieces[index], cause)[0], lost))

    def _variants_needed(self) -> int:
        """Two heads may be two releases of a prompt, or two agents; agents with tools come in larger teams."""
        return 4 if self._reading.tools.pieces else 2

    def _matching_chunks(self, opening: _Opening) -> int:
        pairs = enumerate(zip(self.chunks, opening.chunks, strict=False))
        return next((index for index, (now, then) in pairs if now != then), min(len(self.chunks), len(opening.chunks)))

    def _volatile_cause(self, fork: int, opening: _Opening) -> Cause | None:
        for place in self._volatile:
            in_fork = place.end > self._starts[fork] and place.start < self._starts[fork + 1]
            if in_fork and opening.volatile.get(place.start) not in (None, self.volatile_digests[place.start]):
                return Cause.TIMESTAMP if place.is_timestamp else Cause.RANDOM_ID
        return None

    def _shared_after(self, fork: int, opening: _Opening) -> int:
        known = set(opening.chunks[fork:])
        breaks = [
            fork,
            *(i for i in range(fork + 1, len(self.chunks)) if self.chunks[i] not in known),
            len(self.chunks),
        ]
        runs = [self._starts[end] - self._starts[start + 1] for start, end in pairwise(breaks)]
        return sum(run for run in runs if run >= _MIN_RUN)
