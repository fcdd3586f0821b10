"""The connections to providers, and what is known of their health."""

from functools import lru_cache

import httpx

from gateway.pipeline.exchange import Exchange
from gateway.pipeline.refusal import Refusal
from gateway.upstream.addressing import headers_for, url_for
from gateway.upstream.dialing import Origin
from gateway.upstream.health import Health
from gateway.upstream.pool import Call, Pool
from gateway.upstream.target import Target


class Transport:
    def __init__(self) -> None:
        self.health = Health()

    async def start(self) -> None:
        self._pool = Pool()

    async def close(self) -> None:
        await self._pool.aclose()

    async def send(
        self,
        exchange: Exchange,
        target: Target,
        method: str,
        path: str,
        body: bytes,
        rewritten: bool = False,
        first_byte_seconds: float | None = None,
    ) -> httpx.Response:
        """`path` is percent-encoded and starts with its API's version. Returns when the headers have come."""
        provider, timeouts = target.provider, target.provider.timeouts
        proxy = provider.proxy.get_secret_value() if provider.proxy else None
        url, origin, opening = _address(method, url_for(exchange, target, path, rewritten), proxy)
        patience = first_byte_seconds or timeouts.first_byte_seconds
        call = Call(origin, opening, timeouts.connect_seconds, patience, timeouts.silence_seconds)
        headers = headers_for(exchange, target, rewritten)
        request = httpx.Request(method, url, headers=headers, stream=httpx.ByteStream(body), extensions={"call": call})
        response = await self._pool.handle_async_request(request)
        if response.status_code >= 300:
            hidden = [(name, target.hide_key(value)) for name, value in response.headers.raw]
            response.headers = httpx.Headers(hidden, encoding=response.headers.encoding)
        return response


@lru_cache(maxsize=256)
def _address(method: str, text: str, proxy: str | None) -> tuple[httpx.URL, Origin, bytes]:
    try:
        url = httpx.URL(text)
    except httpx.InvalidURL:
        raise Refusal("invalid_request", "The request's URL is too long, or holds a control character.") from None
    return url, Origin.of(url, proxy), b"%s %s HTTP/1.1\r\nhost: %s" % (method.encode(), url.raw_path, url.netloc)
