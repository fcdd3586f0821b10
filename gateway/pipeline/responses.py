"""The headers of a response, and a refusal in the client's own error format."""

import math
from urllib.parse import quote

from gateway.dialects import exact_json
from gateway.pipeline.client import Headers
from gateway.pipeline.exchange import Exchange
from gateway.pipeline.refusal import Refusal
from gateway.upstream.response import Response

JSON = (b"content-type", b"application/json")
EVENT_STREAM = (b"content-type", b"text/event-stream")

_NOT_RELAYED = frozenset(
    b"connection keep-alive transfer-encoding trailer upgrade content-length content-encoding date server alt-svc "
    b"set-cookie strict-transport-security".split()
)
_PRINTABLE = "".join(map(chr, range(0x20, 0x7F)))


def relayed_headers(response: Response) -> Headers:
    return [
        header
        for header in response.headers
        if header[0] not in _NOT_RELAYED and not header[0].startswith((b"x-tidegate-", b"access-control-"))
    ]


def own_headers(exchange: Exchange, billed: bool = False) -> Headers:
    headers = dict(exchange.headers)
    if exchange.flags:
        headers["x-tidegate-flags"] = ",".join(exchange.flags)
    if billed:
        dollars, nanos = divmod(exchange.cost, 10**9)
        headers["x-tidegate-cost-usd"] = f"{dollars}.{nanos:09d}".rstrip("0").rstrip(".")
    values = "".join(headers.values())
    # Some values hold a client's text, such as a model's name or a JSON key.
    if not (values.isascii() and values.isprintable()):
        headers = {name: quote(value, _PRINTABLE, errors="replace") for name, value in headers.items()}
    return [(name.encode(), value.strip().encode()) for name, value in headers.items()]


def stream_headers(exchange: Exchange) -> Headers:
    response = exchange.attempts[-1].response if exchange.attempts else None
    streaming = response is not None and response.is_success and exchange.attempts[-1].reason != "side"
    relayed = relayed_headers(response) if response and streaming else [EVENT_STREAM]
    # Without the last, nginx holds a stream back until its buffer is full.
    return [*relayed, *own_headers(exchange), (b"x-accel-buffering", b"no")]


async def send_refusal(exchange: Exchange, refusal: Refusal) -> None:
    client, dialect, codex = exchange.client, exchange.dialect, exchange.inbound.from_codex
    exchange.refusal, exchange.status = refusal, refusal.status
    if client.started and exchange.side_call:
        return  # The server then breaks the connection. An error event would become part of a file.
    if client.started:
        await client.write(dialect.error_event(refusal.status, refusal.code, refusal.message, codex), more=False)
        return
    exchange.headers["x-tidegate-error"] = refusal.code
    if refusal.status == 408:
        exchange.headers["connection"] = "close"
    if not refusal.waiting_helps:
        exchange.headers["x-should-retry"] = "false"
    elif refusal.retry_after is not None or refusal.status == 429:
        exchange.headers["retry-after"] = str(max(math.ceil(refusal.retry_after or 0), 1))
    # Codex retries every other status, whatever the headers say. It needs 426 to give up on a WebSocket.
    status = 400 if codex and not refusal.waiting_helps and refusal.status != 426 else refusal.status
    body = exact_json.dumps(dialect.error_body(status, refusal.code, refusal.message))
    await client.respond(status, [JSON, *own_headers(exchange, billed=exchange.cost > 0)], body)
