"""One call: what the provider is to do, how the client behaves, and what each side saw."""

import asyncio
import json
import random
from collections.abc import AsyncIterator, Mapping
from dataclasses import dataclass, field
from time import monotonic

import aiohttp

from benchmarks.soak.site import INPUT_NANO, OUTPUT_NANO, secret_of
from gateway.demo.provider import Answer, Received
from tests.support.dialects import DIALECTS

CALL_HEADER = "x-soak-call"
_WORDS = "the tide turns at noon and small boats wait outside harbour walls прилив 潮 🌊 until water rises".split(" ")  # noqa: SIM905


def prose(dice: random.Random, words: int) -> str:
    return " ".join(dice.choices(_WORDS, k=words)) + ". "


@dataclass
class Run:
    """It has the attributes from which `tests.support.dialects` writes a request."""

    name: str
    key: str
    dialect: str
    stream: bool
    system: str | None = None
    tools: list = field(default_factory=list)
    history: list = field(default_factory=list)
    max_tokens: int = 1000
    schema: None = None

    @property
    def wire(self):
        return DIALECTS[self.dialect]

    @property
    def model(self) -> str:
        return self.wire.model

    def body(self) -> bytes:
        body = self.wire.body(self)
        if self.dialect == "chat" and self.stream:  # or else the gateway asks for the usage, and hides it
            body["stream_options"] = {"include_usage": True}
        return json.dumps(body).encode()


@dataclass
class Call:
    run: Run
    gateway: str
    answer: Answer
    mishap: str = ""
    """What the provider does wrong."""
    manner: str = ""
    """What the client does wrong: slow_upload, slow_read, vanish_in_upload or vanish_in_reply."""
    upstream: Received | None = None
    status: int | None = None
    headers: Mapping[str, str] = field(default_factory=dict)
    received: bytes = b""
    cut: bool = False
    """The connection failed, or ended before the response did."""
    started: float = 0
    ended: float = 0

    @property
    def bill(self) -> int:
        """The provider's, in nano-dollars."""
        usage = self.upstream and self.upstream.usage
        return usage.input_tokens * INPUT_NANO + usage.output_tokens * OUTPUT_NANO if usage else 0

    async def make(self, session: aiohttp.ClientSession, url: str, number: str) -> None:
        run = self.run
        headers = {"content-type": "application/json", "x-tidegate-run": run.name, CALL_HEADER: number}
        headers |= run.wire.auth(secret_of(run.key))
        data = self._trickle(run.body()) if self.manner.endswith("upload") else run.body()
        self.started = monotonic()
        try:
            async with session.post(url + run.wire.path(run.model, run.stream), data=data, headers=headers) as response:
                self.status, self.headers = response.status, response.headers
                async for chunk in response.content.iter_chunked(700 if self.manner == "slow_read" else 2**16):
                    self.received += chunk
                    if self.manner == "vanish_in_reply":
                        return response.close()
                    if self.manner == "slow_read":
                        await asyncio.sleep(0.1)
        except (aiohttp.ClientError, TimeoutError):
            self.cut = True
        finally:
            self.ended = monotonic()

    async def _trickle(self, body: bytes) -> AsyncIterator[bytes]:
        size = len(body) // 5 + 1
        for start in range(0, len(body), size):
            yield body[start : start + size]
            await asyncio.sleep(0.3)
            if self.manner == "vanish_in_upload":
                raise ConnectionAbortedError
