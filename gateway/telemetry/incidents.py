"""An alert is raised once for as long as its condition keeps holding, whichever replicas see it."""

import logging
import secrets
import time
from datetime import datetime
from typing import TYPE_CHECKING, Any

from gateway.config.observability import AlertKind
from gateway.journal.shapes import Shape, moment
from gateway.state.store import Entry

if TYPE_CHECKING:
    from gateway.services import Services

log = logging.getLogger(__name__)

MAX_KEPT = 1000
PREFIX = "alerts:1:"
_LIST = f"{PREFIX}raised"
_SENT_ONCE_FOR = 30 * 86400


class Alert(Shape):
    id: str
    kind: AlertKind
    key: str | None
    """None for a change of model, which concerns every key."""
    subject: str
    """The run, tool or model, where the kind has one."""
    message: str
    figures: dict[str, Any]
    raised_at: datetime
    last_seen_at: datetime


class Incidents:
    def __init__(self, services: "Services") -> None:
        self._services = services

    async def holds(
        self,
        kind: AlertKind,
        key: str | None,
        subject: str,
        message: str,
        figures: dict[str, Any],
        lasts: float = 0,
        cause: str = "",
    ) -> None:
        """Every part can be repeated, so the next check completes what an outage or a crash cut short."""
        if kind in self._services.config.alerts.disabled:
            return
        store, row, now = self._services.store, f"{PREFIX}open:{kind}:{key}:{subject}{cause}", moment(time.time())
        quiet = max(lasts, self._services.config.alerts.quiet_minutes * 60)
        names = {"id": f"al_{secrets.token_hex(8)}", "kind": kind, "key": key, "subject": subject, "message": message}
        alert = Alert.model_validate({**names, "figures": figures, "raised_at": now, "last_seen_at": now})
        if await store.swap(row, None, alert.model_dump_json().encode(), quiet):
            self._services.telemetry.metrics.alerts.labels(kind).inc()
            log.warning("alert", extra={"kind": kind, "key": key, "alert": message})
        elif first := await store.get(row):
            await store.swap(row, first, first, quiet)
            alert = Alert.model_validate_json(first).model_copy(update={"last_seen_at": now})
        else:
            return
        await store.add(_LIST, Entry(alert.id, alert.raised_at.timestamp(), alert.model_dump_json().encode()))
        await store.trim(_LIST, keep=MAX_KEPT)
        data = alert.model_dump(mode="json", include={"id", "key", "subject", "message"}) | alert.figures
        await self._services.webhooks.send(f"alert.{kind}", data, once=alert.id, once_for=_SENT_ONCE_FOR)

    async def newest_first(self) -> list[Alert]:
        entries = await self._services.store.entries(_LIST, reverse=True, limit=MAX_KEPT)
        return [Alert.model_validate_json(entry.value) for entry in entries]
