"""The record of who decided or changed what."""

import json
import logging
import math
import secrets
import time
from collections.abc import AsyncIterator
from datetime import UTC, datetime
from typing import Any

from pydantic import BaseModel

from budgets.storage.errors import StateUnavailable
from gateway.state.store import Entry, Store

log = logging.getLogger(__name__)

MAX_ENTRIES = 100_000
_COLLECTION = "audit"
_PAGE = 500


class AuditEntry(BaseModel):
    at: datetime
    actor: str
    role: str
    action: str
    target: str
    detail: dict[str, Any]


class AuditLog:
    def __init__(self, store: Store) -> None:
        self._store = store

    async def add(self, actor: str, role: str, action: str, target: str, detail: dict[str, Any]) -> None:
        """The change has been made by now, so an outage is no error: the process's log has the entry too."""
        now = round(time.time(), 6)
        fields = {"actor": actor, "role": role, "action": action, "target": target, "detail": detail}
        value = json.dumps({"at": datetime.fromtimestamp(now, UTC).isoformat(), **fields}, default=str).encode()
        try:
            await self._store.add(_COLLECTION, Entry(secrets.token_hex(8), now, value))
            await self._store.trim(_COLLECTION, keep=MAX_ENTRIES)
        except StateUnavailable:
            log.error("an admin action is missing from the audit record", extra=fields)
        else:
            log.info("an admin acted", extra=fields)

    async def newest_first(self, before: datetime | None = None) -> AsyncIterator[AuditEntry]:
        high = before.timestamp() if before else math.inf
        while page := await self._store.entries(
            _COLLECTION, high=math.nextafter(high, -math.inf), limit=_PAGE, reverse=True
        ):
            for entry in page:
                yield AuditEntry.model_validate(json.loads(entry.value))
            high = page[-1].score
