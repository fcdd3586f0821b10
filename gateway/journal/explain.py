"""Why a run cost what it did and took as long, against the key's usual run."""

from collections import Counter
from collections.abc import AsyncIterator, Collection, Mapping, Sequence
from typing import TypeVar

from budgets.money import dollars, to_usd
from gateway.journal.evidence import FIXES, PHRASES, Evidence
from gateway.journal.journal import Journal
from gateway.journal.records import Brief, Snapshot, answering_attempt, brief_of, cache_details
from gateway.journal.runs import duration, summarise, usual_run
from gateway.journal.shapes import (
    Attempt,
    CostCause,
    CostPart,
    Explanation,
    StageTiming,
    Step,
    TimePart,
    UsualRun,
    moment,
)
from gateway.journal.splits import Clock, Model, model_of, split_cost

Cause = TypeVar("Cause", bound=str)

_STEPS_A_READ = 500
_UNUSUAL = 1.5
"""Times the usual run."""
_NOTABLE_SHARE = 0.2


class _Account:
    """The sums over one run's steps."""

    def __init__(self, usual_model: Model | None = None) -> None:
        self.cost: Counter[CostCause] = Counter()
        self.clock = Clock()
        self.evidence = Evidence(usual_model)
        self.models: Counter[Model] = Counter()
        self._usual_model = usual_model

    def add(self, step: Snapshot) -> Counter[CostCause]:
        parts = split_cost(step, self._usual_model)
        self.cost.update(parts)
        self.clock.add(step)
        self.evidence.add(step, parts)
        if (attempt := answering_attempt(step)) and attempt["usage"]:
            self.models[model_of(attempt)] += attempt["cost"]
        return parts


async def explain(journal: Journal, steps: Sequence[Brief], ledger_cost: int | None, shown: range) -> Explanation:
    key, name = steps[0].key, steps[0].run
    usual_steps, among = await usual_run(journal, key, name) if steps[0].in_a_run else ([], 0)
    usual = _Account()
    async for step in _snapshots(journal, usual_steps):
        usual.add(step)
    own, timeline, position = _Account(max(usual.models, key=usual.models.__getitem__, default=None)), [], 0
    async for step in _snapshots(journal, steps):
        parts = own.add(step)
        if position in shown:
            timeline.append(_step(journal, step, parts, steps[0].at))
        position += 1
    total = max(ledger_cost or 0, sum(step.cost for step in steps))
    own.cost["unrecorded"] = total - own.cost.total()
    (accepted,) = await journal.outcomes([(key, name)])
    main = _main_cause(own.cost, usual.cost, ordinary=("prompt", "output"))
    typical = None
    if usual_steps:
        figures = {"cost_usd": to_usd(usual.cost.total()), "steps": len(usual_steps), "seconds": duration(usual_steps)}
        typical = UsualRun.model_validate({"run": usual_steps[0].run, "among": among, **figures})
    return Explanation(
        **summarise(steps, accepted).model_dump(exclude={"cost_usd"}),
        cost_usd=to_usd(total),
        summary=_summary(own.cost, usual.cost, main, steps),
        cost_nano_usd=total,
        ledger_usd=None if ledger_cost is None else to_usd(ledger_cost),
        main_cause=main,
        main_time_cause=_main_cause(own.clock.parts, usual.clock.parts, ordinary=("provider", "client", "gateway")),
        cost_split=[
            CostPart(
                cause=cause,
                usd=to_usd(own.cost[cause]),
                nano_usd=own.cost[cause],
                usual_usd=to_usd(usual.cost[cause]) if typical else None,
                evidence=own.evidence.lines(cause),
                fix=(own.evidence.fix if cause == "lost_cache" else FIXES.get(cause)) if own.cost[cause] else None,
            )
            for cause in _largest_first(own.cost, usual.cost)
        ],
        time_split=[
            TimePart(
                cause=cause, seconds=own.clock.parts[cause], usual_seconds=usual.clock.parts[cause] if typical else None
            )
            for cause in _largest_first(own.clock.parts, usual.clock.parts)
        ],
        usual=typical,
        timeline=timeline,
    )


async def _snapshots(journal: Journal, steps: Sequence[Brief]) -> AsyncIterator[Snapshot]:
    for start in range(0, len(steps), _STEPS_A_READ):
        for step in await journal.steps.snapshots(steps[start : start + _STEPS_A_READ]):
            yield step


def _largest_first(own: Mapping[Cause, float], usual: Mapping[Cause, float]) -> list[Cause]:
    causes = dict.fromkeys(cause for parts in (own, usual) for cause, amount in parts.items() if amount > 0)
    return sorted(causes, key=lambda cause: -own.get(cause, 0))


def _main_cause(own: Mapping[Cause, float], usual: Mapping[Cause, float], ordinary: Collection[str]) -> Cause | None:
    """What most exceeds the usual run; else the largest waste, which the usual run may well share."""
    total, usual_total = sum(own.values()), sum(usual.values())
    unusual = total > _UNUSUAL * usual_total > 0
    excess = {cause: amount - usual.get(cause, 0) if unusual else amount for cause, amount in own.items()}
    ranked = sorted(excess, key=lambda cause: -excess[cause])
    notable = _NOTABLE_SHARE * (total - usual_total if unusual else total)
    waste = next((cause for cause in ranked if cause not in ordinary and excess[cause] > notable), None)
    return waste or (ranked[0] if unusual else None)


def _summary(own: Counter[CostCause], usual: Counter[CostCause], main: CostCause | None, steps: Sequence[Brief]) -> str:
    sentence = f"This run cost {dollars(own.total())} in {len(steps)} step{'s' * (len(steps) != 1)}"
    if usual.total():
        sentence += f", {own.total() / usual.total():.1f} times the usual {dollars(usual.total())}"
    sentence += f". The main cause is {PHRASES[main]}: {dollars(own[main])}." if main else ". No cost stands out."
    if flags := dict.fromkeys(flag for step in steps for flag in step.flags):
        sentence += f" It was flagged {', '.join(flags)}."
    return sentence + (f" It ended with {steps[-1].error}." if steps[-1].error else "")


def _step(journal: Journal, step: Snapshot, parts: Counter[CostCause], run_start: float) -> Step:
    brief, answering = brief_of(step), answering_attempt(step)
    return Step(
        **{name: step[name] for name in ("trace_id", "agent", "dialect", "stream", "findings", "details")},
        **{name: value for name, value in brief._asdict().items() if name in Step.model_fields},
        started_at=moment(brief.at),
        offset_seconds=brief.at - run_start,
        cost_usd=to_usd(brief.cost),
        cost_by_cause_usd={cause: to_usd(nano) for cause, nano in parts.most_common()},
        prefix=cache_details(answering).get("prefix") if answering else None,
        tools_called=answering["tools_called"] if answering else [],
        stages=[
            StageTiming(stage=stage, offset_seconds=start - step["started"], seconds=seconds, attempt=attempt)
            for stage, start, seconds, attempt in step["timings"]
        ],
        attempts=[Attempt(**attempt, cost_usd=to_usd(attempt["cost"])) for attempt in step["attempts"]],
        content=journal.content_of(step),
    )
