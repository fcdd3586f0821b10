"""Turns snapshots into spans: one for the request, one for each stage that ran, and one for each provider call."""

import os
from random import getrandbits
from typing import Any

from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import ReadableSpan, TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor, SpanExporter
from opentelemetry.sdk.trace.sampling import Decision
from opentelemetry.sdk.util.instrumentation import InstrumentationScope
from opentelemetry.trace import SpanContext, SpanKind, Status, StatusCode, TraceFlags, get_current_span
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from gateway import __version__

_SCOPE = InstrumentationScope("tidegate", __version__)
_SAMPLED = TraceFlags(TraceFlags.SAMPLED)
_OK, _FAILED = Status(), Status(StatusCode.ERROR)
_PROVIDERS = {"gemini": "gcp.gemini"}
_USAGE = {
    "input_tokens": "input_tokens",
    "output_tokens": "output_tokens",
    "cache_read_tokens": "cache_read.input_tokens",
    "cache_write_tokens": "cache_write.input_tokens",
    "reasoning_tokens": "reasoning.output_tokens",
}
_QUEUE_SIZE = 32_768  # the SDK's default holds the spans of only 150 requests


class Spans:
    def __init__(self) -> None:
        named = "OTEL_SERVICE_NAME" in os.environ or "service.name" in os.environ.get("OTEL_RESOURCE_ATTRIBUTES", "")
        self._resource = Resource.create({} if named else {"service.name": "tidegate"})
        self._sampler = TracerProvider(resource=self._resource, shutdown_on_exit=False).sampler
        queue_size = None if "OTEL_BSP_MAX_QUEUE_SIZE" in os.environ else _QUEUE_SIZE
        self._processor = BatchSpanProcessor(_exporter(), max_queue_size=queue_size)
        self._propagator = TraceContextTextMapPropagator()

    def export(self, snapshots: list[dict[str, Any]]) -> None:
        for step in snapshots:
            self._export(step)

    def close(self) -> None:
        self._processor.shutdown()  # type: ignore[no-untyped-call]

    def _export(self, step: dict[str, Any]) -> None:
        context = self._propagator.extract({"traceparent": step["traceparent"]})
        caller = get_current_span(context).get_span_context()
        trace_id = int(step["trace_id"], 16)
        name = f"{step['method']} {step['dialect']}"
        if self._sampler.should_sample(context, trace_id, name).decision is not Decision.RECORD_AND_SAMPLE:
            return
        origin = step["at"] - step["started"]

        def add(
            name: str, parent: SpanContext | None, start: float, seconds: float, kind: SpanKind, values: dict[str, Any]
        ) -> SpanContext:
            own, begins = SpanContext(trace_id, getrandbits(64), False, _SAMPLED), int((origin + start) * 1e9)
            span = ReadableSpan(
                name,
                own,
                parent,
                self._resource,
                {key: value for key, value in values.items() if value not in (None, "", [])},
                kind=kind,
                status=_FAILED if values.get("error.type") else _OK,
                start_time=begins,
                end_time=begins + int(seconds * 1e9),
                instrumentation_scope=_SCOPE,
            )
            self._processor.on_end(span)
            return own

        parent = caller if caller.is_valid else None
        server = add(name, parent, step["started"], step["seconds"], SpanKind.SERVER, _of_request(step))
        for stage, start, seconds, index in step["timings"]:
            own = add(f"tidegate.{stage}", server, start, seconds, SpanKind.INTERNAL, {"tidegate.attempt": index})
            if stage == "upstream":
                attempt = step["attempts"][index]
                name = f"{attempt['operation']} {attempt['model']}"
                add(name, own, start, seconds, SpanKind.CLIENT, _of_attempt(step, attempt))


def _exporter() -> SpanExporter:
    protocol = os.environ.get("OTEL_EXPORTER_OTLP_TRACES_PROTOCOL") or os.environ.get("OTEL_EXPORTER_OTLP_PROTOCOL", "")
    if protocol.lower() == "grpc":
        from opentelemetry.exporter.otlp.proto.grpc.trace_exporter import OTLPSpanExporter as GrpcExporter

        return GrpcExporter()
    from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter

    return OTLPSpanExporter()


def _of_request(step: dict[str, Any]) -> dict[str, Any]:
    return {
        "http.request.method": step["method"],
        "http.response.status_code": step["status"],
        "error.type": step["error"],
        "tidegate.cost_usd": step["cost"] / 1e9,
        **{f"tidegate.{name}": step[name] for name in ("key", "policy", "run", "step", "flags")},
    }


def _of_attempt(step: dict[str, Any], attempt: dict[str, Any]) -> dict[str, Any]:
    usage = attempt["usage"] or {}
    return {
        "gen_ai.operation.name": attempt["operation"],
        "gen_ai.provider.name": _PROVIDERS.get(attempt["api"], attempt["api"]),
        "gen_ai.request.model": attempt["model"],
        "gen_ai.request.stream": step["stream"],
        "gen_ai.response.id": attempt["response_id"],
        "gen_ai.response.model": attempt["response_model"],
        "error.type": attempt["failure"],
        **{f"gen_ai.usage.{name}": usage.get(field) for field, name in _USAGE.items()},
    }
