"""A key's past, written straight to the state store."""

import time

from budgets.spikes import HOUR
from gateway.demo.provider import Reply, Usage
from gateway.journal.totals import ANSWERS, CACHED, COST, INPUT, Tally, Totals
from gateway.state.backend import open_state

CENT = 10_000_000
HEALTHY = {COST: 5 * CENT, ANSWERS: 40, INPUT: 40_000, CACHED: 36_000, ("tool", "check"): 20}
DOLLAR_STEP = Reply("Done.", usage=Usage(1_000_000, 0))


async def remember(url, past):
    state = open_state(url)
    await state.start()
    totals = Totals(state.store)
    for age, amounts in past:
        tally = Tally()
        tally.update(amounts)
        totals.add("bot", tally, time.time() - age)
        await totals.write(time.time() - age)
    await state.close()


def healthy_days():
    return [(hours * HOUR, HEALTHY) for hours in (50, 40, 30, 10, 5)]
