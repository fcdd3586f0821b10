"""httpx's transport interface over kept-alive connections. It follows no redirect and keeps no cookie."""

from collections import defaultdict
from collections.abc import AsyncIterator
from functools import partial
from typing import NamedTuple

import httpx

from gateway.upstream.connection import Connection
from gateway.upstream.dialing import Origin, dial

Idle = dict[Connection, None]


class Call(NamedTuple):
    """A request's `call` extension."""

    origin: Origin
    opening: bytes
    """The request line and the `host` header."""
    connect_seconds: float
    first_byte_seconds: float
    silence_seconds: float


class Pool(httpx.AsyncBaseTransport):
    """A call never queues for a connection: `limits.max_requests` is what bounds them."""

    def __init__(self) -> None:
        self._idle: defaultdict[Origin, Idle] = defaultdict(dict)

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        call: Call = request.extensions["call"]
        idle, content = self._idle[call.origin], request.read()
        lines = [call.opening, *map(b": ".join, request.headers.raw)]
        if content or request.method not in ("GET", "HEAD", "DELETE"):
            lines.append(b"content-length: %d" % len(content))
        head, connection = b"\r\n".join(lines) + b"\r\n\r\n", _take(idle)
        while True:
            connection = connection or await dial(call.origin, call.connect_seconds, partial(_forget, idle))
            try:
                await connection.call(head, content, call.first_byte_seconds, call.silence_seconds)
                break
            except BaseException as error:
                connection.abort()
                if not (isinstance(error, httpx.ReadError) and connection.was_stale):
                    raise
                connection = None  # A new one cannot be stale, so a call is sent twice at most.
        body = _Body(connection, idle)
        response = httpx.Response(connection.status, headers=connection.headers, stream=body, request=request)
        response.headers.encoding = "latin-1"  # httpx would decode every header to guess it.
        return response

    async def aclose(self) -> None:
        for idle in self._idle.values():
            while connection := _take(idle):
                connection.abort()


def _take(idle: Idle) -> Connection | None:
    """The one used last, which the provider is least likely to be closing."""
    while idle:
        if (connection := idle.popitem()[0]).is_open:
            return connection
    return None


def _forget(idle: Idle, connection: Connection) -> None:
    idle.pop(connection, None)


class _Body(httpx.AsyncByteStream):
    def __init__(self, connection: Connection, idle: Idle) -> None:
        self._connection, self._idle = connection, idle

    def __aiter__(self) -> AsyncIterator[bytes]:
        return self._connection.body()

    async def aclose(self) -> None:
        if self._connection.finish():
            self._idle[self._connection] = None
