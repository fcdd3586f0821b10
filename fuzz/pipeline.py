"""No damaged request or reply makes any stage fail. The gateway runs in this process, and opens no socket."""

import asyncio
import contextlib
import logging
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import httpx
from atheris import FuzzedDataProvider

from fuzz import samples
from fuzz.connection import response_with
from gateway.config.loader import load_config
from gateway.server.app import create_app
from gateway.upstream.response import Response

MAX_SIZE = 48

_POLICIES = ("default", "guarded", "translated")


class _Provider(logging.Handler):
    """It answers in place of the transport, and collects the errors that the gateway logs."""

    def __init__(self) -> None:
        super().__init__(logging.ERROR)
        self.errors: list[BaseException] = []
        self.dice: FuzzedDataProvider | None = None

    def emit(self, record: logging.LogRecord) -> None:
        self.errors.append(record.exc_info[1] if record.exc_info else AssertionError(record.getMessage()))

    async def send(self, exchange: Any, *_: object) -> Response:
        attempt = exchange.attempts[-1]
        dialect, stream = attempt.dialect.name, attempt.request.stream
        reply = samples.reply(dialect, stream)
        wire = samples.to_wire(dialect, stream, samples.damaged(reply, self.dice) if self.dice else reply)
        return await response_with(wire)


_loop, _stack, _provider = asyncio.new_event_loop(), contextlib.AsyncExitStack(), _Provider()
_config = load_config(Path(__file__).parent / "seeds" / "tidegate.yaml")
_app = create_app(_config.model_copy(update={"data_dir": Path(_stack.enter_context(TemporaryDirectory(dir=".fuzz")))}))
_app.services.upstream.send = _provider.send
logging.getLogger().addHandler(_provider)
_loop.run_until_complete(_stack.enter_async_context(_app.services.running()))
_client = httpx.AsyncClient(transport=httpx.ASGITransport(_app), base_url="http://127.0.0.1")


def check(data: bytes) -> None:
    dice = FuzzedDataProvider(data)
    dialect, stream = dice.PickValueInList(list(samples.DIALECTS)), dice.ConsumeBool()
    headers = {"x-tidegate-key": f"secret-of-the-key-{dice.PickValueInList(list(_POLICIES))}"}
    body = samples.request(dialect, stream)
    _provider.dice = dice if dice.ConsumeBool() else None
    content = samples.to_bytes(body if _provider.dice else samples.damaged(body, dice))
    path = samples.path_of(dialect, stream) + "?alt=sse"
    response = _loop.run_until_complete(_client.post(path, content=content, headers=headers))
    assert response.status_code != 401
    if _provider.errors:
        raise _provider.errors.pop()
