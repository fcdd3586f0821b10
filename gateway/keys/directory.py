"""This process's copy of the stored key records.

A request trusts the copy for `TRUST_SECONDS` after it was read, and a change returns only once that time has passed.
So a change holds on every replica when its call returns, and yet most requests ask the store nothing.
"""

import asyncio
import itertools
import logging
import math
import os
import time
from collections.abc import Callable
from contextlib import suppress

from budgets.storage.errors import StateUnavailable
from gateway.keys.records import RECORDS, REVISION, KeyRecord
from gateway.state.store import Entry, Store

log = logging.getLogger(__name__)

TRUST_SECONDS = 0.2
_IDLE_CHECK_SECONDS = 2.0
_CHECKS_PER_COMPARISON = 30
_PAGE = 500
_UNKNOWN = b""


class KeyDirectory:
    def __init__(self, store: Store) -> None:
        self.records: dict[str, KeyRecord] = {}
        """By name. Replaced, never edited, so that a reader can tell a change by identity."""
        self.current = False
        """False while the store cannot be read, and the copy may be behind."""
        self._store = store
        self._parsed: dict[bytes, KeyRecord] = {}
        self._revision: bytes | None = _UNKNOWN
        self._checked_at = -math.inf
        self._reading = asyncio.Lock()
        self._watcher: asyncio.Task[None] | None = None

    async def start(self) -> None:
        await self.read()
        self._watcher = asyncio.create_task(self._watch())

    async def close(self) -> None:
        if self._watcher:
            self._watcher.cancel()
            await asyncio.wait([self._watcher])

    async def refresh(self) -> None:
        """Catches up with every change that has returned. In an outage the copy stays as it is."""
        good_since = time.monotonic() - TRUST_SECONDS
        if self._checked_at > good_since:
            return
        async with self._reading:
            if self._checked_at <= good_since:
                with suppress(StateUnavailable):
                    await self._read()

    async def read(self) -> None:
        """Catches up now, or raises `StateUnavailable`."""
        async with self._reading:
            await self._read()

    async def _read(self) -> None:
        began = time.monotonic()
        try:
            revision = await self._store.get(REVISION)
            if revision != self._revision:
                self._adopt(await self._entries())
                self._revision = revision
        except StateUnavailable:
            self.current = False
            raise
        self.current = True
        self._checked_at = began

    async def change(self, name: str, edit: Callable[[KeyRecord | None], KeyRecord]) -> KeyRecord:
        """Replaces a record atomically. `edit` is called again if someone else changed it meanwhile."""
        while True:
            found = await self._store.entry(RECORDS, name)
            record = edit(KeyRecord.model_validate_json(found.value) if found else None)
            entry = Entry(name, 0, record.model_dump_json().encode())
            if await self._store.swap_entry(RECORDS, found.value if found else None, entry):
                break
        await announce_change(self._store)
        return record

    async def _entries(self) -> list[Entry]:
        """In pages, so that Redis serves others meanwhile. None is ever removed, so a page can repeat but not skip."""
        entries: list[Entry] = []
        while True:
            entries += (page := await self._store.entries(RECORDS, offset=len(entries), limit=_PAGE))
            if len(page) < _PAGE:
                return entries

    def _adopt(self, entries: list[Entry]) -> None:
        parsed = {value: self._parsed.get(value) or KeyRecord.model_validate_json(value) for _, _, value in entries}
        if parsed.keys() != self._parsed.keys():
            records = {record.name: record for record in parsed.values()}
            if lost := {name: record for name, record in self.records.items() if name not in records}:
                log.error("the state store has lost %d keys; restore them with `tidegate state restore`", len(lost))
            # Without its record, a configured key that was revoked or paused would work again.
            records |= {name: record for name, record in lost.items() if record.source == "config"}
            self._parsed, self.records = parsed, records

    async def _watch(self) -> None:
        """Keeps an idle replica's copy fresh, since it is all that there is once the store is down."""
        for check in itertools.count(1):
            await asyncio.sleep(_IDLE_CHECK_SECONDS)
            # A writer may have died before it announced its change. No request waits for this comparison.
            if check % _CHECKS_PER_COMPARISON == 0:
                with suppress(StateUnavailable):
                    if {entry.value for entry in await self._entries()} != self._parsed.keys():
                        self._revision = _UNKNOWN
            await self.refresh()


async def announce_change(store: Store) -> None:
    """Returns once no replica trusts its old copy."""
    await store.put(REVISION, os.urandom(12))
    await asyncio.sleep(TRUST_SECONDS * 1.05)  # timers may fire a little early
