"""Any bytes from a provider give a response that a client can be sent, or a transport error, however they are cut."""

import asyncio
import contextlib

import httpx
from uvicorn.protocols.http.httptools_impl import HEADER_RE, HEADER_VALUE_RE, STATUS_LINE

from gateway.upstream.connection import Connection
from gateway.upstream.response import Response

MAX_SIZE = 300
SEEDS = [
    b"\x05HTTP/1.1 200 OK\r\nContent-Length: 5\r\nx-a: b\r\n\r\nhello",
    b"\x07HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n"
    b"2;a\r\nhe\r\n0\r\nx: 1\r\n\r\n",
    b"\x02HTTP/1.0 503 No\r\nConnection: close\r\n\r\nhello",
    b"\x09HTTP/1.1 101 Go\r\nConnection: upgrade\r\nUpgrade: a\r\n\r\n",
]

_loop = asyncio.new_event_loop()


class _Wire(asyncio.Transport):
    closed = False

    def writelines(self, _: object) -> None:
        pass

    def abort(self) -> None:
        self.closed = True

    def is_closing(self) -> bool:
        return self.closed


async def response_with(body: bytes) -> Response:
    """A provider's answer, for the targets that fuzz what reads it."""
    connection = Connection(lambda _: None)
    connection.connection_made(_Wire())
    asyncio.get_running_loop().call_soon(connection.data_received, b"HTTP/1.1 200 OK\r\n\r\n" + body)
    await connection.call(b"POST / HTTP/1.1\r\n\r\n", b"", 600, 600)
    connection.connection_lost(None)
    return Response(connection, {})


def check(data: bytes) -> None:
    size, wire = max(data[:1] + b"\x01"), data[1:]
    cut, whole = (_loop.run_until_complete(_response(wire, each)) for each in (size, MAX_SIZE))
    assert cut == whole, (wire, size, cut, whole)
    if whole:
        status, headers, _ = whole
        assert status >= 200 and status in STATUS_LINE, wire
        assert not any(HEADER_RE.search(name) or HEADER_VALUE_RE.search(value) for name, value in headers), wire


async def _response(data: bytes, size: int) -> tuple[int, list[tuple[bytes, bytes]], bytes] | None:
    connection, wire = Connection(lambda _: None), _Wire()
    connection.connection_made(wire)

    async def read() -> tuple[int, list[tuple[bytes, bytes]], bytes] | None:
        with contextlib.suppress(httpx.TransportError):
            await connection.call(b"POST / HTTP/1.1\r\n\r\n", b"", 600, 600)
            return connection.status, connection.headers, b"".join([chunk async for chunk in connection.body()])
        return None

    reading = asyncio.create_task(read())
    await asyncio.sleep(0)
    for start in range(0, len(data), size):
        if not wire.closed:
            connection.data_received(data[start : start + size])
        if start % 3 == 0:
            await asyncio.sleep(0)
    connection.connection_lost(None)
    return await asyncio.wait_for(reading, 60)
