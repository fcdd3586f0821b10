"""Samples requests, and sends their spans over OTLP from a thread of its own."""

import gc
import logging
import os
import threading
from collections import deque
from collections.abc import Callable
from typing import Any

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SpanExportResult
from opentelemetry.sdk.trace.sampling import ALWAYS_ON, DEFAULT_ON
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator
from xxhash import xxh3_128_intdigest

from gateway import __version__
from gateway.journal.records import Snapshot
from gateway.state.store import name_bytes
from gateway.telemetry.spans import add_spans, fill, has_failed

log = logging.getLogger(__name__)

_SPANS_A_REQUEST = 16
"""Roughly. The `OTEL_BSP_*` variables count spans, and the queue holds requests."""
_CLOSING_SECONDS = 5


class Exporter:
    def __init__(self, count_dropped: Callable[[int], None]) -> None:
        capture = os.environ.get("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT", "")
        self.wants_content = capture.upper() in ("SPAN_ONLY", "SPAN_AND_EVENT")
        named = "OTEL_SERVICE_NAME" in os.environ or "service.name" in os.environ.get("OTEL_RESOURCE_ATTRIBUTES", "")
        self._resource = Resource.create({} if named else {"service.name": "tidegate"})
        self._sampler = TracerProvider(resource=self._resource, shutdown_on_exit=False).sampler
        self._propagator = TraceContextTextMapPropagator()
        self._send, self._disconnect = _connect()
        self._count_dropped = count_dropped
        self._delay = _setting("OTEL_BSP_SCHEDULE_DELAY", 1000) / 1000
        self._batch_size = -(-_setting("OTEL_BSP_MAX_EXPORT_BATCH_SIZE", 2048) // _SPANS_A_REQUEST)
        self._room = -(-_setting("OTEL_BSP_MAX_QUEUE_SIZE", 65_536) // _SPANS_A_REQUEST)
        self._queue: deque[Snapshot] = deque()
        self._wake = threading.Event()
        self._closing = False
        self._thread = threading.Thread(target=self._work, name="spans", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def close(self) -> None:
        self._closing = True
        self._wake.set()
        self._thread.join(_CLOSING_SECONDS)
        self._disconnect()

    def add(self, snapshots: list[Snapshot], keep_above: int) -> None:
        kept = [step for step in snapshots if _matters(step, keep_above) or self._is_sampled(step)]
        room = max(0, self._room - len(self._queue))
        self._queue.extend(kept[:room])
        if len(kept) > room:
            self._count_dropped(len(kept) - room)
        if len(self._queue) >= self._batch_size:
            self._wake.set()

    def _is_sampled(self, step: Snapshot) -> bool:
        if step["parent_span_id"]:
            context, lot = self._propagator.extract({"traceparent": step["traceparent"]}), int(step["trace_id"], 16)
        elif self._sampler in (ALWAYS_ON, DEFAULT_ON):
            return True
        else:  # a ratio draws its lot by the run, so that a run's steps are kept together
            context, lot = None, xxh3_128_intdigest(name_bytes(f"{step['tenant']} {step['run'] or step['id']}"))
        return bool(self._sampler.should_sample(context, lot, step["dialect"]).decision.is_sampled())  # type: ignore[no-untyped-call]

    def _work(self) -> None:
        while not self._closing or self._queue:
            self._wake.wait(self._delay)
            self._wake.clear()
            while batch := [self._queue.popleft() for _ in range(min(len(self._queue), self._batch_size))]:
                try:
                    sent = self._send(self._message(batch))
                except Exception:
                    log.exception("spans could not be exported")
                    sent = False
                if not sent:
                    gc.collect(1)  # The failure's traceback holds the payload in a cycle, and collections are rare.
                    self._count_dropped(len(batch))
                if len(self._queue) < self._batch_size and not self._closing:
                    break

    def _message(self, batch: list[Snapshot]) -> ExportTraceServiceRequest:
        message = ExportTraceServiceRequest()
        own = message.resource_spans.add()
        for name, value in self._resource.attributes.items():
            fill(own.resource.attributes.add(key=name), value)
        scope = own.scope_spans.add(scope={"name": "tidegate", "version": __version__})
        for step in batch:
            add_spans(scope, step, self.wants_content)
        return message


def _matters(step: Snapshot, keep_above: int) -> bool:
    return has_failed(step) or step["cost"] > keep_above or any(attempt["failure"] for attempt in step["attempts"])


def _setting(name: str, default: int) -> int:
    """OpenTelemetry's specification has a bad value ignored, with a warning."""
    text = os.environ.get(name, "").strip()
    if text.isdecimal() and int(text):
        return int(text)
    if text:
        log.warning("a variable is ignored: it is not a positive whole number", extra={"variable": name})
    return default


def _connect() -> tuple[Callable[[ExportTraceServiceRequest], bool], Callable[[], None]]:
    """The SDK's exporters bring endpoints, headers, TLS, compression and retries.

    They have no public way to take a finished message, which is why pyproject.toml holds their minor version.
    """
    protocol = os.environ.get("OTEL_EXPORTER_OTLP_TRACES_PROTOCOL") or os.environ.get("OTEL_EXPORTER_OTLP_PROTOCOL", "")
    exporter: Any
    if protocol.lower() == "grpc":
        from opentelemetry.exporter.otlp.proto.grpc.trace_exporter import OTLPSpanExporter as GrpcExporter

        exporter = GrpcExporter()
        exporter._translate_data = lambda messages: messages[0]
        return lambda message: exporter.export([message]) is SpanExportResult.SUCCESS, exporter.shutdown
    from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter

    exporter = OTLPSpanExporter()
    return lambda message: bool(exporter._client.export(message.SerializeToString()).success), exporter.shutdown
