"""Chooses cache breakpoints for a client that set none.

A write costs a quarter more than plain input and a read saves nine tenths, so a breakpoint pays if about one prefix in
four is sent again. That holds for a conversation under way, for a call that offers tools, and for a head seen lately.
"""

from bisect import bisect_right
from collections import OrderedDict
from itertools import accumulate

from xxhash import xxh3_64_intdigest

from cache_guard.causes import Diagnosis, Status
from cache_guard.expectation import Terms
from cache_guard.fingerprint import Reading
from cache_guard.prompt import Path

_CAPACITY = 4096
_DENSE_BYTES_PER_TOKEN = 2
"""A marker on too short a prefix costs nothing, so doubt goes towards marking."""


class Breakpoints:
    def __init__(self) -> None:
        self._heads_seen_at: OrderedDict[int, float] = OrderedDict()

    def choose(
        self, scope: str, reading: Reading, diagnosis: Diagnosis, terms: Terms, now: float, extracts: bool = False
    ) -> list[Path]:
        """The paths of at most three pieces, each the end of a prefix that is worth caching.

        A first call that `extracts` with one forced tool is seldom followed up.
        """
        sections = (reading.tools, reading.system, reading.messages)
        paths = [piece.path for section in sections for piece in section.pieces]
        ends = list(accumulate(traits.size for section in sections for traits in section.traits))
        limits = []
        if diagnosis.status is not Status.NEW or reading.tools.pieces or self._seen_lately(scope, reading, terms, now):
            limits.append(reading.head_size)
        if diagnosis.status is Status.MUTATED:
            # What follows a change is likely to change again, and would be written for nothing.
            limits = [min(reading.head_size, diagnosis.kept_size), diagnosis.kept_size]
        elif diagnosis.status is not Status.NEW:
            # The provider looks back only 20 blocks, so the end of the last turn is marked too.
            limits += diagnosis.kept_size, reading.size
        elif reading.tools.pieces and not extracts:
            limits.append(reading.size)
        last_pieces = {bisect_right(ends, limit) - 1 for limit in limits}
        least = terms.minimum_tokens * _DENSE_BYTES_PER_TOKEN
        return [paths[index] for index in sorted(last_pieces) if index >= 0 and ends[index] >= least]

    def _seen_lately(self, scope: str, reading: Reading, terms: Terms, now: float) -> bool:
        key = xxh3_64_intdigest(ascii((scope, reading.model, reading.system.records)).encode())
        seen_at = self._heads_seen_at.pop(key, None)
        self._heads_seen_at[key] = now
        if len(self._heads_seen_at) > _CAPACITY:
            self._heads_seen_at.popitem(last=False)
        return seen_at is not None and now - seen_at < terms.lifetime_seconds
