import asyncio

import pytest
import uvloop

from budgets.patience import Patience, patient_timeout
from tests.support.backlog import backlog


@pytest.fixture(params=[asyncio.new_event_loop, uvloop.new_event_loop], ids=["asyncio", "uvloop"])
def run(request):
    with asyncio.Runner(loop_factory=request.param) as runner:
        yield runner.run


@pytest.mark.parametrize("seconds", [0.01, 0.12])
def test_patience_runs_out_and_never_early(run, seconds):
    async def waited():
        clock = asyncio.get_running_loop().time
        start = clock()
        with pytest.raises(TimeoutError):
            async with patient_timeout(seconds):
                await asyncio.sleep(30)
        return clock() >= start + seconds

    assert run(waited())


def test_a_backlog_puts_it_off_but_not_for_ever(run):
    async def turns():
        over, count = asyncio.Event(), 0
        with backlog(asyncio.get_running_loop(), 0.005):
            Patience(0.001, over.set)
            while not over.is_set() and count < 1000:
                await asyncio.sleep(0)
                count += 1
        return count

    assert 40 < run(turns()) < 200
