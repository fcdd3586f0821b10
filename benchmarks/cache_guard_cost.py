"""The CPU time of the cache_guard stage inside a running gateway: `python -m benchmarks.cache_guard_cost`."""

import logging
import statistics
import tempfile
import time
from pathlib import Path
from random import Random

import httpx2

from benchmarks.peers.workloads import agent_turns, chat
from gateway.demo.provider import Call, Provider, Reply
from gateway.stages.cache_guard import CacheGuard
from tests.support.gateways import ThreadGateway

spent = []


def timed(hook):
    async def run(*arguments):
        start = time.thread_time()
        await hook(*arguments)
        spent.append(time.thread_time() - start)

    return run


def play(client, provider, turns, expected=None, shuffle=None):
    """Milliseconds in the stage for each turn."""
    costs = []
    for turn in turns:
        call, request = turn.answer.call, turn.request
        provider.script(Reply(turn.answer.text, *([Call(call.name, call.arguments, call.id)] if call else [])))
        if shuffle:
            request = {**request, "tools": shuffle.sample(request["tools"], len(request["tools"]))}
        spent.clear()
        prefix = client.post("/v1/chat/completions", json=request).raise_for_status().headers["x-tidegate-prefix"]
        assert expected in (None, prefix), prefix
        costs.append(sum(spent) * 1000)
    return costs


def agent_costs(client, provider, random, expected, shuffle=None):
    costs = []
    for _ in range(6):
        batch = agent_turns(random, 1)
        play(client, provider, batch.lead_in, shuffle=shuffle)
        costs += play(client, provider, batch.turns, expected, shuffle)
    return costs


def main():
    logging.disable(logging.WARNING)
    CacheGuard.on_attempt, CacheGuard.after_attempt = timed(CacheGuard.on_attempt), timed(CacheGuard.after_attempt)
    random = Random(1)
    with Provider(record=False) as provider, tempfile.TemporaryDirectory() as folder:
        gateway = ThreadGateway(Path(folder), provider.url)
        gateway.start()
        with httpx2.Client(base_url=gateway.url, headers={"authorization": "Bearer k"}, trust_env=False) as client:
            rows = {
                "1 KB chat": play(client, provider, [chat(random) for _ in range(300)], "new"),
                "200 KB agent turn": agent_costs(client, provider, random, "append"),
                "The same with its 20 tools shuffled": agent_costs(client, provider, random, "repaired", random),
            }
        gateway.stop()
    print("| Request | Median ms | Mean ms |\n|---|---|---|")
    for name, costs in rows.items():
        print(f"| {name} | {statistics.median(costs):.2f} | {statistics.mean(costs):.2f} |")


if __name__ == "__main__":
    main()
