"""The connections to providers."""

from typing import TYPE_CHECKING

import httpx
from httpx_aiohttp import AiohttpTransport

from gateway.pipeline.exchange import Exchange
from gateway.upstream.target import Target

if TYPE_CHECKING:
    from gateway.services import Services

_NOT_FORWARDED = frozenset(
    b"host connection keep-alive te trailer transfer-encoding upgrade expect content-length content-encoding "
    b"accept-encoding cookie proxy-authorization".split()
)
_CREDENTIALS = (b"authorization", b"x-api-key", b"x-goog-api-key")
_KEY_HEADERS = {
    "openai": (b"authorization", "Bearer "),
    "anthropic": (b"x-api-key", ""),
    "gemini": (b"x-goog-api-key", ""),
}


class Transport:
    def __init__(self, services: "Services") -> None:
        self._transport = AiohttpTransport(limits=httpx.Limits(max_connections=None, keepalive_expiry=30))

    async def start(self) -> None:
        pass

    async def close(self) -> None:
        await self._transport.aclose()

    async def send(self, exchange: Exchange, target: Target, method: str, path: str, body: bytes) -> httpx.Response:
        """`path` is percent-encoded and starts with its API's version. Returns when the headers have come."""
        provider, inbound = target.provider, exchange.inbound
        headers = [
            header
            for header in inbound.raw_headers
            if header[0] not in _NOT_FORWARDED and not header[0].startswith(b"x-tidegate-")
        ]
        if provider.api_key is not None:
            name, scheme = _KEY_HEADERS[provider.api]
            headers = [header for header in headers if header[0] not in _CREDENTIALS]
            headers.append((name, (scheme + provider.api_key.get_secret_value()).encode()))
        url = provider.base_url.rstrip("/") + (path.removeprefix("/v1") if provider.api == "openai" else path)
        if inbound.query:
            url += "?" + inbound.query.decode("latin-1")
        timeout = {"connect": 10.0, "read": 600.0}
        request = httpx.Request(method, url, headers=headers, content=body, extensions={"timeout": timeout})
        return await self._transport.handle_async_request(request)
