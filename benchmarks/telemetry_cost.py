"""CPU per request for what follows a response: `python -m benchmarks.telemetry_cost [STATE_URL]`.

One real exchange is recorded again and again under new ids, in the batches of a worker that serves 1,000 requests a
second. The journal is full, so pruning is included. Times are this process's, so Redis's own are not.
"""

import asyncio
import contextlib
import gc
import inspect
import logging
import os
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any
from unittest.mock import patch

import httpx
from opentelemetry.proto.trace.v1.trace_pb2 import ScopeSpans

from gateway.config.root import Config
from gateway.demo.provider import Provider
from gateway.pipeline.exchange import Exchange, new_id
from gateway.server.app import App
from gateway.telemetry.logs import log_requests
from gateway.telemetry.snapshots import snapshot_of
from gateway.telemetry.spans import add_spans

BATCH, BATCHES_A_WRITE, WRITES_A_ROUND, ROUNDS, KEPT = 100, 10, 10, 4, 20_000


async def served_exchange(app: App) -> Exchange:
    body = {"model": "gpt-5-mini", "messages": [{"role": "user", "content": "When is high tide?"}]}
    with patch.object(app.services.telemetry, "record") as record, patch.object(Exchange, "release"):
        async with httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="http://localhost") as client:
            (await client.post("/v1/chat/completions", json=body)).raise_for_status()
    exchange: Exchange = record.call_args.args[0]
    return exchange


def snapshots_of(exchange: Exchange) -> list[dict[str, Any]]:
    snapshots = []
    for _ in range(BATCH):
        exchange.id, exchange.identity.run, exchange.identity.conversation = new_id(), new_id(), new_id()
        snapshots.append(snapshot_of(exchange, with_content=False))
    return snapshots


def encode_spans(batch: list[dict[str, Any]]) -> bytes:
    scope = ScopeSpans()
    for step in batch:
        add_spans(scope, step, with_content=False)
    return scope.SerializeToString()


async def one_round(app: App, exchange: Exchange) -> dict[str, float]:
    telemetry, seconds = app.services.telemetry, defaultdict[str, float](float)

    async def timed(part: str, work: Callable[..., Any], *arguments: Any) -> Any:
        start = time.process_time()
        result = work(*arguments)
        result = await result if inspect.isawaitable(result) else result
        seconds[part] += time.process_time() - start
        return result

    for _ in range(WRITES_A_ROUND):
        for _ in range(BATCHES_A_WRITE):
            batch = await timed("snapshot", snapshots_of, exchange)
            for step in batch:  # equal timings would compress far too well
                step["attempts"][0]["response_id"] = new_id()
                step["timings"] = [
                    (name, time.perf_counter(), took + time.perf_counter() % 1e-5, index)
                    for name, _, took, index in step["timings"]
                ]
            await timed("log", log_requests, batch)
            await timed("metrics", telemetry.metrics.observe, batch)
            await timed("journal: encode", telemetry.journal.add, batch)
            await timed("alerts", telemetry.alerts.observe, batch)
            await timed("spans, if exported", encode_spans, batch)
        await timed("journal: write", telemetry.journal.write)
    await timed("journal: prune", telemetry.journal.prune)
    await timed("alerts", telemetry.alerts.check, time.time())
    return {part: took / (BATCH * BATCHES_A_WRITE * WRITES_A_ROUND) * 1e6 for part, took in seconds.items()}


async def measure(provider_url: str, folder: Path) -> dict[str, float]:
    providers = {"openai": {"api": "openai", "base_url": f"{provider_url}/v1"}}
    settings = {"providers": providers, "data_dir": folder, "journal": {"max_steps": KEPT}}
    app = App(Config.model_validate(settings | ({"state": sys.argv[1]} if sys.argv[1:] else {})), "127.0.0.1")
    async with app.services.running():
        await app.services.telemetry.journal.close()  # this drives its writes
        exchange = await served_exchange(app)
        gc.freeze()  # as `tidegate serve` does
        gc.set_threshold(20_000, 20, 20)
        logging.getLogger("gateway.requests").setLevel(logging.INFO)
        with open(os.devnull, "w") as nowhere, contextlib.redirect_stdout(nowhere):
            rounds = [await one_round(app, exchange) for _ in range(ROUNDS)][2:]
    return {part: min(each[part] for each in rounds) for part in rounds[0]}


if __name__ == "__main__":
    with Provider() as provider, tempfile.TemporaryDirectory() as data_dir:
        provider.always("At noon.")
        figures = asyncio.run(measure(provider.url, Path(data_dir)))
    figures["all but spans"] = sum(figures.values()) - figures["spans, if exported"]
    for name, microseconds in figures.items():
        print(f"{name:20}{microseconds:7.1f} µs")
