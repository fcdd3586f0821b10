"""The store in Redis. A collection is a sorted set of members and a hash of their values, in one cluster slot."""

import asyncio
import contextlib
import logging
import math
import secrets
from collections.abc import AsyncIterator, Iterable, Sequence
from typing import Any
from urllib.parse import quote, unquote_to_bytes

from budgets.storage.errors import StateFormatError, StateUnavailable
from budgets.storage.redis import Argument, RedisLink, Script
from gateway.state.store import Entry, Page, Row, name_bytes, name_text

log = logging.getLogger(__name__)

_FORMAT = 1
_FORMAT_KEY = "tidegate:store:format"
_GENERATION_KEY = "tidegate:{ledger}:generation"  # on a cluster, beside the budgets
_ROWS = b"tidegate:store:row:"
_BATCH = 500
_WATCH_SECONDS = 3

# In all scripts, a ttl is in milliseconds, and 0 means for ever.
_SET = """
local function set(key, value, ttl)
  if ttl == '0' then redis.call('SET', key, value) else redis.call('SET', key, value, 'PX', ttl) end
end
"""
_WITH_VALUES = """
local function with_values(pairs)
  local found = {}
  for i = 1, #pairs, 2 do found[#found + 1] = {pairs[i], pairs[i + 1], redis.call('HGET', KEYS[2], pairs[i]) or ''} end
  return found
end
"""
_PUT_MANY = Script(f"""{_SET}
for i = #ARGV / 2 + 1, #KEYS do redis.call('DEL', KEYS[i]) end
for i = 1, #ARGV / 2 do set(KEYS[i], ARGV[2 * i - 1], ARGV[2 * i]) end
""")
_SWAP = Script(f"""{_SET}
if redis.call('GET', KEYS[1]) ~= (ARGV[1] == '1' and ARGV[2]) then return 0 end
if ARGV[3] == '1' then set(KEYS[1], ARGV[4], ARGV[5]) else redis.call('DEL', KEYS[1]) end
return 1
""")
_ADD = Script("""
for i = 2, #ARGV, 3 do
  redis.call('ZADD', KEYS[1], ARGV[i + 1], ARGV[i])
  redis.call('HSET', KEYS[2], ARGV[i], ARGV[i + 2])
end
for _, key in ipairs(KEYS) do
  if ARGV[1] == '0' then redis.call('PERSIST', key) else redis.call('PEXPIRE', key, ARGV[1]) end
end
""")
_SWAP_ENTRY = Script("""
if redis.call('HGET', KEYS[2], ARGV[3]) ~= (ARGV[1] == '1' and ARGV[2]) then return 0 end
redis.call('ZADD', KEYS[1], ARGV[4], ARGV[3])
redis.call('HSET', KEYS[2], ARGV[3], ARGV[5])
return 1
""")
_ENTRY = Script(f"""{_WITH_VALUES}
local score = redis.call('ZSCORE', KEYS[1], ARGV[1])
return with_values(score and {{ARGV[1], score}} or {{}})
""")
_ENTRIES = Script(f"""{_WITH_VALUES}
return with_values(redis.call(ARGV[1], KEYS[1], ARGV[2], ARGV[3], 'WITHSCORES', 'LIMIT', ARGV[4], ARGV[5]))
""")
_SCAN = Script(f"""{_WITH_VALUES}
local step = redis.call('ZSCAN', KEYS[1], ARGV[1], 'COUNT', ARGV[2])
return {{step[1], with_values(step[2]), redis.call('PTTL', KEYS[1])}}
""")
_REMOVE = Script("""
local removed = 0
for _, member in ipairs(ARGV) do
  removed = removed + redis.call('ZREM', KEYS[1], member)
  redis.call('HDEL', KEYS[2], member)
end
return removed
""")
_TRIM = Script("""
local surplus = ARGV[2] == '' and 0 or redis.call('ZCARD', KEYS[1]) - ARGV[2]
local count = math.min(math.max(redis.call('ZCOUNT', KEYS[1], '-inf', '(' .. ARGV[1]), surplus), ARGV[3])
if count > 0 then
  redis.call('HDEL', KEYS[2], unpack(redis.call('ZRANGE', KEYS[1], 0, count - 1)))
  redis.call('ZREMRANGEBYRANK', KEYS[1], 0, count - 1)
end
return count
""")
_CLAIM = Script(f"""{_WITH_VALUES}
local due = redis.call('ZRANGEBYSCORE', KEYS[1], '-inf', ARGV[1], 'WITHSCORES', 'LIMIT', 0, ARGV[3])
for i = 1, #due, 2 do
  redis.call('ZADD', KEYS[1], ARGV[2], due[i])
  due[i + 1] = ARGV[2]
end
return with_values(due)
""")


