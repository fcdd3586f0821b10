"""What limits would suit each key, and what `mode: observe` would have refused."""

import asyncio
import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from budgets.money import to_usd
from gateway.journal.journal import Journal
from gateway.journal.shapes import Group, KeyRollout, Spread, WouldRefuse, moment

_EXAMPLES = 5
_VERSIONS_SHOWN = 20


@dataclass(slots=True)
class _Run:
    started: float = math.inf
    prompt_version: str = ""
    steps: int = 0
    cost: int = 0
    input_tokens: int = 0
    cached_tokens: int = 0
    accepted: bool | None = None
    is_recent: bool = False


async def rollout(journal: Journal, since: float, key: str | None) -> list[KeyRollout]:
    """Older steps are read too, so that a run which began before `since` counts whole."""
    runs: dict[str, dict[str, _Run]] = defaultdict(lambda: defaultdict(_Run))
    refusals: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    async for _, step in journal.steps.newest_first(key=key):
        is_recent = step.at + step.seconds >= since
        for code in step.would_refuse if is_recent else ():
            refusals[step.key][code].append(step.run)
        if step.in_a_run and step.billed:
            run = runs[step.key][step.run]
            if step.at < run.started:
                run.started, run.prompt_version = step.at, step.prompt_version
            run.steps += 1
            run.cost += step.cost
            run.input_tokens += step.input_tokens
            run.cached_tokens += step.cached_tokens
            run.is_recent |= is_recent
    reports = []
    for name in runs.keys() | refusals.keys():
        recent = {run_name: run for run_name, run in runs[name].items() if run.is_recent}
        outcomes = await journal.outcomes([(name, run_name) for run_name in recent])
        for run, accepted in zip(recent.values(), outcomes, strict=True):
            run.accepted = accepted
        if recent or refusals[name]:
            reports.append(_report(name, list(recent.values()), refusals[name]))
        await asyncio.sleep(0)
    return sorted(reports, key=lambda report: (-report.cost_usd, report.key))


def _report(key: str, runs: list[_Run], refusals: dict[str, list[str]]) -> KeyRollout:
    versions: dict[str, list[_Run]] = defaultdict(list)
    for run in runs:
        versions[run.prompt_version].append(run)
    commonest = sorted(versions.items(), key=lambda each: -len(each[1]))[:_VERSIONS_SHOWN]
    would_refuse = [
        WouldRefuse(code=code, requests=len(names), runs=len(set(names)), examples=[*dict.fromkeys(names)][:_EXAMPLES])
        for code, names in sorted(refusals.items(), key=lambda each: -len(each[1]))
    ]
    by_version = {version: _group(own) for version, own in commonest if version}
    return KeyRollout(**dict(_group(runs)), key=key, would_refuse=would_refuse, prompt_versions=by_version)


def _group(runs: Sequence[_Run]) -> Group:
    judged = [run for run in runs if run.accepted is not None]
    accepted, input_tokens = sum(bool(run.accepted) for run in judged), sum(run.input_tokens for run in runs)
    return Group(
        runs=len(runs),
        first_at=moment(min(run.started for run in runs)) if runs else None,
        cost_usd=to_usd(sum(run.cost for run in runs)),
        cache_hit_rate=sum(run.cached_tokens for run in runs) / input_tokens if input_tokens else None,
        steps=_spread([run.steps for run in runs]),
        run_cost_usd=_spread([to_usd(run.cost) for run in runs]),
        accepted=accepted,
        rejected=len(judged) - accepted,
        cost_per_accepted_usd=to_usd(sum(run.cost for run in judged) // accepted) if accepted else None,
    )


def _spread(values: Sequence[float]) -> Spread:
    """By nearest rank, so each figure is one that a real run had."""
    ranked = sorted(values) or [0]
    usual, p99 = (ranked[math.ceil(len(ranked) * percent / 100) - 1] for percent in (50, 99))
    return Spread(usual=usual, p99=p99, max=ranked[-1])
