"""The faults that take turns. Each leaves the site as it found it."""

import asyncio
import itertools
import signal
from collections.abc import Callable
from functools import partial
from time import monotonic

import psutil

from benchmarks.soak.site import MAX_REQUESTS, Site, secret_of
from benchmarks.soak.traffic import Traffic
from benchmarks.soak.verdicts import Verdicts
from tests.support.gateways import ProcessGateway

_FAULT_SECONDS, _REST_SECONDS = 6, 7
_STREAM_SECONDS = 2
_PATIENCE_SECONDS = 30


class Faults:
    def __init__(self, site: Site, traffic: Traffic, verdicts: Verdicts) -> None:
        self._site, self._traffic, self._verdicts = site, traffic, verdicts
        self._reloads = itertools.count(1)

    async def take_turns(self, seconds: float) -> None:
        end = monotonic() + seconds - _FAULT_SECONDS - _REST_SECONDS
        faults = [self.redis_killed, self.reload, self.worker_killed, self.disk_full]
        faults += [self.redis_frozen, self.overload, self.sigterm, self.collector_stalled]
        for fault in itertools.cycle(faults):
            await asyncio.sleep(_REST_SECONDS)
            if monotonic() > end:
                return
            with self._verdicts.during(fault.__name__):
                await fault()
            if ended := [name for name, each in self._site.gateways.items() if each.process.poll() is not None]:
                raise RuntimeError(f"{ended} ended, during or before {fault.__name__}")

    async def redis_killed(self) -> None:
        self._site.redis.kill()
        await asyncio.sleep(_FAULT_SECONDS)
        await asyncio.to_thread(self._site.redis.start)

    async def redis_frozen(self) -> None:
        self._site.redis.freeze()
        await asyncio.sleep(_FAULT_SECONDS)
        self._site.redis.thaw()

    async def disk_full(self) -> None:
        """Every write to a file fails, the log's too."""
        process = psutil.Process(self._site.gateways["embedded"].process.pid)
        usual = process.rlimit(psutil.RLIMIT_FSIZE)
        process.rlimit(psutil.RLIMIT_FSIZE, (0, usual[1]))
        await asyncio.sleep(_FAULT_SECONDS)
        process.rlimit(psutil.RLIMIT_FSIZE, usual)

    async def collector_stalled(self) -> None:
        self._site.collector.answering.clear()
        await asyncio.sleep(2 * _FAULT_SECONDS)
        self._site.collector.answering.set()
        await asyncio.sleep(1)  # for the exports that were waiting
        exports = self._site.collector.exports
        before = exports["steady"]  # the other gateway's workers are new every few faults
        await self._expect("spans were exported after a stall", lambda: exports["steady"] > before)

    async def overload(self) -> None:
        streams = (self._traffic.long_stream("steady", _STREAM_SECONDS) for _ in range(2 * MAX_REQUESTS))
        waits = [call.ended - call.started for call in await asyncio.gather(*streams) if call.status == 503]
        if len(waits) < MAX_REQUESTS or max(waits) > _STREAM_SECONDS:
            self._verdicts.problems.append(f"overload gave {len(waits)} 503s, in up to {max(waits, default=0):.1f} s")

    async def reload(self) -> None:
        streams = await self._open_streams(*self._site.gateways)
        usd = 1_000_000 + next(self._reloads)
        for gateway in self._site.gateways.values():
            policies = gateway.settings["policies"] | {"closed": {"budgets": {"key": {"max_usd_per_month": usd}}}}
            gateway.write_config(gateway.settings | {"policies": policies})
            gateway.signal(signal.SIGHUP)
        await streams
        for name, gateway in self._site.gateways.items():
            await self._expect(f"{name} took its new config", partial(_has_limit, gateway, usd))

    async def worker_killed(self) -> None:
        streams = await self._open_streams("restarted")
        children = psutil.Process(self._site.gateways["restarted"].process.pid).children()
        max(children, key=lambda child: len(child.net_connections())).kill()
        await streams

    async def sigterm(self) -> None:
        streams, gateway = await self._open_streams("restarted"), self._site.gateways["restarted"]
        await asyncio.to_thread(gateway.restart)
        await streams

    async def _open_streams(self, *gateways: str) -> asyncio.Future:
        streams = asyncio.gather(
            *(self._traffic.long_stream(name, _STREAM_SECONDS) for name in gateways for _ in range(6))
        )
        await asyncio.sleep(1)
        return streams

    async def _expect(self, claim: str, holds: Callable[[], bool]) -> None:
        deadline = monotonic() + _PATIENCE_SECONDS
        while not await asyncio.to_thread(holds):
            if monotonic() > deadline:
                return self._verdicts.problems.append(f"it is not true that {claim}")
            await asyncio.sleep(0.1)
        return None


def _has_limit(gateway: ProcessGateway, usd: int) -> bool:
    budget = gateway.get("/v1/budget", headers={"authorization": f"Bearer {secret_of('closed')}"}).json()
    return budget["key"]["month"]["limit_usd"] == usd
