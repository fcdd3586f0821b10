"""The connections to providers, and what is known of their health."""

from functools import lru_cache
from typing import TYPE_CHECKING

import httpx
from yarl import URL

from gateway.pipeline.exchange import Exchange
from gateway.upstream.addressing import headers_for, url_for
from gateway.upstream.connections import Call, Connections
from gateway.upstream.health import Health
from gateway.upstream.target import Target

if TYPE_CHECKING:
    from gateway.services import Services


class Transport:
    def __init__(self, services: "Services") -> None:
        self.health = Health()

    async def start(self) -> None:
        self._connections = Connections()

    async def close(self) -> None:
        await self._connections.aclose()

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
        url, address = _parsed(url_for(exchange, target, path, rewritten))
        call = Call(
            address,
            timeouts.connect_seconds,
            first_byte_seconds or timeouts.first_byte_seconds,
            timeouts.silence_seconds,
            provider.proxy.get_secret_value() if provider.proxy else None,
        )
        headers = headers_for(exchange, target, rewritten)
        request = httpx.Request(method, url, headers=headers, stream=httpx.ByteStream(body), extensions={"call": call})
        return await self._connections.handle_async_request(request)


@lru_cache(maxsize=256)
def _parsed(url: str) -> tuple[httpx.URL, URL]:
    parsed = httpx.URL(url)
    return parsed, URL(str(parsed), encoded=True)
