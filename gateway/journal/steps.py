"""Steps in the state store. Writes only add, so replicas need no lock and a write can safely be repeated.

The steps of one write form a chunk: a row of their snapshots, and a page of their briefs in a collection ordered by
time. The index holds each brief again, scored by a hash of its run's name, so that one query finds a whole run.
"""

import asyncio
import math
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Sequence
from typing import NamedTuple

import orjson
from xxhash import xxh3_64_intdigest

from gateway.journal.records import PREFIX, Brief, Snapshot, pack, read_brief, unpack
from gateway.state.store import Entry, Store, name_bytes

_PAGES, _INDEX, _CHUNK = f"{PREFIX}pages", f"{PREFIX}index", f"{PREFIX}chunk:"
_PAGES_A_READ = 20


class Encoded(NamedTuple):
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

    async def write(self, steps: Sequence[Encoded]) -> None:
        """The page goes first, since pruning finds the rest by it."""
        chunk, ended = steps[0].id, max(step.ended for step in steps)
        index = [Entry(f"{chunk} {step.id}", _score(step.run), step.brief) for step in steps]
        await self._store.add(_PAGES, Entry(chunk, ended, pack([step.brief for step in steps])))
        await asyncio.gather(
            self._store.put(_CHUNK + chunk, pack([step.snapshot for step in steps])), self._store.add(_INDEX, *index)
        )

    async def of_run(self, run: str) -> list[Brief]:
        """The steps of every key's run of this name, oldest first."""
        found = await self._store.entries(_INDEX, low=_score(run), high=_score(run))
        briefs = (read_brief(entry.value, entry.member.partition(" ")[0]) for entry in found)
        return sorted((brief for brief in briefs if brief.run == run), key=lambda brief: (brief.at, brief.id))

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
        surplus = await self._store.count(_INDEX) - keep
        while True:
            pages: list[str] = []
            members: list[str] = []
            for page in await self._store.entries(_PAGES, limit=_PAGES_A_READ):
                if page.score >= older_than and surplus <= len(members):
                    break
                pages.append(page.member)
                members += [f"{page.member} {orjson.loads(line)[2]}" for line in unpack(page.value)]
                if len(members) >= 500:  # so that requests go on meanwhile
                    break
            if not pages:
                return
            await self._store.remove(_INDEX, *members)
            await self._store.delete(*(_CHUNK + chunk for chunk in pages))
            await self._store.remove(_PAGES, *pages)
            surplus -= len(members)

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
            await self._store.remove(_INDEX, *(f"{page.member} {step_id}" for step_id in unwanted))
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


def _score(run: str) -> float:
    return float(xxh3_64_intdigest(name_bytes(run)) >> 12)  # as many bits as a score holds exactly


def _id_of(snapshot: bytes) -> bytes:
    """A snapshot's first field, read without parsing the rest."""
    return snapshot.split(b'"', 4)[3]
