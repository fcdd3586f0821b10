"""What the four wire formats have in common."""

import json
from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

from gateway.demo.provider.generation import Event, Generation, unique

Json = dict[str, Any]


@dataclass(frozen=True)
class Verbatim:
    """JSON text that is embedded untouched, so that a script controls how numbers are spelled."""

    text: str


class Frame(NamedTuple):
    data: Json | Verbatim
    event: str | None = None


def encode(value: object) -> bytes:
    verbatim: dict[str, str] = {}

    def stand_in(item: Verbatim) -> str:
        verbatim[token := unique("verbatim")] = item.text
        return token

    text = json.dumps(value, ensure_ascii=False, separators=(",", ":"), default=stand_in)
    for token, original in verbatim.items():
        text = text.replace(f'"{token}"', original.replace("\n", " "))
    return text.encode(errors="backslashreplace")  # a lone surrogate becomes its JSON escape


class Wire(ABC):
    """Writes one generation in one dialect."""

    def __init__(self, generation: Generation) -> None:
        self.generation = generation
        self.request = generation.request
        self.reply = generation.reply

    @property
    def reports_usage(self) -> bool:
        return self.reply.report_usage

    @abstractmethod
    def whole(self) -> Json: ...

    @abstractmethod
    def opening(self) -> Iterable[Frame]: ...

    @abstractmethod
    def frames(self, event: Event) -> Iterable[Frame]: ...

    @abstractmethod
    def closing(self) -> Iterable[Frame]: ...

    def error(self, status: int, message: str) -> Frame:
        return Frame(error_body(self.request.api, status, message))


# By status: OpenAI's type, OpenAI's code, Anthropic's type, Google's status.
_ERRORS = {
    400: ("invalid_request_error", None, "invalid_request_error", "INVALID_ARGUMENT"),
    401: ("invalid_request_error", "invalid_api_key", "authentication_error", "UNAUTHENTICATED"),
    403: ("invalid_request_error", None, "permission_error", "PERMISSION_DENIED"),
    404: ("invalid_request_error", None, "not_found_error", "NOT_FOUND"),
    429: ("requests", "rate_limit_exceeded", "rate_limit_error", "RESOURCE_EXHAUSTED"),
    500: ("server_error", "server_error", "api_error", "INTERNAL"),
    503: ("server_error", "server_is_overloaded", "overloaded_error", "UNAVAILABLE"),
    529: ("server_error", "server_is_overloaded", "overloaded_error", "UNAVAILABLE"),
}


def error_body(api: str, status: int, message: str) -> Json:
    openai_type, openai_code, anthropic_type, google_status = _ERRORS.get(status) or _ERRORS[status // 100 * 100]
    if api == "anthropic":
        return {"type": "error", "error": {"type": anthropic_type, "message": message}, "request_id": unique("req_")}
    if api == "gemini":
        return {"error": {"code": status, "message": message, "status": google_status}}
    return {"error": {"message": message, "type": openai_type, "param": None, "code": openai_code}}


def openai_logprobs(tokens: list[str]) -> list[Json]:
    entries = [
        {"token": token, "logprob": -0.25, "bytes": list(token.encode(errors="replace"))} for token in tokens if token
    ]
    return [{**entry, "top_logprobs": [entry]} for entry in entries]
