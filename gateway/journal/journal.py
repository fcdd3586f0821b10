"""Takes finished steps, and writes them to the state store about once a second."""

import asyncio
import logging
import math
import time
from collections import defaultdict, deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import islice
from typing import TYPE_CHECKING, Any

import orjson

from budgets.spikes import DAY
from budgets.storage.errors import StateUnavailable
from gateway.journal.records import PREFIX, Brief, Snapshot, brief_of, encode
from gateway.journal.steps import Encoded, Steps
from gateway.journal.totals import MINUTE, Tally, Totals

if TYPE_CHECKING:
    from gateway.services import Services

log = logging.getLogger(__name__)

WRITE_SECONDS = 1.0
MAX_WAITING_BYTES = 16 << 20
"""Of steps that wait for a store that is down. Newer ones are dropped, and counted."""
BASELINE_DAYS = 8
"""Totals are kept at least this long, so that the alerts know a weekly job."""

_STEPS_A_CHUNK = 250
_PRUNE_SECONDS, _IDLE_FACTOR = 10, 30


class Journal:
    def __init__(self, services: "Services", count_dropped: Callable[[int], None]) -> None:
        self._services = services
        self._count_dropped = count_dropped
        self.steps = Steps(services.store)
        self.totals = Totals(services.store)
        self._waiting: deque[Encoded] = deque()
        self._waiting_bytes = 0
        self._has_grown = False
        self._writing = asyncio.Lock()
        self._writer: asyncio.Task[None] | None = None

    @property
    def keep_seconds(self) -> float:
        return self._services.config.journal.days * DAY

    @property
    def keep_totals_seconds(self) -> float:
        return max(self.keep_seconds, BASELINE_DAYS * DAY)

    async def start(self) -> None:
        self._writer = asyncio.create_task(self._keep_writing())

    async def close(self) -> None:
        if self._writer:
            self._writer.cancel()
            await asyncio.wait([self._writer])
        try:
            await self.write()
        except StateUnavailable:
            log.error("steps are lost to the journal: the state store is down", extra={"dropped": len(self._waiting)})

    def add(self, snapshots: list[Snapshot]) -> None:
        """A caller without a valid key leaves nothing here, and so cannot push others' steps out."""
        tallies: dict[tuple[str, float], Tally] = defaultdict(Tally)
        settings = self._services.config.journal
        for step in snapshots:
            if not step["tenant"] or step["dialect"] == "side_call":
                continue
            brief, ended = brief_of(step), step["at"] + step["seconds"]
            tallies[brief.key, ended // MINUTE * MINUTE].count(step, brief)
            if self._waiting_bytes > MAX_WAITING_BYTES:
                self._count_dropped(1)
            elif settings.max_steps:
                stored = self._with_sealed_content(step, settings.content) if "content" in step else step
                encoded = Encoded(brief.id, brief.run, ended, encode(brief[:-1]), encode(stored))
                self._waiting.append(encoded)
                self._waiting_bytes += len(encoded.snapshot)
        for (key, minute), tally in tallies.items():
            self.totals.add(key, tally, minute)

    async def write(self) -> None:
        async with self._writing:
            await self.totals.write(time.time())
            for _ in range(0, len(self._waiting), _STEPS_A_CHUNK):
                chunk = list(islice(self._waiting, _STEPS_A_CHUNK))
                await self.steps.write(chunk)
                self._has_grown = True
                for _ in chunk:
                    self._waiting_bytes -= len(self._waiting.popleft().snapshot)

    async def prune(self) -> None:
        now = time.time()
        await self.steps.prune(older_than=now - self.keep_seconds, keep=self._services.config.journal.max_steps)
        await self.totals.prune(now, self.keep_totals_seconds)

    async def erase(self, tenant: str | None, *, conversation: str | None = None, user: str | None = None) -> int:
        """Removes the steps of a conversation or of an end user, under one tenant or all, and returns how many."""

        def is_unwanted(brief: Brief) -> bool:
            return tenant in (None, brief.key) and (brief.conversation == conversation or brief.user == user)

        await self._services.telemetry.catch_up()
        erased = await self.steps.erase(is_unwanted)
        await self._services.store.delete(*{_outcome_row(brief.key, brief.run) for brief in erased})
        return len(erased)

    async def set_outcome(self, key: str, run: str, accepted: bool) -> None:
        await self._services.store.put(_outcome_row(key, run), b"1" if accepted else b"0", self.keep_seconds)

    async def outcomes(self, runs: Sequence[tuple[str, str]]) -> list[bool | None]:
        """For each key and run: whether its result was accepted, if its client said."""
        found: list[bytes | None] = []
        for start in range(0, len(runs), 500):
            found += await self._services.store.get_many([_outcome_row(*run) for run in runs[start : start + 500]])
            await asyncio.sleep(0)
        return [None if value is None else value == b"1" for value in found]

    def content_of(self, step: Snapshot) -> Any:
        """None unless it was kept, under the same `state_secret`."""
        opened = step.get("content") and self._services.cipher.open(bytes.fromhex(step["content"]), PREFIX + step["id"])
        return orjson.loads(opened) if opened else None

    def _with_sealed_content(self, step: Snapshot, wanted: bool) -> Snapshot:
        """It may have been taken for the spans alone."""
        sealed = self._services.cipher.seal(encode(step["content"]), PREFIX + step["id"]).hex() if wanted else None
        return step | {"content": sealed}

    async def _keep_writing(self) -> None:
        pruned_at = -math.inf
        while True:
            await asyncio.sleep(WRITE_SECONDS)
            try:
                with suppress(StateUnavailable):  # the steps wait, and the connection reports its own outage
                    await self.write()
                    if time.monotonic() > pruned_at + _PRUNE_SECONDS * (1 if self._has_grown else _IDLE_FACTOR):
                        pruned_at, self._has_grown = time.monotonic(), False
                        if await self._services.store.swap(f"{PREFIX}pruner", None, b"1", _PRUNE_SECONDS * 0.9):
                            await self.prune()
            except Exception:
                log.exception("the journal failed")


def _outcome_row(key: str, run: str) -> str:
    return f"{PREFIX}outcome:{key}:{run}"
