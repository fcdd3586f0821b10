"""Signed events, queued in the state store and delivered at least once."""

import asyncio
import contextlib
import html
import json
import logging
import secrets
from datetime import UTC, datetime
from fnmatch import fnmatchcase
from typing import TYPE_CHECKING, Any, NamedTuple

from budgets.storage.errors import StateUnavailable
from gateway.config.webhooks import Webhook
from gateway.telemetry.webhook_queue import WebhookQueue, open_session

if TYPE_CHECKING:
    from aiohttp import ClientSession

    from gateway.services import Services

log = logging.getLogger(__name__)

MAX_UNSTORED = 1000
_MAX_SLACK_TEXT = 3000
_POLL_SECONDS = 1.0
_CLOSING_SECONDS = 2.0


class Event(NamedTuple):
    id: str
    type: str
    timestamp: str
    data: dict[str, Any]
    once: str | None
    once_for: float

    def body(self, webhook: Webhook) -> bytes:
        if webhook.format == "json":
            return json.dumps({"type": self.type, "timestamp": self.timestamp, "data": self.data}, default=str).encode()
        message = self.data.get("message") or ", ".join(f"{name}: {value}" for name, value in self.data.items())
        # Escaped and without markup, a caller's text can neither ping a channel nor disguise a link.
        text = html.escape(f"Tidegate {self.type}: {message}"[:_MAX_SLACK_TEXT], quote=False)
        return json.dumps({"text": text, "mrkdwn": False, "unfurl_links": False, "unfurl_media": False}).encode()


class Webhooks:
    def __init__(self, services: "Services") -> None:
        self._services = services
        self._unstored: dict[str, Event] = {}
        self._draining: dict[str, asyncio.Task[None]] = {}
        self._wake = asyncio.Event()
        self._worker: asyncio.Task[None] | None = None

    async def send(self, type: str, data: dict[str, Any], *, once: str | None = None, once_for: float = 86400) -> None:
        """Queues an event, and raises nothing. `data["message"]` is the sentence that Slack shows.

        Of the events with one `type` and `once`, on any replica, only the first in `once_for` seconds is sent.
        """
        if self._subscribers(type):
            timestamp = datetime.now(UTC).isoformat(timespec="milliseconds")
            incident = None if once is None else f"webhooks:once:{type}:{once}"
            await self._store(Event(f"msg_{secrets.token_hex(12)}", type, timestamp, data, incident, once_for))

    async def start(self) -> None:
        for queue in self._queues():
            await queue.hurry()
        self._worker = asyncio.create_task(self._work())

    async def close(self) -> None:
        if self._worker:
            self._worker.cancel()
            await asyncio.wait([self._worker])
        await self._store_unstored()
        if self._unstored:
            log.error("webhooks are lost: the state store is down", extra={"dropped": len(self._unstored)})

    def _subscribers(self, type: str) -> list[Webhook]:
        return [each for each in self._services.config.webhooks if any(fnmatchcase(type, glob) for glob in each.events)]

    def _queue(self, webhook: Webhook) -> WebhookQueue:
        return WebhookQueue(webhook, self._services.store, self._services.cipher)

    def _queues(self) -> list[WebhookQueue]:
        return [self._queue(webhook) for webhook in self._services.config.webhooks]

    async def _store(self, event: Event) -> bool:
        """In an outage the event waits in memory instead."""
        try:
            if await self._is_first(event):
                for webhook in self._subscribers(event.type):
                    await self._queue(webhook).add(event.id, event.body(webhook))
                self._wake.set()
        except StateUnavailable:
            if len(self._unstored) < MAX_UNSTORED:
                self._unstored.setdefault(event.once or event.id, event)
            elif (event.once or event.id) not in self._unstored:
                log.error("a webhook is lost: the state store is down", extra={"type": event.type})
            return False
        return True

    async def _is_first(self, event: Event) -> bool:
        if event.once is None:
            return True
        store, own = self._services.store, event.id.encode()
        first = await store.get(event.once)
        return first == own if first else await store.swap(event.once, None, own, event.once_for)

    async def _store_unstored(self) -> None:
        for name, event in list(self._unstored.items()):
            if not await self._store(event):
                return
            del self._unstored[name]

    async def _work(self) -> None:
        while not self._services.config.webhooks:  # until a reload adds one
            await asyncio.sleep(_POLL_SECONDS)
        async with open_session() as session:
            try:
                while True:
                    self._wake.clear()
                    await self._store_unstored()
                    # A task for each endpoint, so that a slow one holds up no other.
                    for queue in self._queues():
                        if queue.name not in self._draining:
                            self._draining[queue.name] = asyncio.create_task(self._drain(queue, session))
                    with contextlib.suppress(TimeoutError):
                        async with asyncio.timeout(_POLL_SECONDS):
                            await self._wake.wait()
            finally:
                with contextlib.suppress(TimeoutError):
                    await asyncio.wait_for(asyncio.gather(*self._draining.values()), _CLOSING_SECONDS)

    async def _drain(self, queue: WebhookQueue, session: "ClientSession") -> None:
        try:
            with contextlib.suppress(StateUnavailable):
                await queue.drain(session)
        finally:
            del self._draining[queue.name]
