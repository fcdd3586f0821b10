"""Steps in the state store. Writes only add, so replicas need no lock and a write can safely be repeated.

The steps of one write form a chunk: a row of their snapshots, and a page of their briefs in a collection ordered by
time.
"""

import asyncio
import math
from collections import defaultdict
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Collection, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple

import orjson

from gateway.journal.index import Index, IndexBlocks
from gateway.journal.records import PREFIX, Brief, Snapshot, pack, read_brief, unpack
from gateway.state.store import Entry, Store

_PAGES, _CHUNK = f"{PREFIX}pages", f"{PREFIX}chunk:"
_PAGES_A_READ = 20


@dataclass(slots=True)
class Encoded:
    """A step that waits to be written."""

    id: str
    run: str
    ended: float
    brief: bytes
    snapshot: bytes


class Place(NamedTuple):
    """A step's place in time. Places compare as the walk orders them."""

    written: float
    chunk: str
    position: int


class Steps:
    def __init__(self, store: Store) -> None:
        self._store = store
        self.index = IndexBlocks(store)

    async def write(self, steps: Sequence[Encoded]) -> None:
        """The page goes first, since pruning finds the rest by it."""
        chunk, ended = steps[0].id, max(step.ended for step in steps)
        await self._store.add(_PAGES, Entry(chunk, ended, pack([step.brief for step in steps])))
        await asyncio.gather(
            self._store.put(_CHUNK + chunk, pack([step.snapshot for step in steps])),
            self.index.add(ended, [step.run for step in steps]),
        )

    async def of_runs(self, runs: Collection[str], index: Index | None = None) -> dict[tuple[str, str], list[Brief]]:
        """The steps of every run with one of these names, oldest first, by key and name."""
        pages, found = (index or await self.index.read()).pages_of(runs), defaultdict(list)
        for start in range(0, len(pages), _PAGES_A_READ):
            reads = (self._store.entries(_PAGES, low=at, high=at) for at in pages[start : start + _PAGES_A_READ])
            for page in chain.from_iterable(await asyncio.gather(*reads)):
                for fields in map(orjson.loads, unpack(page.value)):
                    if fields[1] in runs:
                        found[fields[0], fields[1]].append(Brief._make([*fields, page.member]))
        return {run: sorted(briefs, key=lambda brief: (brief.at, brief.id)) for run, briefs in found.items()}

    async def of_run(self, key: str, run: str) -> list[Brief]:
        return (await self.of_runs({run})).get((key, run), [])

    async def snapshots(self, briefs: Sequence[Brief]) -> list[Snapshot]:
        """In the same order, less those that were pruned meanwhile."""
        wanted, found = {brief.id.encode() for brief in briefs}, {}
        for chunk in dict.fromkeys(brief.chunk for brief in briefs):
            for line in unpack(await self._store.get(_CHUNK + chunk)):
                if (step_id := _id_of(line)) in wanted:
                    found[step_id.decode()] = orjson.loads(line)
            await asyncio.sleep(0)
        return [found[brief.id] for brief in briefs if brief.id in found]

    async def newest_first(
        self, *, since: float = -math.inf, before: Place | None = None, key: str | None = None
    ) -> AsyncGenerator[tuple[Place, Brief], None]:
        """In the order in which steps ended. `since` is coarse: a page's steps come together."""
        start = b"" if key is None else b"[%b," % orjson.dumps(key)
        async for page in self._pages(since, before.written if before else math.inf):
            lines = unpack(page.value)
            for position in reversed(range(len(lines))):
                if lines[position].startswith(start):
                    place = Place(page.score, page.member, position)
                    if before is None or place < before:
                        yield place, read_brief(lines[position], page.member)

    async def prune(self, *, older_than: float, keep: int) -> None:
        """A chunk goes whole, so a few steps fewer than `keep` may stay."""
        until = max(older_than, (await self.index.read()).last_page_beyond(keep))
        while pages := [page.member for page in await self._store.entries(_PAGES, high=until, limit=_PAGES_A_READ)]:
            await self._store.delete(*(_CHUNK + chunk for chunk in pages))
            await self._store.remove(_PAGES, *pages)
        await self.index.trim(below=math.nextafter(until, math.inf))

    async def erase(self, is_unwanted: Callable[[Brief], bool]) -> list[Brief]:
        erased = []
        async for page in self._pages(-math.inf, math.inf):
            erased += await self._erase_from(page, is_unwanted)
        return erased

    async def _erase_from(self, page: Entry | None, is_unwanted: Callable[[Brief], bool]) -> list[Brief]:
        erased: dict[str, Brief] = {}
        while page:  # again, until no other replica changed the chunk meanwhile
            briefs = {line: read_brief(line, page.member) for line in unpack(page.value)}
            unwanted = {brief.id: brief for brief in briefs.values() if is_unwanted(brief)}
            if not unwanted:
                break
            erased |= unwanted
            stored = await self._store.get(_CHUNK + page.member)
            kept = pack([line for line in unpack(stored) if _id_of(line).decode() not in unwanted])
            if stored is None or await self._store.swap(_CHUNK + page.member, stored, kept):
                rest = pack([line for line, brief in briefs.items() if brief.id not in unwanted])
                await self._store.swap_entry(_PAGES, page.value, page._replace(value=rest))
            page = await self._store.entry(_PAGES, page.member)
        return list(erased.values())

    async def _pages(self, low: float, high: float) -> AsyncIterator[Entry]:
        passed = 0  # pages with the score `high` that were already given
        while pages := await self._store.entries(
            _PAGES, low=low, high=high, limit=_PAGES_A_READ, offset=passed, reverse=True
        ):
            for page in pages:
                passed, high = passed + 1 if page.score == high else 1, page.score
                yield page
                await asyncio.sleep(0)


def _id_of(snapshot: bytes) -> bytes:
    """A snapshot's first field, read without parsing the rest."""
    return snapshot.split(b'"', 4)[3]
