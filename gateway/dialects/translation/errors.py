"""A provider's error in the client's format, with its wording kept: agents match on it to recover."""

from typing import Any

from gateway.dialects import exact_json, sse
from gateway.dialects.dialect import Dialect, is_too_long_a_prompt
from gateway.dialects.document import dig
from gateway.dialects.segments import string

_STATUSES = {
    "invalid_request_error": 400,
    "authentication_error": 401,
    "permission_error": 403,
    "rate_limit_error": 429,
    "overloaded_error": 503,
}


def error_bytes(client: Dialect, status: int, raw: bytes) -> bytes:
    try:
        body = exact_json.loads_reply(raw)
    except ValueError:
        body = raw[:1000].decode(errors="replace")
    error = dig(body, "error") or dig(body, 0, "error") or body  # Gemini wraps its errors in a list
    return exact_json.dumps(client.error_body(status, *_code_and_message(error)))


def error_document(client: Dialect, error: Any) -> dict[str, Any]:
    return client.error_body(_status(error), *_code_and_message(error))


def error_frames(client: Dialect, error: Any) -> list[sse.Frame]:
    return sse.SseParser().feed(client.error_event(_status(error), *_code_and_message(error)))


def _status(error: Any) -> int:
    return 400 if is_too_long_a_prompt(error) else _STATUSES.get(string(dig(error, "type")), 502)


def _code_and_message(error: Any) -> tuple[str, str]:
    code = string(dig(error, "code")) or string(dig(error, "type")) or "upstream_error"
    return code, string(dig(error, "message")) or string(error) or exact_json.dumps_text(error)[:1000]
