"""An OTLP trace receiver for HTTP and gRPC."""

import gzip
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import (
    ExportTraceServiceRequest,
    ExportTraceServiceResponse,
)

from tests.support.waiting import eventually

_KINDS = ["unspecified", "internal", "server", "client", "producer", "consumer"]


@dataclass
class Span:
    name: str
    kind: str
    trace_id: str
    span_id: str
    parent_id: str
    start: int
    end: int
    is_error: bool
    status_message: str
    attributes: dict
    events: list  # (name, attributes)
    links: list  # (trace id, span id)
    resource: dict


class Collector:
    def __init__(self):
        self.spans = []
        self.payloads = []  # the bytes of each export, for searching
        self.headers = []
        self.turns_down = None  # "busy", "invalid" or, over HTTP, "slow" or "slow and busy": its answer to exports
        self.turned_down = 0
        self._stops = []

    def env(self, protocol="http/protobuf"):
        """Starts listening, and returns the variables that make a gateway export here promptly."""
        port = self._serve_grpc() if protocol == "grpc" else self._serve_http()
        return {
            "OTEL_EXPORTER_OTLP_ENDPOINT": f"http://127.0.0.1:{port}",
            "OTEL_EXPORTER_OTLP_PROTOCOL": protocol,
            "OTEL_BSP_SCHEDULE_DELAY": "20",
        }

    def traces(self, count=1, trace_id=None):
        """Waits for that many requests, and returns the spans of each, its server span first, oldest request first."""
        eventually(lambda: len(self._servers(trace_id)) >= count)
        return [self._family(server) for server in sorted(self._servers(trace_id), key=lambda span: span.start)]

    def close(self):
        for stop in self._stops:
            stop()

    def _servers(self, trace_id):
        return [span for span in self.spans if span.kind == "server" and trace_id in (None, span.trace_id)]

    def _family(self, span):
        children = [each for each in self.spans if (each.trace_id, each.parent_id) == (span.trace_id, span.span_id)]
        return [span, *(each for child in children for each in self._family(child))]

    def _trouble(self):
        trouble = self.turns_down
        self.turned_down += bool(trouble)
        return trouble

    def _receive(self, payload, headers):
        self.payloads.append(payload)
        self.headers.append({name.lower(): value for name, value in headers})
        self.spans += [
            _span(span, _attributes(batch.resource))
            for batch in ExportTraceServiceRequest.FromString(payload).resource_spans
            for scope in batch.scope_spans
            for span in scope.spans
        ]
        return ExportTraceServiceResponse().SerializeToString()

    def _serve_http(self):
        collector = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body = self.rfile.read(int(self.headers["content-length"]))
                if (trouble := collector._trouble()) == "slow":
                    self.rfile.read()  # until the exporter gives up
                    return
                if trouble == "slow and busy":
                    time.sleep(0.8)
                status = {"busy": 503, "slow and busy": 503, "invalid": 400, None: 200}[trouble]
                if self.path == "/v1/traces" and status == 200:
                    zipped = self.headers["content-encoding"] == "gzip"
                    collector._receive(gzip.decompress(body) if zipped else body, self.headers.items())
                self.send_response(status if self.path == "/v1/traces" else 404)
                self.send_header("content-length", "0")
                if trouble == "slow and busy":
                    self.send_header("retry-after", "0")
                self.end_headers()

            def log_message(self, *_):
                pass

        server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        self._stops += [server.shutdown, server.server_close]
        return server.server_port

    def _serve_grpc(self):
        import grpc

        @grpc.unary_unary_rpc_method_handler
        def export(body, call):
            if trouble := self._trouble():
                call.abort(grpc.StatusCode.UNAVAILABLE if trouble == "busy" else grpc.StatusCode.INVALID_ARGUMENT, "")
            return self._receive(body, call.invocation_metadata())

        service = "opentelemetry.proto.collector.trace.v1.TraceService"
        server = grpc.server(ThreadPoolExecutor(1), [grpc.method_handlers_generic_handler(service, {"Export": export})])
        port = server.add_insecure_port("127.0.0.1:0")
        server.start()
        self._stops.append(lambda: server.stop(None))
        return port


def _span(span, resource):
    return Span(
        name=span.name,
        kind=_KINDS[span.kind],
        trace_id=span.trace_id.hex(),
        span_id=span.span_id.hex(),
        parent_id=span.parent_span_id.hex(),
        start=span.start_time_unix_nano,
        end=span.end_time_unix_nano,
        is_error=span.status.code == span.status.STATUS_CODE_ERROR,
        status_message=span.status.message,
        attributes=_attributes(span),
        events=[(event.name, _attributes(event)) for event in span.events],
        links=[(link.trace_id.hex(), link.span_id.hex()) for link in span.links],
        resource=resource,
    )


def _attributes(owner):
    return {pair.key: _value(pair.value) for pair in owner.attributes}


def _value(value):
    kind = value.WhichOneof("value")
    return (
        [_value(each) for each in value.array_value.values] if kind == "array_value" else kind and getattr(value, kind)
    )
