"""Each key's recent totals, beside its history."""

from collections import defaultdict
from collections.abc import AsyncIterator
from dataclasses import dataclass, field
from typing import NamedTuple

from budgets.spikes import DAY, HOUR, Spending, habit_hours
from gateway.journal.journal import BASELINE_DAYS
from gateway.journal.totals import MINUTE, OTHER_KEYS, SLOT, Tally, Totals


@dataclass
class History:
    overall: Tally = field(default_factory=Tally)
    by_habit: Tally = field(default_factory=Tally)
    """At this time of day, yesterday and a week ago."""
    spending: Spending = field(default_factory=Spending)


class Window(NamedTuple):
    minutes: int
    now: Tally
    before: Tally


class Recent(NamedTuple):
    key: str
    windows: tuple[Window, Window]
    """The last five minutes; then one to two hours, for a key with little traffic."""
    by_habit: Tally
    spending: Spending
    """Before the first window."""


class Baselines:
    def __init__(self, totals: Totals) -> None:
        self._totals = totals
        self._histories: dict[str, History] = {}
        self._until = 0

    async def history(self, key: str, now: float) -> History:
        """Up to the start of the last hour, which no worker still adds to; so it is read once an hour."""
        if (until := _last_hour(now)) != self._until:
            histories, habits = defaultdict[str, History](History), habit_hours(now)
            for hour in range(until - BASELINE_DAYS * DAY, until, HOUR):
                for name, tally in (await self._totals.summed(HOUR, hour, hour)).items():
                    history = histories[name]
                    history.spending = history.spending.with_slots(_take_slots(tally))
                    history.overall.add(tally)
                    if hour in habits:
                        history.by_habit.add(tally)
            self._histories, self._until = histories, until
        return self._histories.get(key) or History()

    async def recent(self, now: float) -> AsyncIterator[Recent]:
        """For each key with traffic in the last five minutes."""
        since = now // MINUTE * MINUTE + MINUTE - SLOT
        minutes = await self._totals.summed(MINUTE, since, now)
        hours = await self._totals.summed(HOUR, _last_hour(now), now)
        for key in minutes.keys() - {OTHER_KEYS}:
            history, slots = await self.history(key, now), _take_slots(hours[key])
            before = Tally()
            before.add(history.overall)
            before.add(hours[key])
            before.update({name: max(0, before[name] - amount) for name, amount in minutes[key].items()})
            long = Window(round((now - _last_hour(now)) / MINUTE), hours[key], history.overall)
            earlier = {start: spent for start, spent in slots.items() if start + SLOT <= since}
            windows = Window(SLOT // MINUTE, minutes[key], before), long
            yield Recent(key, windows, history.by_habit, history.spending.with_slots(earlier))


def _last_hour(now: float) -> int:
    return int(now // HOUR - 1) * HOUR


def _take_slots(tally: Tally) -> dict[int, int]:
    return {start: tally.pop(("slot", start)) for (start,), _ in list(tally.of_kind("slot"))}
