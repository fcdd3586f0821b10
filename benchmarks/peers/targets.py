"""How each gateway is configured and started, all in front of one upstream."""

import asyncio
import contextlib
import signal
import sys
import tempfile
import time
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass, field
from pathlib import Path
from random import Random

import aiohttp
import yaml

from benchmarks.peers import install
from benchmarks.peers.load import BenchmarkError, Endpoint, send_all
from benchmarks.peers.processes import Server
from benchmarks.peers.workloads import MODEL, Json, chat
from tests.support.waiting import free_port

_KEY = "sk-benchmark-3f9c1e7a5b2d4680aa11"
_AUTHORIZATION = {"authorization": f"Bearer {_KEY}"}
_LITELLM_LOCAL = ["MODEL_COST_MAP", "ANTHROPIC_BETA_HEADERS", "AUTOROUTER_PRESETS", "BLOG_POSTS", "POLICY_TEMPLATES"]


@dataclass
class Target:
    name: str
    server: Server
    headers: dict[str, str] = field(default_factory=dict)
    redis: Server | None = None
    exports_spans: bool = False

    @property
    def endpoint(self) -> Endpoint:
        return Endpoint(self.name, self.server.url, {**_AUTHORIZATION, **self.headers})

    async def restart(self) -> float:
        """Returns the seconds from starting the process to its first right reply."""
        self.server.stop()
        first = chat(Random())
        started = time.perf_counter()
        await self.server.start()
        await send_all(self.endpoint, [first])
        return time.perf_counter() - started


class Rig:
    """The upstream, and the targets that have been put in front of it."""

    def __init__(self, folder: Path, cleanup: contextlib.ExitStack) -> None:
        self._folder, self._cleanup = folder, cleanup
        self.upstream = self._server("upstream", lambda port: [sys.executable, "-m", "benchmarks.peers.upstream", port])
        self.direct = Target("direct", self.upstream)

    async def add(self, name: str) -> Target:
        target = TARGETS[name](self, name)
        if target.redis:
            await target.redis.start()
        return target

    async def tell_upstream(self, command: str) -> Json:
        async with aiohttp.request("POST", f"{self.upstream.url}/{command}") as response:
            return dict(await response.json())

    async def await_traces(self, count: int) -> None:
        deadline = time.monotonic() + 30
        while (exported := (await self.tell_upstream("exported"))["traces"]) < count:
            if time.monotonic() > deadline:
                raise BenchmarkError(f"{count - exported} requests were never exported as traces")
            await asyncio.sleep(0.05)

    def _server(self, name: str, command: Callable[[int], list[object]], **env: str) -> Server:
        port = free_port()
        server = Server(command(port), port, self._folder / f"{name}.log", env)
        self._cleanup.callback(server.stop)
        return server

    def _config(self, name: str, settings: Json) -> Path:
        path = self._folder / f"{name}.yaml"
        path.write_text(yaml.safe_dump(settings))
        return path

    def tidegate(self, name: str, settings: Json | None = None, **env: str) -> Target:
        providers = {"openai": {"api": "openai", "base_url": f"{self.upstream.url}/v1"}}
        config = self._config(name, {"providers": providers, "data_dir": str(self._folder / name), **(settings or {})})
        command = [sys.executable, "-m", "gateway", "serve", "--config", config, "--port"]
        return Target(name, self._server(name, lambda port: [*command, port], **env))

    def tidegate_redis(self, name: str) -> Target:
        options = ["--bind", "127.0.0.1", "--save", "", "--dir", self._folder]
        redis = self._server("redis", lambda port: ["redis-server", "--port", port, *options])
        settings = {
            "state": f"redis://127.0.0.1:{redis.port}/0",
            "state_secret": "a-secret-for-the-benchmark-alone-0123456789",
            "providers": {"openai": {"api": "openai", "base_url": f"{self.upstream.url}/v1", "api_key": "sk-upstream"}},
            "keys": {"benchmark": {"secret": _KEY}},
            "policies": {"default": {"budgets": {"run": {"max_usd": 100}, "key": {"max_usd_per_day": 10_000}}}},
        }
        tracing = {"OTEL_EXPORTER_OTLP_ENDPOINT": self.upstream.url, "OTEL_BSP_SCHEDULE_DELAY": "200"}
        return Target(name, self.tidegate(name, settings, **tracing).server, redis=redis, exports_spans=True)

    def litellm(self, name: str) -> Target:
        model = {"model": f"openai/{MODEL}", "api_base": f"{self.upstream.url}/v1", "api_key": "sk-upstream"}
        models = [{"model_name": MODEL, "litellm_params": model}]
        config = self._config(name, {"model_list": models, "general_settings": {"master_key": _KEY}})
        command = [install.LITELLM, "--config", config, "--host", "127.0.0.1", "--num_workers", 1, "--port"]
        offline = {f"LITELLM_LOCAL_{each}": "True" for each in _LITELLM_LOCAL}
        offline |= {"LITELLM_TELEMETRY_DISABLED": "true", "HF_HUB_OFFLINE": "1"}
        return Target(name, self._server(name, lambda port: [*command, port], **offline))

    def portkey(self, name: str) -> Target:
        server = self._server(name, lambda port: ["node", install.PORTKEY, "--headless", f"--port={port}"])
        headers = {"x-portkey-provider": "openai", "x-portkey-custom-host": f"{self.upstream.url}/v1"}
        return Target(name, server, headers)


TARGETS: dict[str, Callable[[Rig, str], Target]] = {
    "tidegate": Rig.tidegate,
    "tidegate-redis": Rig.tidegate_redis,
    "litellm": Rig.litellm,
    "portkey": Rig.portkey,
}


@contextlib.asynccontextmanager
async def open_rig() -> AsyncIterator[Rig]:
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # the servers have sessions of their own, and would stay
    with tempfile.TemporaryDirectory(prefix="tidegate-bench-") as folder, contextlib.ExitStack() as cleanup:
        rig = Rig(Path(folder), cleanup)
        await rig.upstream.start()
        yield rig
