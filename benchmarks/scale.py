"""Checks that Tidegate's cost per unit stays flat at ten times the usual size, and weighs streams and names."""

import argparse
import asyncio
import sys
from collections.abc import Callable
from functools import partial
from random import Random
from typing import NamedTuple

import uvloop

from benchmarks.peers.load import BenchmarkError, send_all
from benchmarks.peers.measure import SETTLE_SECONDS, measure
from benchmarks.peers.processes import MIB, clean_up_on_sigterm, isolate
from benchmarks.peers.report import number, table
from benchmarks.peers.targets import Rig, Target, open_rig
from benchmarks.peers.workloads import Batch, Turn, agent_run, agent_turns, chat

STREAMS = 1000
STREAMS_GOAL_MIB = 300
FIRST_NAMES, NAMES = 20_000, 80_000
BYTES_A_NAME = 50
"""Less than one kept string takes."""
FLAT = 1.5
"""How much more a unit may cost at ten times the size. Noise explains that much; quadratic work would show as 10."""


class Case(NamedTuple):
    unit: str
    units_in: Callable[[Turn], float]
    batches: dict[str, Callable[[Random], Batch]]


class Cost(NamedTuple):
    units: float
    cpu_ms: float
    cpu_us_a_unit: float
    peak_mib: float
    kib_a_unit: float


def _kilobytes(turn: Turn) -> float:
    return len(turn.body()) / 1000


def _first_sight(random: Random, count: int, attached: int) -> Batch:
    return Batch([agent_run(random, 1, attached=attached)[0] for _ in range(count)])


def _streams(random: Random, count: int, chunks: int) -> Batch:
    return Batch([chat(random, chunks, stream=True) for _ in range(count)], connections=4)


def _runs(random: Random, count: int, steps: int) -> Batch:
    return Batch([turn for _ in range(count) for turn in agent_run(random, steps, result_size=300, attached=500)])


CASES = {
    "turn": Case(
        "KB",
        _kilobytes,
        {
            "200 KB turn": lambda random: agent_turns(random, 6),
            "2 MB turn": lambda random: agent_turns(random, 2, result_size=45_000, attached=500_000),
        },
    ),
    "unseen": Case(
        "KB",
        _kilobytes,
        {
            "200 KB, all new": lambda random: _first_sight(random, 30, 130_000),
            "2 MB, all new": lambda random: _first_sight(random, 5, 1_850_000),
        },
    ),
    "reply": Case(
        "chunk",
        lambda turn: len(turn.answer.tokens),
        {
            "200-chunk reply": lambda random: _streams(random, 80, 200),
            "2,000-chunk reply": lambda random: _streams(random, 8, 2000),
        },
    ),
    # Every step resends the history, so a longer run's unit is the message sent, not the step.
    "run": Case(
        "message",
        lambda turn: len(turn.request["messages"]),
        {
            "100-step run": lambda random: _runs(random, 3, 100),
            "1,000-step run": lambda random: _runs(random, 1, 1000),
        },
    ),
}


async def fresh(target: Target) -> float:
    """Restarts and warms the gateway, so that no case inherits another's heap. Returns its memory."""
    await target.restart()
    await send_all(target.endpoint, [*agent_run(Random(), 3), chat(Random(), stream=True)])
    return target.server.memory_mib()


async def per_unit(rig: Rig, target: Target, case: Case, label: str) -> Cost:
    batch = case.batches[label](Random(label))
    peak = idle = await fresh(target)
    measuring = asyncio.create_task(measure(rig, [target], batch, {}))
    while not measuring.done():
        peak = max(peak, target.server.memory_mib())
        await asyncio.wait([measuring], timeout=0.02)
    cpu_ms = measuring.result()[0].cpu_ms
    sizes = [case.units_in(turn) for turn in batch.turns]
    mean = sum(sizes) / len(sizes)
    return Cost(mean, cpu_ms, cpu_ms * 1000 / mean, peak - idle, (peak - idle) * 1024 / max(sizes))


