"""Spend over time, cache misses and findings."""

from collections import defaultdict
from contextlib import aclosing

from budgets.money import to_usd
from budgets.spikes import DAY, HOUR
from cache_guard.causes import FIXES
from cache_guard.expectation import ADVICE
from gateway.journal.journal import Journal
from gateway.journal.records import Brief
from gateway.journal.shapes import FoundInStep, Mutation, Spend, SpendPoint, moment
from gateway.journal.totals import (
    CACHED,
    COST,
    FAILED,
    INPUT,
    LOST,
    MINUTE,
    MINUTES_KEPT_FOR,
    OUTPUT,
    REQUESTS,
    Tally,
)

_MUTATION_FIXES = {str(cause): fix for cause, fix in FIXES.items()}
_MISS_FIXES = {str(outcome): fix for outcome, fix in ADVICE.items()}


def _periods(seconds: float, now: float) -> tuple[int, int]:
    """The width of the totals that cover so many seconds, and the start of the first."""
    width = MINUTE if seconds <= MINUTES_KEPT_FOR else HOUR
    return width, int((now - seconds) // width * width)


async def spend(journal: Journal, seconds: float, now: float, key: str | None) -> Spend:
    width, first = _periods(min(seconds, journal.keep_totals_seconds), now)
    bucket = DAY if seconds > 14 * DAY else width
    points = {start: Tally() for start in range(first // bucket * bucket, int(now) + 1, bucket)}
    total, by_key = Tally(), defaultdict[str, Tally](Tally)
    async for start, own_key, tally in journal.totals.read(width, first, now):
        if key in (None, own_key):
            wanted = Tally()
            wanted.update({name: amount for name, amount in tally.items() if len(name) == 1 or name[0] == "flag"})
            for sums in (points[start // bucket * bucket], total, by_key[own_key]):
                sums.add(wanted)
    return Spend(
        bucket_seconds=bucket,
        points=[_point(start, tally) for start, tally in points.items()],
        total=_point(first, total),
        by_key={name: _point(first, by_key[name]) for name in sorted(by_key, key=lambda name: -by_key[name][COST])},
        findings={flag: count for (flag,), count in sorted(total.of_kind("flag"), key=lambda each: -each[1])},
        is_partial=seconds > journal.keep_totals_seconds,
    )


def _point(start: int, tally: Tally) -> SpendPoint:
    return SpendPoint(
        at=moment(start),
        requests=tally[REQUESTS],
        failed=tally[FAILED],
        cost_usd=to_usd(tally[COST]),
        lost_cache_usd=to_usd(tally[LOST]),
        input_tokens=tally[INPUT],
        cached_tokens=tally[CACHED],
        output_tokens=tally[OUTPUT],
        cache_hit_rate=tally[CACHED] / tally[INPUT] if tally[INPUT] else None,
    )


async def mutations(journal: Journal, seconds: float, now: float, key: str | None) -> list[Mutation]:
    sums: dict[tuple[str, ...], dict[str, int]] = defaultdict(lambda: defaultdict(int))
    async for _, own_key, tally in journal.totals.read(*_periods(seconds, now), now):
        for kind in ("misses", "missed_tokens", "missed_cost") if key in (None, own_key) else ():
            for miss, amount in tally.of_kind(kind):
                sums[own_key, *miss][kind] += amount
    found = [
        Mutation(
            key=own_key,
            cause=cause,
            mutated=cause in _MUTATION_FIXES,
            at=at,
            prompt_version=version,
            requests=amounts["misses"],
            lost_tokens=amounts["missed_tokens"],
            lost_usd=to_usd(amounts["missed_cost"]),
            fix=_MUTATION_FIXES.get(cause) or _MISS_FIXES.get(cause, ""),
        )
        for (own_key, cause, at, version), amounts in sums.items()
    ]
    return sorted(found, key=lambda each: (-each.lost_usd, -each.requests))


async def findings(journal: Journal, since: float, key: str | None, name: str | None, limit: int) -> list[FoundInStep]:
    flagged: list[Brief] = []
    async with aclosing(journal.steps.newest_first(since=since, key=key)) as walk:
        async for _, brief in walk:
            if brief.flags and name in (None, *brief.flags) and brief.at + brief.seconds >= since:
                flagged.append(brief)
                if len(flagged) == limit:
                    break
    found = [
        FoundInStep(
            **finding, time=moment(step["at"]), key=step["tenant"], run=step["run"] or step["id"], step=step["id"]
        )
        for step in await journal.steps.snapshots(flagged)
        for finding in step["findings"]
        if name in (None, finding["name"])
    ]
    return found[:limit]
