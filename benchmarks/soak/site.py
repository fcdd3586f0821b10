"""What the soak runs on: three gateways, Redis, a trace collector and the scripted provider."""

import asyncio
import contextlib
import socket
from collections import Counter
from collections.abc import AsyncIterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from aiohttp import web

from gateway.demo.provider import Provider
from tests.support.gateways import ProcessGateway, providers_at
from tests.support.redis import RedisServer

PROVIDER_KEY = "provider-key-of-the-soak-0123456789"
INPUT_NANO, OUTPUT_NANO = 1000, 4000  # a token
RUN_CAP_USD, KEY_CAP_USD = 0.02, 0.1
MAX_REQUESTS = 64
HOLD_SECONDS = 30
BUDGETS = {
    "closed": {"key": {"max_usd_per_month": 1_000_000}},
    "open": {},
    "run-capped": {"run": {"max_usd": RUN_CAP_USD}},
    "key-capped": {"key": {"max_usd_per_month": KEY_CAP_USD}},
}


def secret_of(key: str) -> str:
    return f"secret-of-the-soak-key-{key}"


class Collector:
    """Takes spans and drops them. While `answering` is clear it takes them and says nothing."""

    def __init__(self) -> None:
        self.exports: Counter[str] = Counter()
        """By gateway, so that one which still exports does not cover for another."""
        self.answering = asyncio.Event()
        self.answering.set()

    async def handle(self, request: web.BaseRequest) -> web.Response:
        await request.content.read()
        await self.answering.wait()
        self.exports[request.path.split("/")[1]] += 1
        return web.Response()


@dataclass
class Site:
    provider: Provider
    redis: RedisServer
    collector: Collector
    gateways: dict[str, ProcessGateway]
    """`steady` and `restarted` share Redis. `embedded` is on SQLite, and its OTLP endpoint is dead throughout."""


@contextlib.asynccontextmanager
async def running_site(folder: Path) -> AsyncIterator[Site]:
    with contextlib.ExitStack() as stack:
        provider = stack.enter_context(Provider(record=False))
        redis = stack.enter_context(RedisServer("appendonly yes"))
        collector = Collector()
        live, dead = stack.enter_context(socket.socket()), stack.enter_context(socket.socket())
        for each in (live, dead):
            each.bind(("127.0.0.1", 0))
        await asyncio.get_running_loop().create_server(web.Server(collector.handle, access_log=None), sock=live)
        gateways = {}
        for name, state, workers, endpoint in (
            ("steady", redis.url, 1, live),
            ("restarted", redis.url, 2, live),
            ("embedded", None, 1, dead),
        ):
            (folder / name).mkdir(parents=True)
            env = {"OTEL_EXPORTER_OTLP_ENDPOINT": f"http://127.0.0.1:{endpoint.getsockname()[1]}/{name}"}
            config = _config(provider.url, state)
            gateways[name] = ProcessGateway(folder / name, provider.url, config, env=env, workers=workers)
            await asyncio.to_thread(gateways[name].start)
            stack.callback(gateways[name].kill)
        yield Site(provider, redis, collector, gateways)


def _config(provider_url: str, state: str | None) -> dict[str, Any]:
    timeouts = {"first_byte_seconds": 4, "silence_seconds": 4}
    return {
        "state": state,
        "state_secret": "shared by the gateways of the soak",
        "hold_seconds": HOLD_SECONDS,
        "limits": {"max_requests": MAX_REQUESTS, "keep_alive_seconds": 1, "client_timeout_seconds": 10},
        "providers": providers_at(provider_url, api_key=PROVIDER_KEY, timeouts=timeouts),
        "prices": {"*": {"input": INPUT_NANO / 1000, "output": OUTPUT_NANO / 1000}},
        "keys": {name: {"secret": secret_of(name), "policy": name} for name in BUDGETS},
        "policies": {name: {"budgets": budgets} for name, budgets in BUDGETS.items()},
    }
