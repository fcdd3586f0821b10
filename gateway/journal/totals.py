"""Sums for each key by the minute and by the hour. They feed the reports over time and the alerts.

A worker keeps its own sums for the current periods, and rewrites its own entries, so replicas need no lock.
"""

import asyncio
import secrets
from collections import defaultdict
from collections.abc import AsyncIterator, Iterator
from typing import Any

import orjson

from budgets.money import NANO
from budgets.spikes import HOUR
from gateway.journal.records import (
    PREFIX,
    Brief,
    Snapshot,
    answering_attempt,
    cache_details,
    encode,
    is_a_step,
    pack,
    run_cost,
    unpack,
)
from gateway.state.store import Entry, Store

MINUTE, SLOT = 60, 300
MINUTES_KEPT_FOR = 6 * HOUR
MAX_KEYS, MAX_NAMES = 1000, 500
"""In one worker's period. Further keys are summed as `OTHER_KEYS`; a key's further names are left out."""
OTHER_KEYS = "(other)"

_ENTRIES_A_READ = 50
_NO_USAGE = ("no_usage", "broken", "disconnect", "cut_off")

Name = tuple[Any, ...]
"""A kind, such as `("cost",)`, and what it is split by, such as `("tool", "search")`."""
REQUESTS, ANSWERS, RUNS, FAILED = ("requests",), ("answers",), ("runs",), ("failed",)
COST, LOST, INPUT, CACHED, OUTPUT = ("cost",), ("lost",), ("input",), ("cached",), ("output",)
UNTELLING = ("untelling",)
"""Input that says nothing about the cache: that of embeddings, and what was only estimated."""


class Tally(defaultdict[Name, int]):
    def __init__(self) -> None:
        super().__init__(int)

    def add(self, other: "Tally") -> None:
        for name, amount in other.items():
            if name in self or len(self) < MAX_NAMES or name[0] == "slot" or len(name) == 1:
                self[name] += amount

    def of_kind(self, kind: str) -> Iterator[tuple[Name, int]]:
        return ((name[1:], amount) for name, amount in self.items() if name[0] == kind)

    def count(self, step: Snapshot, brief: Brief) -> None:
        self[REQUESTS] += 1
        self[COST] += brief.cost
        self[INPUT] += brief.input_tokens
        self[CACHED] += brief.cached_tokens
        self[OUTPUT] += brief.output_tokens
        if brief.error or brief.status >= 400:
            self[FAILED] += 1
        for flag in brief.flags:
            self["flag", flag] += 1
        attempt = answering_attempt(step)
        if attempt and not brief.cached_tokens and (not step["conversation"] or attempt["estimate"] in _NO_USAGE):
            self[UNTELLING] += brief.input_tokens
        if attempt and attempt["usage"] and not attempt["failure"] and is_a_step(step):
            self._count_answer(step, brief, attempt)

    def _count_answer(self, step: Snapshot, brief: Brief, attempt: Snapshot) -> None:
        if attempt["estimate"] not in ("disconnect", "cut_off"):  # its calls may not have come yet
            self[ANSWERS] += 1
            self[RUNS] += step["step"] == 1
            for tool in set(attempt["tools_called"]):
                self["tool", tool] += 1
        self["run_cost_bits", run_cost(step).bit_length()] += 1
        cache = cache_details(attempt)
        if "cause" in cache or "lost_tokens" in cache:
            lost = round(cache.get("lost_usd", 0) * NANO)
            miss = cache.get("cause") or cache["outcome"], _any_index(cache.get("at", "")), brief.prompt_version
            self[LOST] += lost
            self["misses", *miss] += 1
            self["missed_tokens", *miss] += cache.get("lost_tokens", 0)
            self["missed_cost", *miss] += lost


def _any_index(path: str) -> str:
    """A fault deep in a growing history moves with every turn, and is still one fault."""
    head, _, rest = path.partition("[")
    index, _, tail = rest.partition("]")
    return f"{head}[*]{tail}"[:200] if index.isdigit() and int(index) > 1 else path[:200]


Tallies = dict[str, Tally]
"""By key."""


class Totals:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._worker = secrets.token_hex(6)
        self._periods: dict[tuple[int, int], Tallies] = {}
        self._changed: set[tuple[int, int]] = set()

    def add(self, key: str, tally: Tally, at: float) -> None:
        tally["slot", int(at // SLOT * SLOT)] = tally[COST]
        for width in (MINUTE, HOUR):
            period = width, int(at // width * width)
            tallies = self._periods.setdefault(period, {})
            name = key if key in tallies or len(tallies) < MAX_KEYS else OTHER_KEYS
            if name not in tallies:
                tallies[name] = Tally()
            tallies[name].add(tally)
            self._changed.add(period)

    async def write(self, now: float) -> None:
        self._forget(now)
        for period in sorted(self._changed):
            width, start = period
            lines = [encode([key, *tally.items()]) for key, tally in self._periods[period].items()]
            self._changed.remove(period)
            try:
                await self._store.add(_collection(width), Entry(f"{start} {self._worker}", start, pack(lines)))
            except BaseException:
                self._changed.add(period)
                raise

    def _forget(self, now: float) -> None:
        """Lets go of past periods. In an outage an unwritten one is held for 60 times its length."""
        for width, start in list(self._periods):
            if now - start - width > (60 * width if (width, start) in self._changed else SLOT):
                del self._periods[width, start]
                self._changed.discard((width, start))

    async def read(self, width: int, since: float, until: float) -> AsyncIterator[tuple[int, str, Tally]]:
        """Each worker's share of each period that starts in the span, oldest first: its start, key and tally."""
        offset = 0
        while entries := await self._store.entries(
            _collection(width), low=since, high=until, limit=_ENTRIES_A_READ, offset=offset
        ):
            offset += len(entries)
            for entry in entries:
                for line in unpack(entry.value):
                    key, *amounts = orjson.loads(line)
                    tally = Tally()
                    tally.update((tuple(name), amount) for name, amount in amounts)
                    yield int(entry.score), key, tally
                await asyncio.sleep(0)

    async def summed(self, width: int, since: float, until: float) -> Tallies:
        tallies: Tallies = defaultdict(Tally)
        async for _, key, tally in self.read(width, since, until):
            tallies[key].add(tally)
        return tallies

    async def prune(self, now: float, keep_seconds: float) -> None:
        await self._store.trim(_collection(MINUTE), below=now - MINUTES_KEPT_FOR - MINUTE)
        await self._store.trim(_collection(HOUR), below=now - keep_seconds - HOUR)


def _collection(width: int) -> str:
    return f"{PREFIX}totals:{width}"
