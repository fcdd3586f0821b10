"""Samples requests, and sends their spans over OTLP from a thread of its own."""

import gc
import logging
import os
import threading
from collections import deque
from collections.abc import Callable
from time import monotonic

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.sampling import ALWAYS_ON, DEFAULT_ON
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator
from xxhash import xxh3_128_intdigest

from gateway import __version__
from gateway.journal.records import Snapshot
from gateway.state.store import name_bytes
from gateway.telemetry.collector import Outcome, open_collector
from gateway.telemetry.spans import add_spans, fill, has_failed

log = logging.getLogger(__name__)

_SPANS_A_REQUEST = 16
"""Roughly. The `OTEL_BSP_*` variables count spans, and the queue holds requests."""
_CLOSING_SECONDS = 5
_GIVE_UP_SECONDS = 600  # on one batch, which may be what the collector chokes on


class Exporter:
    def __init__(self, count_dropped: Callable[[int], None]) -> None:
        capture = os.environ.get("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT", "")
        self.wants_content = capture.upper() in ("SPAN_ONLY", "SPAN_AND_EVENT")
        if capture.lower() == "true":  # what older instrumentations take
            log.warning("spans hold no content: set OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT to SPAN_ONLY")
        named = "OTEL_SERVICE_NAME" in os.environ or "service.name" in os.environ.get("OTEL_RESOURCE_ATTRIBUTES", "")
        self._resource = Resource.create({} if named else {"service.name": "tidegate"})
        self._sampler = TracerProvider(resource=self._resource, shutdown_on_exit=False).sampler
        self._propagator = TraceContextTextMapPropagator()
        self._collector = open_collector()
        self._count_dropped = count_dropped
        self._delay = _setting("OTEL_BSP_SCHEDULE_DELAY", 1000) / 1000
        self._batch_size = -(-_setting("OTEL_BSP_MAX_EXPORT_BATCH_SIZE", 2048) // _SPANS_A_REQUEST)
        self._room = -(-_setting("OTEL_BSP_MAX_QUEUE_SIZE", 65_536) // _SPANS_A_REQUEST)
        self._queue: deque[Snapshot] = deque()
        self._wake = threading.Event()
        self._closing = threading.Event()
        self._in_hand = 0
        self._thread = threading.Thread(target=self._work, name="spans", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def close(self) -> None:
        self._closing.set()
        self._wake.set()
        self._thread.join(_CLOSING_SECONDS)
        if left := self._in_hand + len(self._queue):
            log.warning("the last requests' spans were not exported in time", extra={"requests": left})
        self._collector.close()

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
        while not self._closing.is_set() or self._queue:
            self._wake.wait(self._delay)
            self._wake.clear()
            while batch := [self._queue.popleft() for _ in range(min(len(self._queue), self._batch_size))]:
                self._in_hand = len(batch)
                try:
                    outcome = self._deliver(self._message(batch))
                except Exception:
                    log.exception("spans could not be exported")
                    outcome = "refused"
                if outcome == "down" and self._closing.is_set():
                    return
                self._in_hand = 0
                if outcome != "sent":
                    self._count_dropped(len(batch))
                if len(self._queue) < self._batch_size and not self._closing.is_set():
                    break

    def _deliver(self, message: ExportTraceServiceRequest) -> Outcome:
        """Waits out a restart of the collector, which outlasts the SDK's own retries."""
        give_up_at = monotonic() + _GIVE_UP_SECONDS
        is_last_try = self._closing.is_set()
        while (outcome := self._collector.send(message)) != "sent":
            gc.collect(1)  # The failure's traceback holds the payload in a cycle, and collections are rare.
            if outcome == "refused" or is_last_try or monotonic() > give_up_at:
                break
            is_last_try = self._closing.wait(self._delay)
        return outcome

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
