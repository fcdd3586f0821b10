"""Prometheus metrics. Every family is declared here, and no caller can grow a label without bound."""

import os
from functools import cache
from typing import Any

from prometheus_client import (
    CONTENT_TYPE_LATEST,
    CollectorRegistry,
    Counter,
    Gauge,
    Histogram,
    disable_created_metrics,
    generate_latest,
)
from prometheus_client.metrics import MetricWrapperBase
from prometheus_client.multiprocess import MultiProcessCollector

MAX_LABEL_VALUES = 200
OTHER = "other"

_CALL_BUCKETS = tuple(0.01 * 2**power for power in range(17))
_STAGE_BUCKETS = (0.00005, 0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.05, 0.25, 1, 5, 30)
_TOKEN_KINDS = ("input", "output", "cache_read", "cache_write", "reasoning")


class Bounded:
    """The first values of a label keep their names; later ones share one."""

    def __init__(self) -> None:
        self._names: dict[str, str] = {}

    def __call__(self, value: str) -> str:
        if value not in self._names and len(self._names) < MAX_LABEL_VALUES - 1:
            self._names[value] = value.encode(errors="replace").decode()
        return self._names.get(value, OTHER)


class Metrics:
    def __init__(self) -> None:
        disable_created_metrics()  # type: ignore[no-untyped-call]
        self.registry = CollectorRegistry()
        self._key, self._model = Bounded(), Bounded()
        self._config = ""
        self._child = cache(_child)
        self.requests = self._counter("requests", "Requests, by how they ended.", "key", "dialect", "status", "error")
        self.cost = self._counter("cost_usd", "Spend in dollars.", "key", "provider", "model")
        self.tokens = self._counter("tokens", "Tokens billed.", "key", "provider", "model", "type")
        self.attempts = self._counter("upstream_attempts", "Calls to providers.", "provider", "reason", "outcome")
        self.findings = self._counter("findings", "Requests with a finding.", "key", "finding")
        self.prefixes = self._counter("cache_prefix", "Prompts, by how their prefix stood.", "key", "prefix", "cause")
        self.cache_outcomes = self._counter("cache_outcomes", "What the provider's cache gave.", "key", "outcome")
        self.lost_tokens = self._counter("cache_lost_tokens", "Tokens that missed the cache.", "key", "reason")
        self.lost_cost = self._counter("cache_lost_usd", "What cache misses cost, in dollars.", "key", "reason")
        self.reloads = self._counter("config_reloads", "Reloads of the config.", "outcome")
        self.dropped = self._counter("telemetry_dropped", "Requests whose log line and spans were dropped.")
        self.durations = Histogram(
            "tidegate_request_seconds", "Whole requests.", ["dialect"], registry=self.registry, buckets=_CALL_BUCKETS
        )
        self.stages = Histogram(
            "tidegate_stage_seconds", "Time in a stage.", ["stage"], registry=self.registry, buckets=_STAGE_BUCKETS
        )
        self.config = Gauge(
            "tidegate_config_info", "The config in use.", ["hash"], registry=self.registry, multiprocess_mode="livemax"
        )

    def observe(self, snapshots: list[dict[str, Any]]) -> None:
        child = self._child
        for step in snapshots:
            key = self._key(step["key"])
            child(self.requests, key, step["dialect"], step["status"], step["error"] or "").inc()
            child(self.durations, step["dialect"]).observe(step["seconds"])
            for stage, _, seconds, _ in step["timings"]:
                child(self.stages, stage).observe(seconds)
            for flag in step["flags"]:
                child(self.findings, key, flag).inc()
            for attempt in step["attempts"]:
                self._observe_attempt(key, attempt)

    def note_config(self, digest: str) -> None:
        if self._config:
            self.config.labels(self._config).set(0)
        self._config = digest
        self.config.labels(digest).set(1)

    def render(self) -> tuple[bytes, str]:
        registry = self.registry
        if "PROMETHEUS_MULTIPROC_DIR" in os.environ:
            registry = CollectorRegistry()
            MultiProcessCollector(registry)  # type: ignore[no-untyped-call]
        return generate_latest(registry), CONTENT_TYPE_LATEST

    def _observe_attempt(self, key: str, attempt: dict[str, Any]) -> None:
        child, provider = self._child, attempt["provider"]
        if attempt["status"] or attempt["failure"]:
            child(self.attempts, provider, attempt["reason"], attempt["failure"] or "ok").inc()
        if usage := attempt["usage"]:
            model = self._model(attempt["model"])
            child(self.cost, key, provider, model).inc(attempt["cost"] / 1e9)
            for kind in _TOKEN_KINDS:
                child(self.tokens, key, provider, model, kind).inc(usage[f"{kind}_tokens"])
        if cache := attempt["details"].get("cache_guard"):
            self._observe_cache(key, cache)

    def _observe_cache(self, key: str, cache: dict[str, Any]) -> None:
        child, cause = self._child, cache.get("cause", "")
        child(self.prefixes, key, cache["prefix"], cause).inc()
        if "outcome" in cache:
            child(self.cache_outcomes, key, cache["outcome"]).inc()
        if "lost_tokens" in cache:
            reason = cause or cache.get("outcome", "")
            child(self.lost_tokens, key, reason).inc(cache["lost_tokens"])
            child(self.lost_cost, key, reason).inc(cache["lost_usd"])

    def _counter(self, name: str, description: str, *labels: str) -> Counter:
        return Counter(f"tidegate_{name}", description, labels, registry=self.registry)


def _child(family: MetricWrapperBase, *labels: object) -> Any:
    return family.labels(*labels)
