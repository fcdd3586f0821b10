"""Calls over kept-alive connections. The pool follows no redirect and keeps no cookie."""

from collections import defaultdict
from functools import partial

import httpx

from gateway.config.providers import Timeouts
from gateway.upstream.connection import Connection
from gateway.upstream.dialing import Origin, dial
from gateway.upstream.response import Idle, Response


class Pool:
    """A call never queues for a connection: `limits.max_requests` is what bounds them."""

    def __init__(self) -> None:
        self._idle: defaultdict[Origin, Idle] = defaultdict(dict)

    async def call(self, origin: Origin, head: bytes, body: bytes, timeouts: Timeouts, patience: float) -> Response:
        """Waits `patience` seconds for the first byte. Raises httpx's transport errors."""
        idle = self._idle[origin]
        connection = _take(idle)
        while True:
            connection = connection or await dial(origin, timeouts.connect_seconds, partial(_forget, idle))
            try:
                await connection.call(head, body, patience, timeouts.silence_seconds)
                return Response(connection, idle)
            except BaseException as error:
                connection.abort()
                if not (isinstance(error, httpx.ReadError) and connection.was_stale):
                    raise
                connection = None  # A new one cannot be stale, so a call is sent twice at most.

    def close(self) -> None:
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
