"""The connection to an OTLP collector. The SDK's exporters bring endpoints, headers, TLS, compression and retries.

They have no public way to take a finished message or to say why one failed, which is why pyproject.toml holds their
minor version.
"""

import logging
import os
from collections.abc import Callable
from contextlib import nullcontext
from types import SimpleNamespace
from typing import Any, Literal, NamedTuple

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.sdk.trace.export import SpanExportResult

log = logging.getLogger(__name__)

Outcome = Literal["sent", "down", "refused"]

_DOWN_STATUSES = (429, 502, 503)
"""Not 504, nor a timeout in reading: a slow collector may have the batch, and would store a copy with each try."""


class Collector(NamedTuple):
    send: Callable[[ExportTraceServiceRequest], Outcome]
    close: Callable[[], None]


def open_collector() -> Collector:
    protocol = os.environ.get("OTEL_EXPORTER_OTLP_TRACES_PROTOCOL") or os.environ.get("OTEL_EXPORTER_OTLP_PROTOCOL", "")
    if protocol.lower() not in ("", "grpc", "http/protobuf"):
        log.warning("spans are sent as http/protobuf; the only other protocol is grpc", extra={"protocol": protocol})
    return _over_grpc() if protocol.lower() == "grpc" else _over_http()


def _over_http() -> Collector:
    import requests
    from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter

    exporter: Any = OTLPSpanExporter()
    client, submit = exporter._client, exporter._client._submit
    # A retry would get only the time that is left, and a collector that is slow to say "down" would seem to hang.
    client._submit = lambda data, _: submit(data, client._timeout)

    def send(message: ExportTraceServiceRequest) -> Outcome:
        result = client.export(message.SerializeToString())
        if result.success:
            return "sent"
        is_down = result.status_code in _DOWN_STATUSES or isinstance(result.error, requests.ConnectionError)
        return "down" if is_down else "refused"

    return Collector(send, exporter.shutdown)


def _over_grpc() -> Collector:
    from opentelemetry.exporter.otlp.proto.grpc.trace_exporter import OTLPSpanExporter

    exporter: Any = OTLPSpanExporter()
    exporter._translate_data = lambda messages: messages[0]

    def send(message: ExportTraceServiceRequest) -> Outcome:
        report = SimpleNamespace(error=None)  # the exporter names a failure only to its own metrics
        exporter._metrics = SimpleNamespace(export_operation=lambda _: nullcontext(report))
        if exporter.export([message]) is SpanExportResult.SUCCESS:
            return "sent"
        return "down" if report.error is not None and report.error.code().name == "UNAVAILABLE" else "refused"

    return Collector(send, exporter.shutdown)
