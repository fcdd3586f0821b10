"""Prometheus metrics. Every family is declared here, and no caller can grow a label without bound."""

import os
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cache
from operator import itemgetter
from pathlib import Path
from typing import Any, NamedTuple

from prometheus_client import (
    CONTENT_TYPE_LATEST,
    CollectorRegistry,
    Counter,
    Gauge,
    Histogram,
    Metric,
    disable_created_metrics,
    generate_latest,
    multiprocess,
)

from budgets.money import to_usd
from gateway.journal.records import Snapshot, billed_model, is_a_step
from gateway.telemetry.labels import Bounded

_CALL_BUCKETS = tuple(0.01 * 2**power for power in range(17))
_STAGE_BUCKETS = (0.00005, 0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5, 30)
_TOKEN_KINDS = ("input", "output", "cache_read", "cache_write", "reasoning")
_TOKENS = itemgetter(*(f"{kind}_tokens" for kind in _TOKEN_KINDS))

Bills = dict[tuple[str, str, str], list[tuple[int, ...]]]
Series = tuple[Any, ...]
"""A family, then its labels' values."""


class Metrics:
    def __init__(self) -> None:
        disable_created_metrics()  # type: ignore[no-untyped-call]
        self.registry = CollectorRegistry()
        self._folder = Path(folder) if (folder := os.environ.get("PROMETHEUS_MULTIPROC_DIR")) else None
        self._key, self._model, self._tool = (
            Bounded(self._folder and self._folder / f"{label}.labels") for label in ("key", "model", "tool")
        )
        self._config = ""
        self._child = cache(_child)
        self.requests = self._counter("requests", "Requests, by how they ended.", "key", "dialect", "status", "error")
        self.runs = self._counter("runs", "Runs and sub-agents that got a first answer.", "key")
        self.steps = self._counter("steps", "Answered steps of runs.", "key")
        self.cost = self._counter("cost_usd", "Spend in dollars.", "key", "provider", "model")
        self.tokens = self._counter("tokens", "Tokens billed.", "key", "provider", "model", "type")
        self.attempts = self._counter("upstream_attempts", "Calls to providers.", "provider", "reason", "outcome")
        self.tool_calls = self._counter("tool_calls", "Calls that models asked for.", "key", "tool")
        self.repeats = self._counter("repeated_steps", "Steps that reported what their run had seen before.", "key")
        self.findings = self._counter("findings", "Requests with a finding.", "key", "finding")
        self.would_refuse = self._counter("would_refuse", "What `mode: observe` let through.", "key", "error")
        self.prefixes = self._counter("cache_prefix", "Prompts, by how their prefix stood.", "key", "prefix", "cause")
        self.cache_outcomes = self._counter("cache_outcomes", "What the provider's cache gave.", "key", "outcome")
        self.lost_tokens = self._counter("cache_lost_tokens", "Tokens that missed the cache.", "key", "reason")
        self.lost_cost = self._counter("cache_lost_usd", "What cache misses cost, in dollars.", "key", "reason")
        self.alerts = self._counter("alerts", "Incidents that the gateway's own alerts raised.", "kind")
        self.reloads = self._counter("config_reloads", "Reloads of the config.", "outcome")
        for outcome in ("ok", "failed"):  # so that Prometheus sees the first one as an increase
            self.reloads.labels(outcome)
        self.dropped = self._counter("telemetry_dropped", "Requests that the log, spans or journal lost.", "sink")
        self.durations = self._histogram("request", "Whole requests.", _CALL_BUCKETS, "dialect")
        self.overhead = self._histogram("overhead", "A request's time in the gateway's own stages.", _STAGE_BUCKETS)
        self.stages = self._histogram("stage", "Time in a stage.", _STAGE_BUCKETS, "stage")
        self.upstream = self._histogram("upstream", "Calls to providers, to their end.", _CALL_BUCKETS, "provider")
        self.first_chunks = self._histogram("first_chunk", "Streams, to their first chunk.", _CALL_BUCKETS, "provider")
        self.config = Gauge(
            "tidegate_config_info", "The config in use.", ["hash"], registry=self.registry, multiprocess_mode="livemax"
        )

    def observe(self, snapshots: list[Snapshot]) -> None:
        """Sums a batch up first: each touch of a series takes a lock, and with several workers a write to a file."""
        sums: dict[Series, float] = defaultdict(float)
        times: dict[Series, list[float]] = defaultdict(list)
        stages: dict[str, list[float]] = defaultdict(list)
        bills: Bills = defaultdict(list)
        for step in snapshots:
            key = self._key(step["key"])
            sums[self.requests, key, step["dialect"], step["status"], step["error"] or ""] += 1
            times[self.durations, step["dialect"]].append(step["seconds"])
            self._time_stages(step, stages, times)
            if step["flags"]:
                for flag in step["flags"]:
                    sums[self.findings, key, flag] += 1
                for code in {each["name"] for each in step["findings"] if each["detail"].get("would_refuse")}:
                    sums[self.would_refuse, key, code] += 1
            if step["status"] == 200 and is_a_step(step) and not step["error"]:
                sums[self.steps, key] += 1
                sums[self.runs, key] += step["step"] == 1
            if "repeats" in step["details"].get("loop_guard", ()):
                sums[self.repeats, key] += 1
            for attempt in step["attempts"]:
                self._count_attempt(key, attempt, sums, bills)
        for payer, rows in bills.items():
            nano, *tokens = map(sum, zip(*rows, strict=True))
            sums[self.cost, *payer] = to_usd(nano)
            sums.update({(self.tokens, *payer, kind): count for kind, count in zip(_TOKEN_KINDS, tokens, strict=True)})
        for series, amount in sums.items():
            self._child(series).inc(amount)
        for series, values in (times | {(self.stages, stage): own for stage, own in stages.items()}).items():
            _observe_all(self._child(series), values)

    def count_dropped(self, sink: str, requests: int) -> None:
        self.dropped.labels(sink).inc(requests)

    def note_config(self, digest: str) -> None:
        if self._config:
            self.config.labels(self._config).set(0)
        self._config = digest
        self.config.labels(digest).set(1)

    def render(self, measured_now: Iterable[Metric] = ()) -> tuple[bytes, str]:
        families = {family.name: family for family in self.registry.collect()}
        if self._folder:
            _forget_dead_workers(self._folder)
            # The workers' files know only the families that have samples.
            shared = multiprocess.MultiProcessCollector(None, str(self._folder))  # type: ignore[no-untyped-call]
            families |= {family.name: family for family in shared.collect()}  # type: ignore[no-untyped-call]
        return generate_latest(_Collected([*families.values(), *measured_now])), CONTENT_TYPE_LATEST

    def _time_stages(self, step: Snapshot, stages: dict[str, list[float]], times: dict[Series, list[float]]) -> None:
        own, waiting_stage = 0.0, "tool_policy" if "approval" in step["flags"] else ""
        for stage, start, seconds, index in step["timings"]:
            stages[stage].append(seconds)
            if stage == "upstream":
                attempt = step["attempts"][index]
                times[self.upstream, attempt["provider"]].append(seconds)
                if step["stream"] and attempt["first_chunk_at"]:
                    times[self.first_chunks, attempt["provider"]].append(attempt["first_chunk_at"] - start)
                if attempt["reason"] == "side":  # it is part of the time of the stage that asked
                    own -= seconds
            elif stage != waiting_stage:
                own += seconds
        times[(self.overhead,)].append(max(0.0, own))

    def _count_attempt(self, key: str, attempt: Snapshot, sums: dict[Series, float], bills: Bills) -> None:
        provider, status, failure = attempt["provider"], attempt["status"], attempt["failure"]
        if failure == "status":
            failure = "rate_limited" if status == 429 else "server_error" if status >= 500 else "client_error"
        if status or failure:
            sums[self.attempts, provider, attempt["reason"], failure or "ok"] += 1
        if usage := attempt["usage"]:
            bills[key, provider, self._model(billed_model(attempt))].append((attempt["cost"], *_TOKENS(usage)))
        for tool in attempt["tools_called"]:
            sums[self.tool_calls, key, self._tool(tool)] += 1
        if cache := attempt["details"].get("cache_guard"):
            cause = cache.get("cause", "")
            sums[self.prefixes, key, cache["prefix"], cause] += 1
            if "outcome" in cache:
                sums[self.cache_outcomes, key, cache["outcome"]] += 1
            if "lost_tokens" in cache:
                sums[self.lost_tokens, key, cause or cache["outcome"]] += cache["lost_tokens"]
                sums[self.lost_cost, key, cause or cache["outcome"]] += cache["lost_usd"]

    def _counter(self, name: str, description: str, *labels: str) -> Counter:
        return Counter(f"tidegate_{name}", description, labels, registry=self.registry)

    def _histogram(self, name: str, description: str, buckets: Sequence[float], *labels: str) -> Histogram:
        return Histogram(f"tidegate_{name}_seconds", description, labels, registry=self.registry, buckets=buckets)


class _Collected(NamedTuple):
    families: list[Metric]

    def collect(self) -> list[Metric]:
        return self.families


def _child(series: Series) -> Any:
    family, *labels = series
    return family.labels(*labels) if labels else family


def _observe_all(histogram: Histogram, values: list[float]) -> None:
    """What `observe` would do for each value. The client has no public way to add several at once."""
    values.sort()
    histogram._sum.inc(sum(values))
    counted = 0
    for bound, bucket in zip(histogram._upper_bounds, histogram._buckets, strict=True):
        if bound >= values[counted]:
            within = bisect_right(values, bound)
            bucket.inc(within - counted)
            if (counted := within) == len(values):
                return


def _forget_dead_workers(folder: Path) -> None:
    """Their counts stay, but not their word on which config is in use."""
    for file in folder.glob("gauge_live*.db"):
        pid = int(file.stem.rpartition("_")[2])
        try:
            os.kill(pid, 0)
        except ProcessLookupError:
            file.unlink(missing_ok=True)
