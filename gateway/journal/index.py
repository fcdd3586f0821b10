"""Which pages hold a run's steps: 16 bytes a step, in blocks.

An entry for each step would cost the store more than the step itself. So a worker adds to a block of its own until it
is full, and a reader takes all the blocks: 1.6 MB for 100,000 steps.
"""

import secrets
from collections.abc import Collection, Iterable
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

from gateway.journal.records import PREFIX
from gateway.state.store import Entry, Store, name_bytes

BLOCKS = f"{PREFIX}index"
_RECORD = np.dtype([("run", "<u8"), ("page", "<f8")])
_FULL_BYTES = 500 * _RECORD.itemsize
_BLOCKS_A_READ = 50


class Index:
    """As it stood when it was read. A page is known by its time."""

    def __init__(self, records: NDArray[np.void]) -> None:
        self._runs, self._pages = np.ascontiguousarray(records["run"]), records["page"]

    @cached_property
    def _order(self) -> NDArray[np.intp]:
        return self._runs.argsort()

    def pages_of(self, runs: Collection[str]) -> list[float]:
        hashes = np.array([_hash(run) for run in runs], np.uint64)
        starts, ends = (self._runs.searchsorted(hashes, side, self._order) for side in ("left", "right"))
        spans = (self._order[start:end] for start, end in zip(starts, ends, strict=True))
        return sorted({page for span in spans for page in self._pages[span].tolist()})

    def last_page_beyond(self, keep: int) -> float:
        """The newest page that must go, with all older ones, for at most `keep` steps to stay."""
        surplus = len(self._pages) - keep
        return float(np.partition(self._pages, surplus - 1)[surplus - 1]) if surplus > 0 else 0.0


class IndexBlocks:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._name, self._block, self._newest = "", b"", 0.0

    async def add(self, page: float, runs: Iterable[str]) -> None:
        if not self._name or len(self._block) >= _FULL_BYTES:
            self._name, self._block = secrets.token_hex(8), b""
        block = self._block + np.array([(_hash(run), page) for run in runs], _RECORD).tobytes()
        self._newest = max(self._newest, page)
        await self._store.add(BLOCKS, Entry(self._name, self._newest, block))
        self._block = block

    async def read(self) -> Index:
        """A block that grows meanwhile moves to the end, so reading goes on from a score, not an offset."""
        blocks: dict[str, bytes] = {}
        low, limit = 0.0, _BLOCKS_A_READ
        while True:
            entries = await self._store.entries(BLOCKS, low=low, limit=limit)
            blocks.update((entry.member, entry.value) for entry in entries)
            if len(entries) < limit:
                return Index(np.frombuffer(b"".join(blocks.values()), _RECORD))
            low, limit = entries[-1].score, limit * 2 if entries[-1].score == low else limit

    async def trim(self, below: float) -> None:
        await self._store.trim(BLOCKS, below=below)


def _hash(run: str) -> int:
    return xxh3_64_intdigest(name_bytes(run))
