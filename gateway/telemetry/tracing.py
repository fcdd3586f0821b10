"""Whether spans are exported. The OpenTelemetry SDK is imported only if they are."""

import os
from collections.abc import Callable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from gateway.telemetry.exporter import Exporter


def open_tracing(count_dropped: Callable[[int], None]) -> "Exporter | None":
    exporter = os.environ.get("OTEL_TRACES_EXPORTER", "").lower()
    endpoint = os.environ.get("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT") or os.environ.get("OTEL_EXPORTER_OTLP_ENDPOINT")
    disabled = os.environ.get("OTEL_SDK_DISABLED", "").lower() == "true" or exporter == "none"
    if disabled or not (endpoint or "otlp" in exporter):
        return None
    from gateway.telemetry.exporter import Exporter

    return Exporter(count_dropped)
