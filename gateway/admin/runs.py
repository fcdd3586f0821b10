"""Runs from the journal."""

import math
from typing import Annotated, Literal

from fastapi import APIRouter, Depends, HTTPException, Query
from pydantic import AwareDatetime

from gateway.admin.auth import Gateway, Viewer
from gateway.journal import runs
from gateway.journal.explain import explain
from gateway.journal.journal import Journal
from gateway.journal.outcomes import ledger_cost
from gateway.journal.shapes import Explanation, RunPage

router = APIRouter(tags=["runs"])

_WHICH_RUNS = "A run appears when its first step has ended; `tidegate runs` lists those that are kept."


async def _journal(_: Viewer, gateway: Gateway) -> Journal:
    await gateway.telemetry.catch_up()
    return gateway.telemetry.journal


CurrentJournal = Annotated[Journal, Depends(_journal)]
"""With all that this worker has served. Other workers' steps follow within about a second."""


@router.get("/runs")
async def list_runs(
    journal: CurrentJournal,
    key: str | None = None,
    user: str | None = None,
    model: str | None = None,
    flag: str | None = None,
    status: Literal["ok", "refused", "failed"] | None = None,
    error: str | None = None,
    outcome: Literal["accepted", "rejected", "none"] | None = None,
    prompt_version: str | None = None,
    min_usd: Annotated[float, Query(ge=0)] = 0,
    since: AwareDatetime | None = None,
    until: AwareDatetime | None = None,
    limit: Annotated[int, Query(ge=1, le=1000)] = 50,
    cursor: str | None = None,
) -> RunPage:
    """Runs that match every filter, the one with the latest step first."""
    try:
        before = runs.place_of(cursor) if cursor else None
    except ValueError:
        raise HTTPException(422, "cursor: must be the `next` of an earlier page") from None
    span = since.timestamp() if since else -math.inf, until.timestamp() if until else math.inf
    wanted = runs.RunFilter(key, user, model, flag, status, error, outcome, prompt_version, min_usd, *span)
    return await runs.list_runs(journal, wanted, limit, before)


@router.get("/runs/{run:path}")
async def explain_run(
    gateway: Gateway,
    journal: CurrentJournal,
    run: str,
    key: str | None = None,
    offset: Annotated[int, Query(ge=0)] = 0,
    limit: Annotated[int, Query(ge=0, le=2000)] = 500,
) -> Explanation:
    """A run's steps, and its cost and time by cause. `key` is needed only if several keys have a run of this name."""
    found = await journal.steps.of_runs({run})
    if not (keys := sorted(owner for owner, _ in found if key in (None, owner))):
        raise HTTPException(404, f"The journal has no run `{run[:200]}`. {_WHICH_RUNS}")
    if len(keys) > 1:
        advice = f"Give one as `key`, or with `--key`: {', '.join(keys[:20])}."
        raise HTTPException(409, f"Several keys have a run of this name. {advice}")
    return await explain(
        journal, found[keys[0], run], await ledger_cost(gateway, keys[0], run), range(offset, offset + limit)
    )
