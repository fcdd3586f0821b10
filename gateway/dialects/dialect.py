"""The interface that every wire format stands behind."""

import re
from abc import ABC, abstractmethod
from typing import Any, ClassVar, Literal

from budgets.usage import Usage
from gateway.dialects import exact_json, sse
from gateway.dialects.document import Document, dig
from gateway.dialects.reply import Reply
from gateway.dialects.sse import Frame
from gateway.dialects.view import MAX_COUNT, RequestView, whole_number

Api = Literal["openai", "anthropic", "gemini"]

UNREADABLE = (ValueError, TypeError, KeyError, IndexError, AttributeError, RecursionError)
"""What a provider's reply of the wrong shape raises."""
_TOO_LONG = re.compile(r"context (?:length|size|window)|too long", re.IGNORECASE)


class ReplyReader(ABC):
    """Turns a provider's JSON into parts of a `Reply`. It raises on a shape that it cannot police."""

    def __init__(self, reply: Reply, request: RequestView, hide_usage: bool = False) -> None:
        self.reply = reply
        self._request = request
        self._hide_usage = hide_usage

    @abstractmethod
    def read_whole(self, frame: Frame, body: Any) -> None: ...

    @abstractmethod
    def read_event(self, frame: Frame, event: dict[str, Any]) -> None: ...

    def read_done(self, frame: Frame) -> None:
        """Takes a `[DONE]` line."""
        frame.final = True

    def _fail(self, error: Any) -> None:
        self.reply.error = str(dig(error, "message") or error)
        self.reply.prompt_was_too_long = is_too_long_a_prompt(error)


class Dialect(ABC):
    name: ClassVar[str]
    api: ClassVar[Api]
    view: ClassVar[type[RequestView]]
    reader: ClassVar[type[ReplyReader]]
    path: ClassVar[str]
    operation: ClassVar[str] = "chat"
    """Its name in OpenTelemetry's GenAI conventions."""
    conversational: ClassVar[bool] = True
    """A call is a step of a run."""
    has_history: ClassVar[bool] = True
    keep_alive: ClassVar[bytes] = b": keep-alive\n\n"

    def view_of(self, document: Document, client_path: str) -> RequestView:
        return self.view(document)

    def upstream_path(self, request: RequestView, client_path: str) -> str:
        """The path at the provider, from `/v1` on."""
        return self.path

    @abstractmethod
    def error_body(self, status: int, code: str, message: str) -> dict[str, Any]: ...

    def error_event(self, status: int, code: str, message: str, codex: bool = False) -> bytes:
        """An error in mid-stream, in the form that makes this dialect's SDK raise."""
        return sse.encode(None, exact_json.dumps(self.error_body(status, code, message)))


class OpenAIDialect(Dialect):
    api = "openai"

    def error_body(self, status: int, code: str, message: str) -> dict[str, Any]:
        kind = _OPENAI_ERROR_TYPES.get(status, "server_error" if status >= 500 else "invalid_request_error")
        return {"error": {"message": message, "type": kind, "param": None, "code": code}}


_OPENAI_ERROR_TYPES = {
    401: "authentication_error",
    402: "billing_error",
    403: "permission_error",
    429: "rate_limit_error",
}


def is_too_long_a_prompt(error: Any) -> bool:
    """Of an error inside a 200 response. A 400 alone does not show it: vLLM and Groq also give faults one."""
    code = dig(error, "code")
    is_a_400 = code == 400 or dig(error, "type") == "invalid_request_error"
    return bool(code == "context_length_exceeded" or (is_a_400 and _TOO_LONG.search(str(dig(error, "message")))))


def index_of(choice: dict[str, Any], position: int) -> int:
    """A choice whose index is missing, or no number, is known by its place."""
    return index if type(index := choice.get("index")) is int else position


def count(usage: Any, *path: str) -> int:
    """A token count from a provider's usage object; zero where it is absent."""
    for name in path:
        if type(usage) is not dict or (usage := usage.get(name)) is None:
            return 0
    return usage if type(usage) is int and 0 <= usage < MAX_COUNT else whole_number(usage) or 0


def reconciled(counted: Usage, total: int) -> Usage:
    """Some proxies leave cached tokens out of the input; xAI and Gemini on Chat leave reasoning out of the output."""
    surplus = total - counted.input_tokens - counted.output_tokens
    cached = counted.cache_read_tokens + counted.cache_write_tokens
    if counted.cache_read_tokens > counted.input_tokens or surplus == cached > 0:
        return counted._replace(input_tokens=counted.input_tokens + cached)
    if cached > counted.input_tokens:  # only the writes are left out
        return counted._replace(input_tokens=counted.input_tokens + counted.cache_write_tokens)
    if surplus > 0 and counted.input_tokens:
        return counted._replace(output_tokens=counted.output_tokens + surplus, reasoning_tokens=surplus)
    return counted
