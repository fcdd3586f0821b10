"""Reports over many runs."""

import time
from typing import Annotated

from fastapi import APIRouter, Query

from budgets.spikes import HOUR
from gateway.admin.auth import Gateway, Viewer
from gateway.admin.runs import CurrentJournal
from gateway.journal import reports
from gateway.journal.rollout import rollout
from gateway.journal.shapes import FoundInStep, KeyRollout, Mutation, Spend
from gateway.telemetry.incidents import Alert, Incidents

router = APIRouter(tags=["reports"])

_ALL_HOURS = 24 * 3650
Hours = Annotated[float, Query(gt=0, le=_ALL_HOURS, description="How far back to look.")]
Limit = Annotated[int, Query(ge=1, le=1000)]


@router.get("/spend")
async def read_spend(journal: CurrentJournal, hours: Hours = 24, key: str | None = None) -> Spend:
    """Spend and cache hits over time: by the minute for up to 6 hours, by the hour for up to 14 days, then by day."""
    return await reports.spend(journal, hours * HOUR, time.time(), key)


@router.get("/mutations")
async def list_mutations(
    journal: CurrentJournal, hours: Hours = 24, key: str | None = None, limit: Limit = 100
) -> list[Mutation]:
    """What broke or missed the prompt cache, ranked by dollars lost, each with its fix."""
    return (await reports.mutations(journal, hours * HOUR, time.time(), key))[:limit]


@router.get("/findings")
async def list_findings(
    journal: CurrentJournal, hours: Hours = 24, key: str | None = None, name: str | None = None, limit: Limit = 100
) -> list[FoundInStep]:
    """What the guards flagged, newest first."""
    return await reports.findings(journal, time.time() - hours * HOUR, key, name, limit)


@router.get("/rollout")
async def read_rollout(journal: CurrentJournal, hours: Hours = _ALL_HOURS, key: str | None = None) -> list[KeyRollout]:
    """For each key: what `mode: observe` would have refused, usual and p99 runs, and the cost per accepted result."""
    return await rollout(journal, time.time() - hours * HOUR, key)


@router.get("/alerts")
async def list_alerts(_: Viewer, gateway: Gateway, key: str | None = None, limit: Limit = 100) -> list[Alert]:
    """The gateway's own alerts, newest first."""
    return [alert for alert in await Incidents(gateway).newest_first() if key in (None, alert.key)][:limit]
