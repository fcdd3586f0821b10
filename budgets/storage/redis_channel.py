"""One connection to one Redis server, with pipelining, a timeout and a breaker."""

import asyncio
import hashlib
import logging
import re
from collections.abc import Awaitable, Callable
from typing import Any, NamedTuple

import hiredis
from redis.asyncio.connection import Connection
from redis.exceptions import (
    NoPermissionError,
    NoScriptError,
    OutOfMemoryError,
    ReadOnlyError,
    RedisError,
    ResponseError,
)

from budgets.patience import patient_timeout
from budgets.storage.errors import FaultLog, StateUnavailable

log = logging.getLogger(__name__)

Argument = str | bytes | int | float
Command = tuple[Argument, ...]

_MAX_BATCH = 512
_MAX_QUEUED = 50_000
_PROBE_SECONDS = 0.25
_OUTAGES = re.compile(
    r"^(BUSY|MISCONF|NOREPLICAS|MASTERDOWN|OOM) |unauthenticated|user executing the script|ACL failure"
)
CONNECTION_ERRORS = (RedisError, OSError, StateUnavailable)  # OSError covers TimeoutError


class Script:
    """Lua that Redis runs atomically."""

    def __init__(self, lua: str) -> None:
        self.lua = lua
        self.sha = hashlib.sha1(lua.encode(), usedforsecurity=False).hexdigest()


class _Call(NamedTuple):
    command: Command
    script: Script | None
    reply: asyncio.Future[Any]


class Channel:
    """Sends the commands of one loop tick in one write, in order.

    A command whose reply is lost is never sent again: it may have run. After a failure the breaker opens. Calls then
    fail at once, and a probe in the background closes it, so that only the first callers wait for a frozen server.
    """

    def __init__(self, name: str, locate: Callable[[], Awaitable[Connection]], timeout: float) -> None:
        self._name = name
        self._locate = locate
        self._timeout = timeout
        self._connection: Connection | None = None
        self._loaded: set[str] = set()
        self._queue: list[_Call] = []
        self._worker: asyncio.Task[None] | None = None
        self._outage: str | None = None
        self._faults = FaultLog()

    def submit(self, command: Command, script: Script | None = None) -> asyncio.Future[Any]:
        """With a script, `command` is what follows it in EVAL. The command is sent even if the future is cancelled."""
        loop = asyncio.get_running_loop()
        call = _Call(command, script, loop.create_future())
        if self._outage or len(self._queue) >= _MAX_QUEUED:
            call.reply.set_exception(StateUnavailable(self._outage or f"{self._name} has too many commands waiting"))
        else:
            self._queue.append(call)
            if self._worker is None:
                self._worker = loop.create_task(self._work())
        return call.reply

    async def close(self) -> None:
        """Lets queued commands finish, unless the server is down."""
        while self._worker and not self._outage:
            await asyncio.sleep(0.001)
        self._outage = f"the connection to {self._name} is closed"
        if worker := self._worker:
            worker.cancel()
            await asyncio.wait([worker])
        await self._disconnect()

    async def _work(self) -> None:
        try:
            while self._queue:
                batch: list[_Call] = []
                try:
                    connection = await self._connected()
                    batch, self._queue = self._queue[:_MAX_BATCH], self._queue[_MAX_BATCH:]
                    async with patient_timeout(self._timeout):
                        await self._exchange(connection, batch)
                except Exception as error:
                    await self._ride_out(error, sent=batch)
        finally:
            self._worker = None

    async def _connected(self) -> Connection:
        if connection := self._connection:
            try:
                if connection.is_connected and self._is_current(connection) and not await connection.can_read():
                    return connection
            except RedisError:
                pass  # closed while idle; nothing was sent, so a new connection is safe
            await self._disconnect()
        self._connection = connection = await self._locate()  # which times each sentinel by itself
        async with patient_timeout(self._timeout):
            await connection.connect()  # type: ignore[no-untyped-call]
        self._loaded.clear()
        return connection

    def _is_current(self, connection: Connection) -> bool:
        return True

    async def _exchange(self, connection: Connection, batch: list[_Call]) -> None:
        # The connection's own packer checks each argument in Python, which costs more than the rest of a call.
        packed = [hiredis.pack_command(self._spelled(call)) for call in batch]  # type: ignore[arg-type]
        await connection.send_packed_command(b"".join(packed), check_health=False)
        again = []
        demoted = False
        for call in batch:
            try:
                reply = await connection.read_response()
            except NoScriptError:  # flushed, and so known not to have run
                self._loaded.clear()
                again.append(call)
            except ResponseError as error:
                demoted |= isinstance(error, ReadOnlyError)
                _fail(call, self._faults.unavailable(f"{self._name} refuses: {error}") if _is_outage(error) else error)
            else:
                if not call.reply.done():
                    call.reply.set_result(reply)
        self._queue[:0] = again
        if demoted:
            await self._disconnect()

    def _spelled(self, call: _Call) -> Command:
        if call.script is None:
            return call.command
        if call.script.sha in self._loaded:
            return ("EVALSHA", call.script.sha, *call.command)
        self._loaded.add(call.script.sha)
        return ("EVAL", call.script.lua, *call.command)

    async def _ride_out(self, error: Exception, sent: list[_Call]) -> None:
        self._outage = outage = f"{self._name} is unavailable: {str(error) or 'no answer in time'}"
        log.warning("%s", outage)
        for call in sent:
            _fail(call, StateUnavailable(outage, maybe_applied=True))
        for call in self._queue:
            _fail(call, StateUnavailable(outage))
        self._queue = []
        while not await self._probe():
            await asyncio.sleep(_PROBE_SECONDS)
        self._outage = None
        log.info("%s is back", self._name)

    async def _probe(self) -> bool:
        await self._disconnect()
        try:
            connection = await self._connected()
            async with patient_timeout(self._timeout):
                await connection.send_command("PING")
                await connection.read_response()
        except CONNECTION_ERRORS:
            return False
        return True

    async def _disconnect(self) -> None:
        connection, self._connection = self._connection, None
        if connection:
            await connection.disconnect(nowait=True)


def _is_outage(error: ResponseError) -> bool:
    return isinstance(error, ReadOnlyError | OutOfMemoryError | NoPermissionError) or bool(_OUTAGES.search(str(error)))


def _fail(call: _Call, error: Exception) -> None:
    if not call.reply.done():
        call.reply.set_exception(error)
