"""httpx's transport interface over aiohttp's connection pool, with timeouts that cost nothing per chunk."""

import asyncio
from collections.abc import AsyncIterator
from functools import lru_cache
from time import monotonic
from typing import NamedTuple

import aiohttp
import httpx
from yarl import URL

_IDLE_SECONDS = 30
_NO_AUTO_HEADERS = ("User-Agent", "Accept", "Accept-Encoding", "Content-Type")


class Call(NamedTuple):
    """A request's `call` extension."""

    url: URL
    connect_seconds: float
    first_byte_seconds: float
    silence_seconds: float
    proxy: str | None


class Connections(httpx.AsyncBaseTransport):
    def __init__(self) -> None:
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=_IDLE_SECONDS),
            cookie_jar=aiohttp.DummyCookieJar(),
            skip_auto_headers=_NO_AUTO_HEADERS,
            auto_decompress=False,
        )

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        call: Call = request.extensions["call"]
        deadline = monotonic() + call.first_byte_seconds
        try:
            async with asyncio.timeout(call.first_byte_seconds):
                response = await self._session.request(
                    request.method,
                    call.url,
                    headers=[(name.decode(), value.decode(errors="replace")) for name, value in request.headers.raw],
                    data=request.read() or None,
                    allow_redirects=False,
                    timeout=_connect_timeout(call.connect_seconds),
                    proxy=call.proxy,
                )
        except (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError, aiohttp.ClientHttpProxyError) as error:
            raise httpx.ConnectError(type(error).__name__) from error
        except TimeoutError as error:
            raise httpx.ReadTimeout("no response") from error
        except aiohttp.ClientError as error:
            raise httpx.ReadError(type(error).__name__) from error
        body = _Body(response, deadline, call.silence_seconds)
        return httpx.Response(response.status, headers=response.raw_headers, stream=body, request=request)

    async def aclose(self) -> None:
        await self._session.close()


@lru_cache(maxsize=64)
def _connect_timeout(seconds: float) -> aiohttp.ClientTimeout:
    return aiohttp.ClientTimeout(connect=seconds)


class _Body(httpx.AsyncByteStream):
    """Each read only moves a deadline; one timer looks at it. Time spent on a slow client is not silence."""

    def __init__(self, response: aiohttp.ClientResponse, deadline: float, silence: float) -> None:
        self._response, self._silence = response, silence
        self._deadline: float | None = deadline
        self._timer: asyncio.TimerHandle | None = None

    async def __aiter__(self) -> AsyncIterator[bytes]:
        content, silence = self._response.content, self._silence
        if not content.is_eof():
            self._watch()
        try:
            while chunk := await content.readany():
                self._deadline = None
                yield chunk
                self._deadline = monotonic() + silence
        except (aiohttp.ClientError, aiohttp.http.HttpProcessingError) as error:
            raise httpx.ReadError(type(error).__name__) from error

    async def aclose(self) -> None:
        if self._timer is not None:
            self._timer.cancel()
        self._response.release()

    def _watch(self) -> None:
        left = self._silence if self._deadline is None else self._deadline - monotonic()
        content = self._response.content
        if left <= 0 and not content.is_eof():
            content.set_exception(httpx.ReadTimeout("silence"))
        elif not content.is_eof():
            self._timer = asyncio.get_running_loop().call_later(min(left, self._silence), self._watch)
