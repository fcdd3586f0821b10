"""Tells a change in a key's behaviour from its habits. Times are Unix seconds, and money is in nano-dollars."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from statistics import median_low
from typing import NamedTuple

HOUR, DAY = 3600, 86400

MIN_BUSY_SLOTS = 3
MIN_RUNS = 5
"""A key with less history has no baseline."""

_CACHE_WORTH_WATCHING = 0.3
_CACHE_FALL, _TOOL_FALL = 0.5, 0.25
_MIN_EXPECTED_CALLS = 10
_MIN_RUNS_FOR_TOOLS = 10


def habit_hours(now: float) -> list[int]:
    """The hours in which a nightly or weekly job last ran, if it runs now. It may be an hour early or late."""
    hour = int(now // HOUR * HOUR)
    return [hour - days * DAY + shift * HOUR for days in (1, 7) for shift in (-1, 0, 1)]


@dataclass
class Spending:
    """The dearest slot of each hour in which a key spent. A slot is as long as the window that is judged."""

    peaks: dict[int, int] = field(default_factory=dict)
    busy_slots: int = 0

    def with_slots(self, slots: Mapping[int, int]) -> "Spending":
        """`slots` holds what was spent in each, by its start."""
        peaks, busy = dict(self.peaks), {start: spent for start, spent in slots.items() if spent > 0}
        for start, spent in busy.items():
            hour = start // HOUR * HOUR
            peaks[hour] = max(peaks.get(hour, 0), spent)
        return Spending(peaks, self.busy_slots + len(busy))

    def baseline(self, now: float) -> int | None:
        """Idle hours are left out: a key that works in bursts would otherwise spike with each."""
        if self.busy_slots < MIN_BUSY_SLOTS:
            return None
        return max(median_low(self.peaks.values()), *(self.peaks.get(hour, 0) for hour in habit_hours(now)))


def is_spike(spent: int, baseline: int, factor: float, floor: int) -> bool:
    return spent >= floor and spent > factor * baseline


def is_costly_run(cost: int, usual: int, dearest_by_habit: int, factor: float) -> bool:
    return cost > factor * usual and cost > 2 * dearest_by_habit


class Share(NamedTuple):
    """`part` of `whole`, seen over so many steps."""

    part: int
    whole: int
    steps: int

    @property
    def rate(self) -> float:
        return self.part / self.whole if self.whole > 0 else 0.0


def usual_rate(overall: Share, by_habit: Share, min_steps: int) -> float | None:
    """The lower of the key's rate over all, and at this time of day."""
    if overall.steps < min_steps:
        return None
    return min(overall.rate, by_habit.rate) if by_habit.steps >= min_steps else overall.rate


def cache_has_fallen(now: Share, usual: float, min_steps: int) -> bool:
    return now.steps >= min_steps and usual >= _CACHE_WORTH_WATCHING and now.rate < _CACHE_FALL * usual


def tool_has_fallen(now: Share, runs: int, usual: float, min_steps: int) -> bool:
    """One long run may well have no use for a tool, so it takes several."""
    enough = now.steps >= min_steps and runs >= _MIN_RUNS_FOR_TOOLS and usual * now.whole >= _MIN_EXPECTED_CALLS
    return enough and now.rate <= _TOOL_FALL * usual
