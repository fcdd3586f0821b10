import asyncio
import signal

import httpx2
import uvicorn

from gateway.server import workers
from tests.support.waiting import eventually


async def test_a_signal_ends_the_main_loop_between_ticks(monkeypatch):
    monkeypatch.setattr(workers, "TICK_SECONDS", 3600)
    config = uvicorn.Config(lambda: None, log_config=None)
    server = workers.Server(config)
    running = asyncio.create_task(server.main_loop())
    await asyncio.sleep(0)
    assert not running.done()

    server.handle_exit(signal.SIGTERM, None)

    await asyncio.wait_for(running, 30)


def test_the_date_header_moves_on(gateway_process):
    url = gateway_process().url + "/healthz"
    first = httpx2.get(url).headers["date"]

    eventually(lambda: httpx2.get(url).headers["date"] != first)
