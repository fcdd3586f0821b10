"""Runs a mixed load under faults, on loopback, and checks every reply, the ledger and memory. Needs Linux and Redis."""

import argparse
import asyncio
import shutil
import statistics
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

import aiohttp
import psutil

from benchmarks.peers.processes import clean_up_on_sigterm
from benchmarks.soak.audit import audit_growth, audit_logs, audit_money
from benchmarks.soak.faults import Faults
from benchmarks.soak.site import Site, running_site
from benchmarks.soak.traffic import Traffic
from benchmarks.soak.verdicts import Verdicts

_SHOWN_PROBLEMS = 40
_NEVER_RESTARTED = ("steady", "embedded")


async def sample(site: Site, seconds: float) -> dict[str, list[float]]:
    samples = defaultdict(list)
    for _ in range(int(seconds)):
        await asyncio.sleep(1)
        for name in _NEVER_RESTARTED:
            process = psutil.Process(site.gateways[name].process.pid)
            memory = process.memory_info()
            # Without the pages of files: the kernel may drop those at any time, which would hide growth.
            samples[f"{name}: anonymous MiB"].append((memory.rss - memory.shared) / 2**20)
            samples[f"{name}: open files"].append(process.num_fds())
    return samples


async def soak(folder: Path, seconds: float, rate: float, warm_up: int) -> list[str]:
    verdicts = Verdicts()
    connector, timeout = aiohttp.TCPConnector(limit=0), aiohttp.ClientTimeout(total=60)
    async with running_site(folder) as site, aiohttp.ClientSession(connector=connector, timeout=timeout) as session:
        traffic = Traffic(site, session, verdicts)
        await asyncio.gather(*(traffic.warm_up(name, warm_up) for name in _NEVER_RESTARTED))
        verdicts.outcomes.clear()
        faults = Faults(site, traffic, verdicts)
        samples, *_ = await asyncio.gather(
            sample(site, seconds), traffic.flow(seconds, rate), faults.take_turns(seconds)
        )
        print(f"faults: {dict(verdicts.faults)}")
        print(f"calls: {verdicts.outcomes.total()} {dict(verdicts.outcomes.most_common())}")
        if waits := verdicts.overload_seconds:
            print(f"503 overloaded came in {statistics.median(waits):.3f} s (median), {max(waits):.3f} s at most")
        print(f"span exports taken: {dict(site.collector.exports)}")
        await audit_money(site, session, verdicts)
        return [*audit_growth(samples), *audit_logs(site), *verdicts.problems]


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.soak", description=__doc__)
    parser.add_argument("--minutes", type=float, default=20, help="default: %(default)s")
    parser.add_argument("--rate", type=float, default=2.5, help="runs that start each second; default: %(default)s")
    parser.add_argument("--warm-up", type=int, default=20_000, help="calls to each gateway first; default: %(default)s")
    options = parser.parse_args()
    clean_up_on_sigterm()
    folder = Path(tempfile.mkdtemp(prefix="tidegate-soak-"))
    problems = asyncio.run(soak(folder, options.minutes * 60, options.rate, options.warm_up))
    if problems:
        print(*problems[:_SHOWN_PROBLEMS], f"FAILED with {len(problems)} problems. Logs are in {folder}", sep="\n")
        return 1
    shutil.rmtree(folder)
    print("passed")
    return 0


if __name__ == "__main__":
    sys.exit(main())
