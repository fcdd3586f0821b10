"""Opens a connection: directly or through an HTTP proxy's tunnel, with TLS where the URL asks for it."""

import asyncio
import contextlib
import os
import socket
import ssl
from base64 import b64encode
from collections.abc import Callable
from functools import cache
from ipaddress import ip_address
from typing import NamedTuple
from urllib.request import getproxies_environment, proxy_bypass

import aiohappyeyeballs
import httpx

from budgets.patience import patient_timeout
from gateway.upstream.connection import Connection

_NEXT_ADDRESS_SECONDS = 0.25
_MAX_PROXY_ANSWER = 2**16
_PROBE_SECONDS = 60  # a NAT forgets a silent connection within minutes, and a model may think for longer


class Origin(NamedTuple):
    """What connections must have in common to stand in for each other."""

    host: str
    port: int
    tls: bool
    proxy: str | None = None

    @classmethod
    def of(cls, url: httpx.URL, proxy: str | None = None) -> "Origin":
        tls, host = url.scheme == "https", url.raw_host.decode()
        return cls(host, url.port or (443 if tls else 80), tls, proxy or (_https_proxy(host) if tls else None))


def _https_proxy(host: str) -> str | None:
    proxy = getproxies_environment().get("https")
    if not proxy or is_loopback(host) or proxy_bypass(host):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


async def dial(origin: Origin, seconds: float, when_lost: Callable[[Connection], None]) -> Connection:
    loop = asyncio.get_running_loop()
    try:
        async with patient_timeout(seconds):
            opened = await (_tunnel(origin, _proxy_url(origin.proxy)) if origin.proxy else _socket(origin))
            _, connection = await loop.create_connection(
                lambda: Connection(when_lost),
                sock=opened,
                ssl=_tls() if origin.tls else None,
                server_hostname=origin.host if origin.tls else None,
            )
    except OSError as error:
        raise httpx.ConnectError(_cause(error) + (", by way of the proxy" if origin.proxy else "")) from error
    return connection


@cache
def _tls() -> ssl.SSLContext:
    system = ssl.get_default_verify_paths()
    # Some builds of Python, as on macOS, find no certificates. Those get the ones that the SDKs use.
    return ssl.create_default_context() if system.cafile or system.capath else httpx.create_ssl_context(trust_env=False)


def _proxy_url(text: str) -> httpx.URL:
    with contextlib.suppress(httpx.InvalidURL):
        if (url := httpx.URL(text)).scheme == "http" and url.host:
            return url
    raise httpx.ConnectError("the gateway's HTTPS_PROXY is not an http:// URL")


async def _socket(origin: Origin) -> socket.socket:
    addresses = await asyncio.get_running_loop().getaddrinfo(origin.host, origin.port, type=socket.SOCK_STREAM)
    opened = await aiohappyeyeballs.start_connection(addresses, happy_eyeballs_delay=_NEXT_ADDRESS_SECONDS)
    opened.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    opened.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    if idle_option := getattr(socket, "TCP_KEEPIDLE", None) or getattr(socket, "TCP_KEEPALIVE", None):
        opened.setsockopt(socket.IPPROTO_TCP, idle_option, _PROBE_SECONDS)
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
    if error.errno and not isinstance(error, ConnectionRefusedError | TimeoutError):
        return os.strerror(error.errno).lower()
    return "connecting timed out" if isinstance(error, TimeoutError) else "the connection was refused"
