"""Runs Tidegate beside LiteLLM and Portkey on loopback, and prints what each costs."""

import argparse
import asyncio
import json
import os
import platform
import sys
from collections import defaultdict
from math import ceil
from pathlib import Path
from random import Random

import uvloop

from benchmarks.peers import install, report
from benchmarks.peers.load import BenchmarkError
from benchmarks.peers.measure import Sample, measure
from benchmarks.peers.processes import clean_up_on_sigterm, is_isolated, isolate
from benchmarks.peers.targets import TARGETS, Rig, Target, open_rig
from benchmarks.peers.workloads import WORKLOADS
from gateway.compiled import is_compiled

_FEW = 3
"""Starts, and rounds of the latency workloads. CPU gets more: a round gives one figure of it, but many latencies."""


def parse_options() -> argparse.Namespace:
    legend = "; ".join(f"{name}: {workload.description}" for name, workload in WORKLOADS.items())
    parser = argparse.ArgumentParser(prog="python -m benchmarks.peers", description=__doc__)
    parser.add_argument("--targets", nargs="+", choices=TARGETS, default=list(TARGETS))
    parser.add_argument("--workloads", nargs="+", choices=WORKLOADS, default=list(WORKLOADS), help=legend)
    parser.add_argument(
        "--rounds", type=int, default=8, help=f"measured rounds; starts and latencies get {_FEW} at most"
    )
    parser.add_argument("--size", type=float, default=1, help="multiplies the number of requests in a round")
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write the figures here")
    parser.add_argument("--profile", type=Path, metavar="DIR", help="write py-spy's folded stacks of Tidegate here")
    options = parser.parse_args()
    if options.rounds < 1 or options.size < 0.05:
        parser.error("--rounds must be at least 1, and --size at least 0.05")
    return options


async def run(options: argparse.Namespace) -> report.Figures:
    results: dict[str, report.Results] = defaultdict(report.Results)
    async with open_rig() as rig:
        targets = [await rig.add(name) for name in options.targets]
        for target in targets * min(options.rounds, _FEW):
            note(f"starting {target.name}")
            results[target.name].start_seconds.append(await target.restart())
            await asyncio.sleep(1)
            results[target.name].idle_mib.append(target.server.memory_mib())
        # Round 0 warms up: Node's compiler needs it, and every target gets it.
        for round_number in range(options.rounds + 1):
            laps, shift = divmod(round_number - 1, len(targets))
            order = [*targets[shift:], *targets[:shift]][:: -1 if laps % 2 else 1]  # or each would follow the same one
            for name in options.workloads:
                if name in report.CPU or round_number <= _FEW:
                    samples = await play(rig, order, name, round_number, options)
                    for target_name, sample in samples.items():
                        note(f"round {round_number}, {name}, {target_name}: {report.number(sample.cpu_ms)} ms of CPU")
                        if round_number:
                            results[target_name].samples[name].append(sample)
    return {name: report.figures_of(results[name], results["direct"]) for name in options.targets}


async def play(
    rig: Rig, targets: list[Target], name: str, round_number: int, options: argparse.Namespace
) -> dict[str, Sample]:
    workload = WORKLOADS[name]
    batch = workload.batch(Random(f"{name} {round_number}"), ceil(workload.size * options.size))
    profiled = [each.name for each in targets if options.profile and round_number and each.name.startswith("tidegate")]
    profiles = {each: options.profile / f"{each}-{name}-{round_number}.txt" for each in profiled}
    # One target's deferred work costs the next no CPU, but could delay its replies.
    groups = [targets] if name in report.CPU else [[each] for each in (rig.direct, *targets)]
    samples = {}
    for group in groups:
        samples |= dict(zip((each.name for each in group), await measure(rig, group, batch, profiles), strict=True))
    return samples


def note(text: str) -> None:
    print(text, file=sys.stderr)


def main() -> None:
    options = parse_options()
    missing = {name: program for name in options.targets if (program := install.missing_program(name))}
    options.targets = [name for name in dict.fromkeys(options.targets) if name not in missing]
    left_out = "".join(f"\n{name} is left out: it needs {program}." for name, program in missing.items())
    if not options.targets:
        raise BenchmarkError(f"nothing to run.{left_out}")
    peers = [name for name in options.targets if name in install.VERSIONS]
    for peer in peers:
        install.install(peer)
    isolate()
    clean_up_on_sigterm()
    if options.profile:
        options.profile.mkdir(parents=True, exist_ok=True)
    load = os.getloadavg()[0]
    figures = uvloop.run(run(options))
    setting = [
        f"{os.cpu_count()} {platform.machine()} cores",
        f"load {load:.1f} at the start",
        f"Python {platform.python_version()}",
        f"Tidegate {'with' if is_compiled() else 'without'} its compiled modules",
        *(f"{peer} {install.VERSIONS[peer]}" for peer in peers),
        f"rounds: {options.rounds} of CPU and {min(options.rounds, _FEW)} of the rest",
        "loopback only" if is_isolated() else "the host's network",
    ]
    print(f"\n{', '.join(setting)}. Every reply was right.{left_out}\n\n{report.render(figures)}")
    if options.json:
        options.json.write_text(json.dumps(figures, indent=2, sort_keys=True) + "\n")


if __name__ == "__main__":
    try:
        main()
    except BenchmarkError as error:
        sys.exit(f"The benchmark failed: {error}")
