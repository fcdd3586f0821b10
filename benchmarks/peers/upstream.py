"""The process behind every gateway: the scripted provider, which here also counts exported traces."""

import asyncio
import json
import sys

import uvloop
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.trace.v1.trace_pb2 import Span

from benchmarks.peers.workloads import answer_to
from gateway.demo.provider import Call, Gate, Provider, Raw, Received, Reply, Usage

CHUNK_INTERVAL = 0.001


class Upstream:
    def __init__(self, port: int) -> None:
        self._traces = self._spans = 0
        self._gate: Gate | None = None
        self.provider = Provider(port, record=False)
        self.provider.always(self._reply)
        self.provider.side_calls = {
            "/v1/traces": self._count_spans,
            "/exported": lambda _: Raw(json.dumps({"traces": self._traces, "spans": self._spans}).encode()),
            "/hold": self._hold,
            "/release": self._release,
        }

    def _reply(self, request: Received) -> Reply:
        tokens, call = answer_to(request.json, request.output_limit or 0)
        half = len(tokens) // 2
        return Reply(
            *tokens[:half],
            *([self._gate] if self._gate else []),
            *tokens[half:],
            *([Call(call.name, [call.arguments], call.id)] if call else []),
            usage=Usage(len(request.body) // 4, len(tokens), cache_read_tokens=len(request.body) // 5 if call else 0),
            pace=CHUNK_INTERVAL if request.stream else 0,
        )

    def _count_spans(self, request: Received) -> Raw:
        batches = ExportTraceServiceRequest.FromString(request.body).resource_spans
        kinds = [span.kind for batch in batches for scope in batch.scope_spans for span in scope.spans]
        self._spans += len(kinds)
        self._traces += kinds.count(Span.SPAN_KIND_SERVER)
        return Raw(headers={"content-type": "application/x-protobuf"})

    def _hold(self, _: Received) -> Raw:
        """From now on replies stop half way, until they are released."""
        self._gate = Gate()
        return Raw(b"{}")

    def _release(self, _: Received) -> Raw:
        if self._gate:
            self._gate.open()
        self._gate = None
        return Raw(b"{}")


if __name__ == "__main__":
    asyncio.set_event_loop_policy(uvloop.EventLoopPolicy())
    Upstream(int(sys.argv[1])).provider.serve()
