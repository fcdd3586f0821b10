"""One measurement: a batch through a target."""

import asyncio
import contextlib
import signal
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from benchmarks.peers.load import send_all
from benchmarks.peers.targets import Rig, Target
from benchmarks.peers.workloads import Batch, Turn

SETTLE_SECONDS = 2.6
"""Tidegate's last work for a request is a batch after 0.5 s, the journal 1 s later, and a checkpoint 1 s after that."""


class Sample(NamedTuple):
    cpu_ms: float
    """A request, in the gateway."""
    redis_cpu_ms: float
    latencies_ms: list[float]


async def measure(rig: Rig, target: Target, batch: Batch, profile: Path | None = None) -> Sample:
    if batch.lead_in:
        await _send_and_settle(rig, target, batch.lead_in, 1)
    with _profiling(target, profile):
        before = _cpu_seconds(target)
        latencies = await _send_and_settle(rig, target, batch.turns, batch.connections)
        after = _cpu_seconds(target)
    own, redis = ((end - start) * 1000 / len(batch.turns) for start, end in zip(before, after, strict=True))
    return Sample(own, redis, [seconds * 1000 for seconds in latencies])


def _cpu_seconds(target: Target) -> tuple[float, float]:
    return target.server.cpu_seconds(), target.redis.cpu_seconds() if target.redis else 0


async def _send_and_settle(rig: Rig, target: Target, turns: list[Turn], connections: int) -> list[float]:
    """Work that a gateway puts off until after its reply is still that request's cost, so this waits for it."""
    exported = (await rig.tell_upstream("exported"))["traces"]
    latencies = await send_all(target.endpoint, turns, connections)
    if target.exports_spans:
        await rig.await_traces(exported + len(turns))
    await asyncio.sleep(SETTLE_SECONDS)
    return latencies


@contextlib.contextmanager
def _profiling(target: Target, output: Path | None) -> Iterator[None]:
    if output is None:
        yield
        return
    options = ["--format", "raw", "--rate", "500", "--nonblocking", "--pid", str(target.server.pid)]
    with subprocess.Popen(["py-spy", "record", "--output", output, *options], stdout=subprocess.PIPE) as spy:
        assert spy.stdout
        spy.stdout.readline()  # it has attached
        try:
            yield
        finally:
            spy.send_signal(signal.SIGINT)
            spy.communicate()