class RedisStore:
    def __init__(self, link: RedisLink) -> None:
        self._link = link
        self._watcher: asyncio.Task[None] | None = None

    async def get(self, key: str) -> bytes | None:
        value: bytes | None = await self._link.call("GET", _row(key))
        return value

    async def get_many(self, keys: Sequence[str]) -> list[bytes | None]:
        if self._link.is_cluster or not keys:
            return await self._link.call_many([("GET", _row(key)) for key in keys])
        values: list[bytes | None] = await self._link.call("MGET", *map(_row, keys))
        return values

    async def put(self, key: str, value: bytes, ttl: float | None = None) -> None:
        await self._link.call("SET", _row(key), value, *(() if ttl is None else ("PX", _milliseconds(ttl))))

    async def put_many(self, rows: Iterable[tuple[str, bytes, float | None]], delete: Iterable[str] = ()) -> None:
        if self._link.is_cluster:
            latest = {row[0]: row for row in rows}
            deletions = [self._link.call("DEL", _row(key)) for key in delete if key not in latest]
            await asyncio.gather(*deletions, *(self.put(*row) for row in latest.values()))
            return
        keys: list[bytes] = []
        arguments: list[Argument] = []
        for key, value, ttl in rows:
            keys.append(_row(key))
            arguments += (value, _milliseconds(ttl))
        await self._link.run(_PUT_MANY, [*keys, *map(_row, delete)], arguments)

    async def delete(self, *keys: str) -> None:
        await self.put_many((), keys)

    async def swap(self, key: str, expected: bytes | None, value: bytes | None, ttl: float | None = None) -> bool:
        arguments = (*_optional(expected), *_optional(value), _milliseconds(ttl))
        return bool(await self._link.run(_SWAP, [_row(key)], arguments))

    async def add(self, collection: str, *entries: Entry, ttl: float | None = None) -> None:
        await self._run(_ADD, collection, _milliseconds(ttl), *(field for entry in entries for field in _fields(entry)))

    async def swap_entry(self, collection: str, expected: bytes | None, entry: Entry) -> bool:
        return bool(await self._run(_SWAP_ENTRY, collection, *_optional(expected), *_fields(entry)))

    async def entry(self, collection: str, member: str) -> Entry | None:
        found = _entries(await self._run(_ENTRY, collection, name_bytes(member)))
        return found[0] if found else None

    async def entries(
        self,
        collection: str,
        *,
        low: float = -math.inf,
        high: float = math.inf,
        limit: int | None = None,
        offset: int = 0,
        reverse: bool = False,
    ) -> list[Entry]:
        span = ("ZREVRANGEBYSCORE", high, low) if reverse else ("ZRANGEBYSCORE", low, high)
        return _entries(await self._run(_ENTRIES, collection, *span, offset, -1 if limit is None else limit))

    async def count(self, collection: str) -> int:
        return int(await self._link.call("ZCARD", _collection(collection)[0]))

    async def remove(self, collection: str, *members: str) -> int:
        return int(await self._run(_REMOVE, collection, *map(name_bytes, members)))

    async def trim(self, collection: str, *, below: float = -math.inf, keep: int | None = None) -> int:
        total, removed = 0, _BATCH
        while removed == _BATCH:  # in batches, so that Redis serves others meanwhile
            removed = await self._run(_TRIM, collection, below, "" if keep is None else keep, _BATCH)
            total += removed
        return total

    async def claim(self, collection: str, *, due: float, until: float, limit: int) -> list[Entry]:
        return _entries(await self._run(_CLAIM, collection, due, until, limit))

    async def export(self) -> AsyncIterator[Row | Page]:
        async for keys in self._link.scan(f"{_ROWS.decode()}*"):
            replies = await self._link.call_many([(command, key) for key in keys for command in ("GET", "PTTL")])
            for key, value, left in zip(keys, replies[::2], replies[1::2], strict=True):
                if value is not None and left != -2:
                    yield Row(name_text(key.removeprefix(_ROWS)), value, _seconds(left))
        async for keys in self._link.scan("tidegate:store:order:*"):
            for key in keys:
                collection, cursor = name_text(unquote_to_bytes(key.partition(b"{")[2][:-1])), None
                while cursor != b"0":
                    cursor, found, left = await self._run(_SCAN, collection, cursor or 0, _BATCH)
                    if found:
                        yield Page(collection, _entries(found), _seconds(left))

    async def start(self) -> None:
        _, found = await self._link.call_many([("SET", _FORMAT_KEY, _FORMAT, "NX"), ("GET", _FORMAT_KEY)])
        if int(found) > _FORMAT:
            raise StateFormatError(
                f"this Redis was written by a newer Tidegate: its store has format {int(found)}, and this version "
                f"reads up to {_FORMAT}. Upgrade Tidegate, or use another database."
            )
        self._watcher = self._watcher or asyncio.create_task(self._watch_for_loss(await self._generation()))

    async def close(self) -> None:
        if self._watcher:
            self._watcher.cancel()
            await asyncio.wait([self._watcher])

    async def _watch_for_loss(self, known: bytes) -> None:
        """A Redis that has restarted empty answers like a healthy one."""
        while True:
            await asyncio.sleep(_WATCH_SECONDS)
            with contextlib.suppress(StateUnavailable):
                if known != (known := await self._generation()):
                    log.error("Redis has lost its data: budgets count from zero, and keys made at run time may be gone")
                    await self._link.call("SET", _FORMAT_KEY, _FORMAT, "NX")

    async def _generation(self) -> bytes:
        commands = [("SET", _GENERATION_KEY, secrets.token_hex(8), "NX"), ("GET", _GENERATION_KEY)]
        generation: bytes = (await self._link.call_many(commands))[1]
        return generation

    async def _run(self, script: Script, collection: str, *arguments: Argument) -> Any:
        return await self._link.run(script, _collection(collection), arguments)


def _row(key: str) -> bytes:
    return _ROWS + name_bytes(key)


def _collection(name: str) -> tuple[str, str]:
    tag = quote(name_bytes(name), safe=":/")  # a brace in the name must not end the hash tag
    return f"tidegate:store:order:{{{tag}}}", f"tidegate:store:values:{{{tag}}}"


def _milliseconds(ttl: float | None) -> int:
    return 0 if ttl is None else max(1, round(ttl * 1000))


def _seconds(milliseconds: int) -> float | None:
    return None if milliseconds == -1 else milliseconds / 1000


def _optional(value: bytes | None) -> tuple[int, bytes]:
    return (0, b"") if value is None else (1, value)


def _fields(entry: Entry) -> tuple[Argument, ...]:
    return name_bytes(entry.member), entry.score, entry.value


def _entries(found: list[list[bytes]]) -> list[Entry]:
    return [Entry(name_text(member), float(score), value) for member, score, value in found]
