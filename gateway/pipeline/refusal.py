"""The ways in which a request ends without an answer."""

from typing import Literal

STATUSES = {
    "invalid_request": 400,
    "unsupported_route": 400,
    "prefix_mutated": 400,
    "request_too_large": 413,
    "invalid_key": 401,
    "iteration_limit": 402,
    "token_budget": 402,
    "cost_budget": 402,
    "deadline": 402,
    "tool_call_limit": 402,
    "loop_detected": 402,
    "injection_blocked": 403,
    "pii_blocked": 403,
    "tool_denied": 403,
    "not_permitted": 403,
    "output_invalid": 422,
    "rate_limited": 429,
    "budget_held": 429,
    "internal_error": 500,
    "upstream_error": 502,
    "state_unavailable": 503,
    "overloaded": 503,
    "upstream_timeout": 504,
}


class Refusal(Exception):
    """The message says what happened, the limit, the spend and what to do next. It is shown, but never stored."""

    def __init__(self, code: str, message: str, *, retry_after: float | None = None, status: int | None = None) -> None:
        super().__init__(message)
        self.code = code
        self.message = message
        self.retry_after = retry_after
        self.status = status or STATUSES[code]

    @property
    def waiting_helps(self) -> bool:
        return self.status == 429 or self.status > 500


FailureKind = Literal["connect", "timeout", "status", "error_event", "broken"]


class AttemptFailed(Exception):
    """A provider gave no answer. For `status`, its response is here to be passed on if no other attempt follows."""

    def __init__(self, kind: FailureKind, message: str, body: bytes = b"") -> None:
        super().__init__(message)
        self.kind = kind
        self.message = message
        self.body = body

    def as_refusal(self) -> Refusal:
        return Refusal("upstream_timeout" if self.kind == "timeout" else "upstream_error", self.message)


class Skipped(Exception):
    """A fallback that a budget does not admit. That ends no run: the failure before it may pass."""


class ClientGone(Exception):
    """The client hung up, or stopped reading."""
