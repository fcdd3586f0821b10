"""Opens a connection: directly or through an HTTP proxy's tunnel, with TLS where the URL asks for it."""

import asyncio
import socket
import ssl
from base64 import b64encode
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import aiohappyeyeballs
import httpx

from gateway.upstream.connection import Connection

_NEXT_ADDRESS_SECONDS = 0.25
_MAX_PROXY_ANSWER = 2**16


class Origin(NamedTuple):
    """What connections must have in common to stand in for each other."""

    host: str
    port: int
    tls: bool
    proxy: str | None = None

    @classmethod
    def of(cls, url: httpx.URL, proxy: str | None = None) -> "Origin":
        tls = url.scheme == "https"
        return cls(url.raw_host.decode(), url.port or (443 if tls else 80), tls, proxy)


async def dial(origin: Origin, seconds: float, when_lost: Callable[[Connection], None]) -> Connection:
    loop = asyncio.get_running_loop()
    try:
        async with asyncio.timeout(seconds):
            opened = await (_tunnel(origin, httpx.URL(origin.proxy)) if origin.proxy else _socket(origin))
            _, connection = await loop.create_connection(
                lambda: Connection(when_lost),
                sock=opened,
                ssl=_tls() if origin.tls else None,
                server_hostname=origin.host if origin.tls else None,
            )
    except OSError as error:
        raise httpx.ConnectError(_cause(error)) from error
    return connection


@cache
def _tls() -> ssl.SSLContext:
    return ssl.create_default_context()


async def _socket(origin: Origin) -> socket.socket:
    addresses = await asyncio.get_running_loop().getaddrinfo(origin.host, origin.port, type=socket.SOCK_STREAM)
    opened = await aiohappyeyeballs.start_connection(addresses, happy_eyeballs_delay=_NEXT_ADDRESS_SECONDS)
    opened.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return opened


async def _tunnel(origin: Origin, proxy: httpx.URL) -> socket.socket:
    place = f"[{origin.host}]:{origin.port}" if ":" in origin.host else f"{origin.host}:{origin.port}"
    lines = [f"CONNECT {place} HTTP/1.1", f"host: {place}"]
    if proxy.userinfo:
        lines.append("proxy-authorization: Basic " + b64encode(f"{proxy.username}:{proxy.password}".encode()).decode())
    loop, opened, answer = asyncio.get_running_loop(), await _socket(Origin.of(proxy)), b""
    try:
        await loop.sock_sendall(opened, "\r\n".join([*lines, "", ""]).encode())
        while b"\r\n\r\n" not in answer and (more := await loop.sock_recv(opened, _MAX_PROXY_ANSWER - len(answer))):
            answer += more
        if not answer.partition(b" ")[2].startswith(b"2"):
            raise httpx.ConnectError("the proxy refused the tunnel")
    except BaseException:
        opened.close()
        raise
    return opened


def _cause(error: OSError) -> str:
    """In words that hold no address: they are shown to callers."""
    if isinstance(error, ssl.SSLError):
        return f"TLS failed ({error.reason})"
    if isinstance(error, socket.gaierror):
        return "its name is unknown"
    return "connecting timed out" if isinstance(error, TimeoutError) else "the connection was refused"
