"""OpenAI Responses."""

from gateway.dialects import exact_json, sse
from gateway.dialects.dialect import OpenAIDialect
from gateway.dialects.responses.reader import ResponsesReader
from gateway.dialects.responses.view import CompactionView, ResponsesView


class Responses(OpenAIDialect):
    name = "responses"
    path = "/v1/responses"
    view = ResponsesView
    reader = ResponsesReader

    def error_event(self, status: int, code: str, message: str, codex: bool = False) -> bytes:
        if codex:
            # The one failure that Codex shows to its user and does not retry.
            error = {"code": "server_error" if status >= 500 else "invalid_prompt", "message": message}
            failed = {"type": "response.failed", "response": {"object": "response", "status": "failed", "error": error}}
            return sse.encode(b"response.failed", exact_json.dumps(failed))
        # The flat fields are the documented event; only the nested `error` makes the SDK raise.
        flat = {"type": "error", "code": code, "message": message, "param": None}
        return sse.encode(b"error", exact_json.dumps(flat | self.error_body(status, code, message)))


class Compaction(Responses):
    """Provider-side compaction: budgeted and billed, but not a step of a run."""

    name = "compaction"
    path = "/v1/responses/compact"
    view = CompactionView
    conversational = False


RESPONSES = Responses()
COMPACTION = Compaction()
