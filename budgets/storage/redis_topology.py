"""Which server a command goes to: the only one, the master that Sentinel names, or the owner of a key's slot."""

import asyncio
import contextlib
import time
from typing import Any

from redis.asyncio.connection import Connection, SSLConnection
from redis.crc import REDIS_CLUSTER_HASH_SLOTS, key_slot
from redis.exceptions import AskError, ClusterDownError, MovedError, TryAgainError

from budgets.patience import patient_timeout
from budgets.storage.errors import FaultLog, StateUnavailable
from budgets.storage.redis_channel import CONNECTION_ERRORS, Argument, Channel, Command, Script
from budgets.storage.redis_url import Address, RedisUrl

_MAX_REDIRECTS = 6
_REMAP_SECONDS = 0.5


def _connection(url: RedisUrl, address: Address, *, to_sentinel: bool = False) -> Connection:
    options = url.sentinel_login if to_sentinel else {**url.login, "db": url.db}
    kind = Connection if url.tls is None else SSLConnection
    # Callers time whole batches, which is cheaper than a timer for each reply.
    untimed: dict[str, Any] = {"socket_timeout": None, "socket_connect_timeout": None}
    return kind(host=address[0], port=address[1], protocol=2, **untimed, **options, **(url.tls or {}))


async def _ask_any(url: RedisUrl, addresses: list[Address], *command: str) -> tuple[Address, Any]:
    """The first answer that is not empty. The server that gave it moves to the front of `addresses`."""
    problem = ""
    for address in list(addresses):
        connection = _connection(url, address, to_sentinel=url.master_name is not None)
        try:
            async with patient_timeout(url.timeout):
                await connection.send_command(*command)
                if answer := await connection.read_response():
                    addresses.sort(key=lambda other: other != address)
                    return address, answer
            problem = "the answer was empty"
        except CONNECTION_ERRORS as error:
            problem = str(error) or "no answer in time"
        finally:
            await connection.disconnect(nowait=True)
    raise StateUnavailable(f"no Redis server answered {' '.join(command)}: {problem}")


def direct_channel(url: RedisUrl, address: Address) -> Channel:
    async def locate() -> Connection:
        return _connection(url, address)

    return Channel(f"Redis at {address[0]}:{address[1]}", locate, url.timeout)


class SentinelChannel(Channel):
    """Keeps asking for the master: after a planned failover the old one takes writes for a while, and loses them."""

    def __init__(self, url: RedisUrl, master_name: str) -> None:
        super().__init__(f"the Redis master {master_name}", self._locate_master, url.timeout)
        self._url, self._master_name, self._sentinels = url, master_name, list(url.addresses)
        self._master: Address | None = None
        self._watcher: asyncio.Task[None] | None = None

    async def close(self) -> None:
        await super().close()
        if self._watcher:
            self._watcher.cancel()
            await asyncio.wait([self._watcher])

    def _is_current(self, connection: Connection) -> bool:
        return (connection.host, connection.port) == self._master

    async def _locate_master(self) -> Connection:
        self._watcher = self._watcher or asyncio.create_task(self._watch())
        return _connection(self._url, await self._ask())

    async def _ask(self) -> Address:
        question = "SENTINEL", "GET-MASTER-ADDR-BY-NAME", self._master_name
        _, (host, port) = await _ask_any(self._url, self._sentinels, *question)
        self._master = host.decode(), int(port)
        return self._master

    async def _watch(self) -> None:
        while True:
            await asyncio.sleep(_REMAP_SECONDS)
            with contextlib.suppress(StateUnavailable):  # the master may well outlive its sentinels
                await self._ask()


class Cluster:
    """Follows redirects, which say that a command has not run, and repeats nothing else."""

    def __init__(self, url: RedisUrl) -> None:
        self._url = url
        self._known = list(url.addresses)
        self._owners: list[Address | None] = []
        self._channels: dict[Address, Channel] = {}
        self._mapping: asyncio.Task[None] | None = None
        self._mapped_at = 0.0
        self._problem = "the Redis cluster has no owner for a slot"
        self._faults = FaultLog()

    async def send(self, key: Argument, command: Command, script: Script | None) -> Any:
        slot = key_slot(key if isinstance(key, bytes) else str(key).encode())
        if not self._owners:
            await asyncio.shield(self._remap())
        address, asking = self._owners[slot] if self._owners else None, False
        try:
            for attempt in range(_MAX_REDIRECTS):
                if address is None:
                    raise self._faults.unavailable(self._problem)
                channel = self._channel(address)
                if asking:
                    channel.submit(("ASKING",)).add_done_callback(asyncio.Future.exception)
                try:
                    return await channel.submit(command, script)
                except AskError as redirect:
                    address, asking = (redirect.host or address[0], redirect.port), not isinstance(redirect, MovedError)
                    if not asking:
                        self._owners[slot] = address
                except TryAgainError:
                    await asyncio.sleep(0.02 * (attempt + 1))
                except ClusterDownError as error:
                    raise self._faults.unavailable(f"the Redis cluster is down: {error}") from None
            raise self._faults.unavailable(f"the Redis cluster is moving slot {slot}")
        except StateUnavailable:
            self._remap()
            raise

    async def masters(self) -> list[Channel]:
        self._mapped_at = 0.0
        await asyncio.shield(self._remap())
        if not self._owners:
            raise StateUnavailable(self._problem)
        return [self._channel(address) for address in set(self._owners) if address]

    async def close(self) -> None:
        if self._mapping:
            self._mapping.cancel()
            await asyncio.wait([self._mapping])
        for channel in list(self._channels.values()):
            await channel.close()

    def _channel(self, address: Address) -> Channel:
        if address not in self._channels:
            self._channels[address] = direct_channel(self._url, address)
        return self._channels[address]

    def _remap(self) -> asyncio.Task[None]:
        if self._mapping is None or (self._mapping.done() and time.monotonic() - self._mapped_at > _REMAP_SECONDS):
            self._mapping = asyncio.create_task(self._read_map())
        return self._mapping

    async def _read_map(self) -> None:
        try:
            asked, ranges = await _ask_any(self._url, self._known, "CLUSTER", "SLOTS")
        except StateUnavailable as error:
            self._problem = str(error)
            return
        finally:
            self._mapped_at = time.monotonic()
        owners: list[Address | None] = [None] * REDIS_CLUSTER_HASH_SLOTS
        members = [asked, *self._url.addresses]
        for first, last, *nodes in ranges:
            addresses = [(host.decode() if host else asked[0], port) for host, port, *_ in nodes]
            owners[first : last + 1] = [addresses[0]] * (last + 1 - first)
            members += addresses
        self._owners, self._known = owners, list(dict.fromkeys(members))
        for address in self._channels.keys() - set(owners):
            await self._channels.pop(address).close()
