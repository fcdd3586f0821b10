"""Anthropic Messages."""

from typing import Any

from gateway.dialects import exact_json, sse
from gateway.dialects.dialect import Dialect
from gateway.dialects.messages.reader import MessagesReader
from gateway.dialects.messages.view import MessagesView

_ERROR_TYPES = {
    401: "authentication_error",
    402: "billing_error",
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
    429: "rate_limit_error",
    503: "overloaded_error",
    504: "timeout_error",
}


class Messages(Dialect):
    name = "messages"
    api = "anthropic"
    path = "/v1/messages"
    view = MessagesView
    reader = MessagesReader
    keep_alive = sse.encode(b"ping", b'{"type": "ping"}')

    def error_body(self, status: int, code: str, message: str) -> dict[str, Any]:
        kind = _ERROR_TYPES.get(status, "api_error" if status >= 500 else "invalid_request_error")
        return {"type": "error", "error": {"type": kind, "message": message, "code": code}}

    def error_event(self, status: int, code: str, message: str, codex: bool = False) -> bytes:
        return sse.encode(b"error", exact_json.dumps(self.error_body(status, code, message)))


MESSAGES = Messages()
