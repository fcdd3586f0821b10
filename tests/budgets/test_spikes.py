import random

import pytest

from budgets import spikes
from budgets.spikes import DAY, HOUR, Share, Spending

CENT = 10_000_000
MIDNIGHT = 20_000 * DAY


def alarms(spend_at, days=10):
    """The slots in which a key that spends so is said to spike."""
    history, found = Spending(), []
    for start in range(MIDNIGHT, MIDNIGHT + days * DAY, 300):
        spent, baseline = spend_at(start - MIDNIGHT), history.baseline(start)
        if baseline and spikes.is_spike(spent, baseline, 5, 50 * CENT):
            found.append(start - MIDNIGHT)
        history = history.with_slots({start: spent})
    return found


def office_hours(at):
    return round(random.Random(at).lognormvariate(0, 0.6) * 20 * CENT) if 8 <= at % DAY / HOUR < 18 else 0


def test_uneven_daily_work_is_no_spike():
    assert alarms(office_hours) == []


def test_a_burst_is_a_spike_in_its_first_slot():
    burst = 5 * DAY + 11 * HOUR
    assert alarms(lambda at: office_hours(at) + (at == burst) * 1000 * CENT) == [burst]


def test_a_nightly_job_is_news_only_on_its_first_night_even_if_it_wanders():
    starts = {day * DAY + 2 * HOUR + day % 3 * 1800 for day in range(1, 10)}
    assert alarms(lambda at: office_hours(at) + (at in starts) * 3000 * CENT) == [min(starts)]


def test_a_weekly_job_is_known_the_next_week():
    starts = {DAY + 3 * HOUR, 8 * DAY + 3 * HOUR}
    assert alarms(lambda at: office_hours(at) + (at in starts) * 3000 * CENT) == [min(starts)]


@pytest.mark.parametrize("odd, cents", [(4 * DAY + 2 * HOUR, 30_000), (4 * DAY + 12 * HOUR, 3000)])
def test_a_nightly_job_excuses_neither_ten_times_as_much_nor_another_hour(odd, cents):
    def spend_at(at):
        return cents * CENT if at == odd else office_hours(at) + (at % DAY == 2 * HOUR) * 3000 * CENT

    assert alarms(spend_at, days=5) == [odd]


def test_pennies_are_no_spike():
    assert alarms(lambda at: 40 * CENT if at == DAY else 1000, days=2) == []


def test_a_run_is_costly_unless_such_runs_are_a_habit():
    assert spikes.is_costly_run(110, usual=10, dearest_by_habit=0, factor=10)
    assert not spikes.is_costly_run(90, usual=10, dearest_by_habit=0, factor=10)
    assert not spikes.is_costly_run(110, usual=10, dearest_by_habit=100, factor=10)


def test_the_usual_rate_needs_history_and_follows_the_time_of_day():
    assert spikes.usual_rate(Share(9, 10, 10), Share(0, 0, 0), 20) is None
    assert spikes.usual_rate(Share(90, 100, 100), Share(0, 5, 5), 20) == 0.9
    assert spikes.usual_rate(Share(90, 100, 100), Share(5, 50, 50), 20) == 0.1


def test_a_fall_needs_enough_evidence():
    assert spikes.cache_has_fallen(Share(10, 100, 20), 0.9, 20)
    assert not spikes.cache_has_fallen(Share(10, 100, 19), 0.9, 20)
    assert not spikes.cache_has_fallen(Share(0, 100, 20), 0.1, 20)
    assert spikes.tool_has_fallen(Share(1, 40, 40), 20, 0.5, 20)
    assert not spikes.tool_has_fallen(Share(0, 40, 40), 1, 0.5, 20)
    assert not spikes.tool_has_fallen(Share(0, 40, 40), 20, 0.05, 20)
