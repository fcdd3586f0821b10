"""Runs, put together from their steps."""

import math
from collections.abc import Iterable, Sequence
from contextlib import aclosing
from dataclasses import dataclass
from typing import Literal

from budgets.money import to_usd
from gateway.journal.journal import Journal
from gateway.journal.records import Brief
from gateway.journal.shapes import Outcome, Run, RunPage, moment
from gateway.journal.steps import Place

MAX_STEPS_SEARCHED = 20_000
"""For one page of a listing."""
USUAL_AMONG = 101

_STEPS_BETWEEN = 2000
"""After so many steps of other runs, those that were chosen are taken to have no earlier ones."""
_STEPS_A_LOOKUP = 200


@dataclass(frozen=True)
class RunFilter:
    key: str | None = None
    user: str | None = None
    model: str | None = None
    flag: str | None = None
    status: str | None = None
    error: str | None = None
    outcome: str | None = None
    prompt_version: str | None = None
    min_usd: float = 0
    since: float = -math.inf
    until: float = math.inf

    def admits(self, run: Run, steps: Sequence[Brief]) -> bool:
        started = run.started_at.timestamp()
        return (
            (self.user is None or any(step.user == self.user for step in steps))
            and self.model in (None, *run.models)
            and _as_code(self.flag) in (None, *run.flags)
            and self.status in (None, run.status)
            and _as_code(self.error) in (None, run.error)
            and self.outcome in (None, run.outcome or "none")
            and self.prompt_version in (None, *run.prompt_versions)
            and run.cost_usd >= self.min_usd
            and started + run.seconds >= self.since
            and started < self.until
        )


async def list_runs(journal: Journal, wanted: RunFilter, limit: int, before: Place | None = None) -> RunPage:
    """A run stands where its latest step does, so it comes once however its steps fall over the pages."""
    page, searched, index = RunPage(runs=[], next=None), 0, await journal.steps.index.read()
    latest: dict[tuple[str, str], list[Brief]] = {}
    async with aclosing(journal.steps.newest_first(since=wanted.since, before=before, key=wanted.key)) as walk:
        while batch := [each for _ in range(_STEPS_A_LOOKUP) if (each := await anext(walk, None))]:
            unknown = {brief.run for _, brief in batch if (brief.key, brief.run) not in latest}
            latest |= await journal.steps.of_runs(unknown, index)
            outcomes = await journal.outcomes([(brief.key, brief.run) for _, brief in batch])
            for (place, brief), accepted in zip(batch, outcomes, strict=True):
                steps, searched = latest.get((brief.key, brief.run)), searched + 1
                if steps and steps[-1].id == brief.id and wanted.admits(run := summarise(steps, accepted), steps):
                    page.runs.append(run)
                if len(page.runs) == limit or searched == MAX_STEPS_SEARCHED:
                    page.next = " ".join(map(str, place))
                    return page
    return page


def place_of(cursor: str) -> Place:
    """Raises a ValueError for anything but a page's `next`."""
    written, chunk, position = cursor.split(" ")
    if not math.isfinite(float(written)):
        raise ValueError(cursor)
    return Place(float(written), chunk, int(position))


async def usual_run(journal: Journal, key: str, besides: str) -> tuple[list[Brief], int]:
    """The steps of the median run by cost among the key's latest others, and how many those are."""
    costs: dict[str, int] = {}
    steps_past_the_last = 0
    async with aclosing(journal.steps.newest_first(key=key)) as walk:
        async for _, brief in walk:
            if brief.run in costs or (
                len(costs) < USUAL_AMONG and brief.billed and brief.in_a_run and brief.run != besides
            ):
                costs[brief.run], steps_past_the_last = costs.get(brief.run, 0) + brief.cost, 0
            elif len(costs) == USUAL_AMONG and (steps_past_the_last := steps_past_the_last + 1) > _STEPS_BETWEEN:
                break
    if not costs:
        return [], 0
    return await journal.steps.of_run(key, sorted(costs, key=costs.__getitem__)[(len(costs) - 1) // 2]), len(costs)


def summarise(steps: Sequence[Brief], accepted: bool | None) -> Run:
    first, last = steps[0], steps[-1]
    outcome: Outcome | None = None if accepted is None else "accepted" if accepted else "rejected"
    return Run(
        run=first.run,
        key=first.key,
        user=next((step.user for step in steps if step.user), first.user),
        policy=last.policy,
        conversation=first.conversation,
        started_at=moment(first.at),
        seconds=duration(steps),
        steps=len(steps),
        status=_status(last),
        error=last.error,
        cost_usd=to_usd(sum(step.cost for step in steps)),
        input_tokens=sum(step.input_tokens for step in steps),
        cached_tokens=sum(step.cached_tokens for step in steps),
        output_tokens=sum(step.output_tokens for step in steps),
        models=_distinct(step.model for step in steps),
        prompt_versions=_distinct(step.prompt_version for step in steps),
        flags=_distinct(flag for step in steps for flag in step.flags),
        outcome=outcome,
    )


def duration(steps: Sequence[Brief]) -> float:
    return round(max(step.at + step.seconds for step in steps) - steps[0].at, 6)


def _status(step: Brief) -> Literal["ok", "refused", "failed"]:
    if step.error and not step.error.startswith(("upstream_", "internal_")):
        return "refused"
    return "failed" if step.error or step.status >= 400 else "ok"


def _as_code(typed: str | None) -> str | None:
    return typed and typed.strip().lower()


def _distinct(names: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(filter(None, names)))
