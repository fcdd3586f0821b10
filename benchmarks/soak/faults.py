"""The faults that take turns. Each leaves the site as it found it."""

import asyncio
import itertools
import signal
from time import monotonic

import psutil

from benchmarks.soak.site import MAX_REQUESTS, Site
from benchmarks.soak.traffic import Traffic
from benchmarks.soak.verdicts import Verdicts

_FAULT_SECONDS, _REST_SECONDS = 6, 7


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

    async def overload(self) -> None:
        await asyncio.gather(*(self._traffic.long_stream("steady", 2) for _ in range(2 * MAX_REQUESTS)))

    async def reload(self) -> None:
        streams = await self._open_streams(*self._site.gateways)
        policy = {"budgets": {"run": {"max_iterations": 100 + next(self._reloads)}}}
        for gateway in self._site.gateways.values():
            gateway.write_config(gateway.settings, policy=policy)
            gateway.signal(signal.SIGHUP)
        await streams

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
        streams = asyncio.gather(*(self._traffic.long_stream(name, 2) for name in gateways for _ in range(6)))
        await asyncio.sleep(1)
        return streams
