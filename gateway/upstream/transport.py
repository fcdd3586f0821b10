"""The connections to providers, and what is known of their health."""

from functools import lru_cache

import httpx

from gateway.pipeline.exchange import Exchange
from gateway.pipeline.refusal import Refusal
from gateway.upstream.addressing import headers_for, url_for
from gateway.upstream.dialing import Origin
from gateway.upstream.health import Health
from gateway.upstream.pool import Pool
from gateway.upstream.response import Response
from gateway.upstream.target import Target


class Transport:
    def __init__(self) -> None:
        self.health = Health()

    async def start(self) -> None:
        self._pool = Pool()

    async def close(self) -> None:
        self._pool.close()

    async def send(
        self,
        exchange: Exchange,
        target: Target,
        method: str,
        path: str,
        body: bytes,
        rewritten: bool = False,
        first_byte_seconds: float | None = None,
    ) -> Response:
        """`path` is percent-encoded and starts with its API's version. Returns when the headers have come."""
        provider, timeouts = target.provider, target.provider.timeouts
        proxy = provider.proxy.get_secret_value() if provider.proxy else None
        origin, opening = _address(method, url_for(exchange, target, path, rewritten), proxy)
        lines = [opening, *map(b": ".join, headers_for(exchange, target, rewritten))]
        if body or method not in ("GET", "HEAD", "DELETE"):
            lines.append(b"content-length: %d" % len(body))
        head, patience = b"\r\n".join(lines) + b"\r\n\r\n", first_byte_seconds or timeouts.first_byte_seconds
        response = await self._pool.call(origin, head, body, timeouts, patience)
        if not response.is_success:
            response.headers = [(name, target.hide_key(value)) for name, value in response.headers]
        return response


@lru_cache(maxsize=256)
def _address(method: str, text: str, proxy: str | None) -> tuple[Origin, bytes]:
    """Where to connect, and the request line with the `host` header."""
    try:
        url = httpx.URL(text)
    except httpx.InvalidURL:
        raise Refusal("invalid_request", "The request's URL is too long, or holds a control character.") from None
    return Origin.of(url, proxy), b"%s %s HTTP/1.1\r\nhost: %s" % (method.encode(), url.raw_path, url.netloc)