def flatness(usual: Cost, large: Cost) -> str:
    grows = large.cpu_us_a_unit > FLAT * usual.cpu_us_a_unit or large.kib_a_unit > FLAT * usual.kib_a_unit
    return "MISSED" if grows else "met"


def _streamed_agent_turn(random: Random) -> Turn:
    request = agent_run(random, 1, attached=150_000)[0].request
    return Turn(request["messages"], 60, stream=True)


async def open_streams(rig: Rig, target: Target, make: Callable[[Random], Turn], goal_mib: int | None = None) -> str:
    idle = await fresh(target)
    random, begun = Random(0), asyncio.Semaphore(0)
    turns = [make(random) for _ in range(STREAMS)]

    async def weigh_when_all_are_open() -> float:
        for _ in turns:
            await begun.acquire()
        memory = target.server.memory_mib()
        await rig.tell_upstream("release")
        return memory

    await rig.tell_upstream("hold")
    _, memory = await asyncio.gather(
        send_all(target.endpoint, turns, STREAMS, begun.release), weigh_when_all_are_open()
    )
    return (
        f"{STREAMS:,} open streams with requests of {number(sum(map(_kilobytes, turns)) / STREAMS)} KB:"
        f" {number(memory)} MiB in all, {number((memory - idle) * 1024 / STREAMS)} KiB each."
        + (f" At most {goal_mib} MiB: {'met' if memory <= goal_mib else 'MISSED'}." if goal_mib else "")
    )


def _by_a_stranger(number: int) -> Turn:
    turn = Turn([{"role": "user", "content": "Hi"}], 5, model=f"made-up-{number}")
    turn.headers["x-tidegate-user"] = f"user-{number}"
    return turn


async def made_up_names(target: Target) -> str:
    await fresh(target)
    memory = []
    for numbers in (range(FIRST_NAMES), range(FIRST_NAMES, NAMES)):
        await send_all(target.endpoint, [_by_a_stranger(each) for each in numbers], 16)
        await asyncio.sleep(SETTLE_SECONDS)
        memory.append(target.server.memory_mib())
    each = (memory[1] - memory[0]) * MIB / (NAMES - FIRST_NAMES)
    return (
        f"Made-up models and users: {number(memory[0])} MiB after {FIRST_NAMES:,}, {number(memory[1])} after {NAMES:,}."
        f" Under {BYTES_A_NAME} bytes for each further one: {'met' if each < BYTES_A_NAME else 'MISSED'}."
    )


async def run(cases: list[str], target_name: str) -> None:
    figures = "Units a request", "CPU ms a request", "CPU µs a unit", "Peak MiB added", "KiB a unit"
    rows = [["", "Unit", *figures, "Flat"]]
    async with open_rig() as rig:
        target = await rig.add(target_name)
        if "streams" in cases:
            print(await open_streams(rig, target, partial(chat, length=60, stream=True), STREAMS_GOAL_MIB))
            print(await open_streams(rig, target, _streamed_agent_turn), end="\n\n", flush=True)
        if "names" in cases:
            print(await made_up_names(target), end="\n\n", flush=True)
        for case in (CASES[name] for name in cases if name in CASES):
            costs = [await per_unit(rig, target, case, label) for label in case.batches]
            for label, cost, verdict in zip(case.batches, costs, ("", flatness(*costs)), strict=True):
                rows.append([label, case.unit, *map(number, cost), verdict])
    if len(rows) > 1:
        print(table(rows))


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.scale", description=__doc__)
    parser.add_argument("--cases", nargs="+", choices=(cases := ["streams", "names", *CASES]), default=cases)
    parser.add_argument("--target", choices=["tidegate", "tidegate-redis"], default="tidegate")
    options = parser.parse_args()
    isolate()
    clean_up_on_sigterm()
    try:
        uvloop.run(run(options.cases, options.target))
    except BenchmarkError as error:
        sys.exit(f"The benchmark failed: {error}")


if __name__ == "__main__":
    main()
