"""Takes each finished exchange's snapshot, and hands batches of them to whatever reports on them."""

import asyncio
import logging
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING

from gateway.journal.journal import Journal
from gateway.journal.records import Snapshot
from gateway.pipeline.exchange import Exchange
from gateway.telemetry.logs import log_requests
from gateway.telemetry.metrics import Metrics
from gateway.telemetry.snapshots import snapshot_of
from gateway.telemetry.tracing import open_tracing

if TYPE_CHECKING:
    from gateway.services import Services

log = logging.getLogger(__name__)

FLUSH_SECONDS = 0.1
MAX_WAITING = 20_000
"""Snapshots that wait for logs and spans. Beyond this they are dropped, and counted."""


class Telemetry:
    def __init__(self, services: "Services") -> None:
        self._services = services
        self.metrics = Metrics()
        self.journal = Journal(services, self.metrics.dropped.inc)
        self._tracing = open_tracing()
        self._batch: list[Snapshot] = []
        self._waiting = 0
        # A blocked standard output must not stall requests.
        self._writer = ThreadPoolExecutor(1, "telemetry")

    async def start(self) -> None:
        self.metrics.note_config(self._services.config.origin.digest)
        await self.journal.start()

    async def close(self) -> None:
        self._flush()
        await self.journal.close()
        await asyncio.to_thread(self._writer.shutdown)
        if self._tracing:
            await asyncio.to_thread(self._tracing.close)

    def record(self, exchange: Exchange) -> None:
        if not self._batch:
            asyncio.get_running_loop().call_later(FLUSH_SECONDS, self._flush)
        self._batch.append(snapshot_of(exchange, exchange.config.journal.content))

    async def catch_up(self) -> None:
        """Writes all that this worker has served to the journal."""
        self._flush()
        await self.journal.write()

    def note_reload(self, succeeded: bool) -> None:
        self.metrics.reloads.labels("ok" if succeeded else "failed").inc()
        self.metrics.note_config(self._services.config.origin.digest)

    async def scrape(self) -> tuple[bytes, str]:
        self._flush()
        return self.metrics.render()

    def _flush(self) -> None:
        batch, self._batch = self._batch, []
        if not batch:
            return
        _feed(self.metrics.observe, batch)
        _feed(self.journal.add, batch)
        if self._waiting > MAX_WAITING:
            self.metrics.dropped.inc(len(batch))
            return
        self._waiting += len(batch)
        written = asyncio.get_running_loop().run_in_executor(self._writer, self._write, batch)
        written.add_done_callback(lambda _: self._count_written(len(batch)))

    def _count_written(self, count: int) -> None:
        self._waiting -= count

    def _write(self, batch: list[Snapshot]) -> None:
        _feed(log_requests, batch)
        if self._tracing:
            _feed(self._tracing.export, batch)


def _feed(sink: Callable[[list[Snapshot]], None], batch: list[Snapshot]) -> None:
    try:
        sink(batch)
    except Exception:
        log.exception("telemetry failed")
