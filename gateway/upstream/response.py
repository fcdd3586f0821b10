"""A provider's response. httpx's own request and response objects would cost as much as a guard."""

from collections.abc import AsyncIterator

import httpx

from gateway.pipeline.refusal import AttemptFailed
from gateway.upstream.connection import Connection

Idle = dict[Connection, None]


class Response:
    """Its headers have come. Read the body once, and always close it."""

    __slots__ = ("_connection", "_idle", "_is_encoded", "content_type", "headers", "is_success", "status")

    def __init__(self, connection: Connection, idle: Idle) -> None:
        self._connection, self._idle = connection, idle
        self.status, self.is_success = connection.status, connection.status < 300
        self.headers = connection.headers
        """With names in lower case."""
        by_name = dict(self.headers)
        self.content_type = by_name.get(b"content-type", b"").lower()
        self._is_encoded = b"content-encoding" in by_name

    def header(self, name: bytes) -> str:
        return dict(self.headers).get(name, b"").decode("latin-1")

    def chunks(self) -> AsyncIterator[bytes]:
        # The gateway asks for no compression, so a decoder is rarely needed.
        body = self._connection.body()
        if self._is_encoded:
            return httpx.Response(self.status, headers=self.headers, content=body).aiter_bytes()
        return body

    async def read(self, max_size: int) -> bytes:
        if not self._is_encoded and (whole := self._connection.whole_body(max_size)) is not None:
            return whole
        chunks, size = [], 0
        async for chunk in self.chunks():
            chunks.append(chunk)
            size += len(chunk)
            if size > max_size:
                message = f"The provider's response is larger than the limit of {max_size:d} bytes."
                raise AttemptFailed("broken", message)
        return b"".join(chunks)

    def time_out(self) -> None:
        self._connection.time_out()

    def close(self) -> None:
        if self._connection.finish():
            self._idle[self._connection] = None


def redirected(response: Response, provider: str) -> AttemptFailed:
    """Passed on, a redirect would take the client and its Tidegate key to a place that nothing guards."""
    problem = f"The provider `{provider}` answered {response.status}, a redirect, which the gateway does not follow."
    return AttemptFailed("broken", f"{problem} If the provider has moved, correct its `base_url`.")


def failure_of(error: httpx.HTTPError, provider: str) -> AttemptFailed:
    if isinstance(error, httpx.ConnectError):
        return AttemptFailed("connect", f"The provider `{provider}` cannot be reached: {error}. Try again.")
    if isinstance(error, httpx.TimeoutException):
        return AttemptFailed("timeout", f"The provider `{provider}` did not answer in time. Try again.")
    return AttemptFailed("broken", f"The connection to the provider `{provider}` broke. Try again.")
