"""The store in a SQLite file."""

import asyncio
import logging
import math
import time
from collections.abc import AsyncIterator, Iterable, Sequence
from functools import partial
from sqlite3 import Connection
from typing import Any

from budgets.storage.errors import StateUnavailable
from budgets.storage.sqlite import Database, blob
from gateway.state.store import Entry, Page, Row, name_bytes, name_text

log = logging.getLogger(__name__)

# An index on `expires` would cost every request a page. The sweep walks the table instead.
_VERSIONS = [
    """
    CREATE TABLE store_rows (key BLOB NOT NULL UNIQUE, expires REAL NOT NULL, value BLOB NOT NULL);
    CREATE TABLE store_collections (name BLOB PRIMARY KEY, expires REAL NOT NULL) WITHOUT ROWID;
    CREATE INDEX store_collections_by_expiry ON store_collections (expires);
    CREATE TABLE store_entries (
        collection BLOB NOT NULL, member BLOB NOT NULL, score REAL NOT NULL, value BLOB NOT NULL,
        UNIQUE (collection, member)
    );
    CREATE INDEX store_entries_by_score ON store_entries (collection, score, member);
    """
]
_GET = "SELECT value FROM store_rows WHERE key = ? AND expires > ?"
_PUT = (
    "INSERT INTO store_rows VALUES (?, ?, ?)"
    " ON CONFLICT (key) DO UPDATE SET expires = excluded.expires, value = excluded.value"
)
_DELETE = "DELETE FROM store_rows WHERE key = ?"
_ADD = "REPLACE INTO store_entries VALUES (?, ?, ?, ?)"
_ENTRIES = "SELECT member, score, value FROM store_entries WHERE collection = ?"

_BATCH = 500
_SWEEP_IDLE_SECONDS = 1.0
_SWEEP_BUSY_SECONDS = 0.02


class SqliteStore:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._sweeper: asyncio.Task[None] | None = None
        self._swept_to = 0
        database.migrate("store", _VERSIONS)

    async def get(self, key: str) -> bytes | None:
        return self._database.read(lambda db: _value(db, key))

    async def get_many(self, keys: Sequence[str]) -> list[bytes | None]:
        return self._database.read(lambda db: [_value(db, key) for key in keys])

    async def put(self, key: str, value: bytes, ttl: float | None = None) -> None:
        await self.put_many([(key, value, ttl)])

    async def put_many(self, rows: Iterable[tuple[str, bytes, float | None]], delete: Iterable[str] = ()) -> None:
        fresh = [(blob(name_bytes(key)), _expiry(ttl), blob(value)) for key, value, ttl in rows]
        stale = [(name_bytes(key),) for key in delete] if delete else []

        def write(db: Connection) -> None:
            if stale:
                db.executemany(_DELETE, stale)
            db.executemany(_PUT, fresh)

        await self._database.write(write)

    async def delete(self, *keys: str) -> None:
        await self.put_many((), keys)

    async def swap(self, key: str, expected: bytes | None, value: bytes | None, ttl: float | None = None) -> bool:
        def write(db: Connection) -> bool:
            if _value(db, key) != expected:
                return False
            if value is None:
                db.execute(_DELETE, (name_bytes(key),))
            else:
                db.execute(_PUT, (name_bytes(key), _expiry(ttl), value))
            return True

        return await self._database.write(write)

    async def add(self, collection: str, *entries: Entry, ttl: float | None = None) -> None:
        def write(db: Connection) -> None:
            name = _writable(db, collection)
            db.executemany(_ADD, [(name, name_bytes(member), score, value) for member, score, value in entries])
            if ttl is None:
                db.execute("DELETE FROM store_collections WHERE name = ?", (name,))
            else:
                db.execute("REPLACE INTO store_collections VALUES (?, ?)", (name, _expiry(ttl)))

        await self._database.write(write)

    async def swap_entry(self, collection: str, expected: bytes | None, entry: Entry) -> bool:
        def write(db: Connection) -> bool:
            name, member = _writable(db, collection), name_bytes(entry.member)
            found = db.execute(f"{_ENTRIES} AND member = ?", (name, member)).fetchone()
            if (found[2] if found else None) != expected:
                return False
            db.execute(_ADD, (name, member, entry.score, entry.value))
            return True

        return await self._database.write(write)

    async def entry(self, collection: str, member: str) -> Entry | None:
        found = self._select(collection, f"{_ENTRIES} AND member = ?", name_bytes(member))
        return _entries(found)[0] if found else None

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
        order = "score DESC, member DESC" if reverse else "score, member"
        query = f"{_ENTRIES} AND score BETWEEN ? AND ? ORDER BY {order} LIMIT ? OFFSET ?"
        return _entries(self._select(collection, query, low, high, -1 if limit is None else limit, offset))

    async def count(self, collection: str) -> int:
        found = self._select(collection, "SELECT count(*) FROM store_entries WHERE collection = ?")
        return int(found[0][0]) if found else 0

    async def remove(self, collection: str, *members: str) -> int:
        def write(db: Connection) -> int:
            name = _writable(db, collection)
            pairs = [(name, name_bytes(member)) for member in members]
            return db.executemany("DELETE FROM store_entries WHERE collection = ? AND member = ?", pairs).rowcount

        return await self._database.write(write)

    async def trim(self, collection: str, *, below: float = -math.inf, keep: int | None = None) -> int:
        def remove_lowest(db: Connection, under: float, limit: int) -> int:
            lowest = "SELECT rowid FROM store_entries WHERE collection = ? AND score < ? ORDER BY score, member LIMIT ?"
            arguments = (_writable(db, collection), under, limit)
            return db.execute(f"DELETE FROM store_entries WHERE rowid IN ({lowest})", arguments).rowcount

        def remove_surplus(db: Connection, keep: int) -> int:
            query = "SELECT count(*) FROM store_entries WHERE collection = ?"
            (size,) = db.execute(query, (name_bytes(collection),)).fetchone()
            return remove_lowest(db, math.inf, max(0, min(size - keep, _BATCH)))

        steps = [partial(remove_lowest, under=below, limit=_BATCH)] if below > -math.inf else []
        if keep is not None:
            steps.append(partial(remove_surplus, keep=keep))
        total = 0
        for step in steps:
            removed = _BATCH
            while removed == _BATCH:  # in batches, so that requests go on meanwhile
                removed = await self._database.write(step)
                total += removed
        return total

    async def claim(self, collection: str, *, due: float, until: float, limit: int) -> list[Entry]:
        def write(db: Connection) -> list[Entry]:
            name = _writable(db, collection)
            query = f"{_ENTRIES} AND score <= ? ORDER BY score, member LIMIT ?"
            claimed = [(member, until, value) for member, _, value in db.execute(query, (name, due, limit))]
            db.executemany(_ADD, [(name, *row) for row in claimed])
            return _entries(claimed)

        # An idle queue is polled without taking the write lock.
        return await self._database.write(write) if await self.entries(collection, high=due, limit=1) else []

    async def export(self) -> AsyncIterator[Row | Page]:
        last = 0
        query = "SELECT rowid, key, value, expires FROM store_rows WHERE rowid > ? ORDER BY rowid LIMIT ?"
        while rows := self._query(query, last, _BATCH):
            last = rows[-1][0]
            for _, key, value, expires in rows:
                if expires > time.time():
                    yield Row(name_text(key), value, _remaining(expires))
        for (name,) in self._query("SELECT DISTINCT collection FROM store_entries"):
            ((expires,),) = self._query("SELECT expires FROM store_collections WHERE name = ?", name) or [(math.inf,)]
            collection, order = name_text(name), "ORDER BY member LIMIT ?"
            rows = self._select(collection, f"{_ENTRIES} {order}", _BATCH)
            while rows:
                yield Page(collection, _entries(rows), _remaining(expires))
                rows = self._select(collection, f"{_ENTRIES} AND member > ? {order}", rows[-1][0], _BATCH)

    async def start(self) -> None:
        self._sweeper = asyncio.create_task(self._keep_sweeping())

    async def close(self) -> None:
        if self._sweeper:
            self._sweeper.cancel()
            await asyncio.wait([self._sweeper])

    async def sweep(self) -> int:
        """Looks at the next batch of rows, and deletes what has expired. Returns how much that was."""
        now, first = time.time(), self._swept_to
        ((last, expired),) = self._query(
            "SELECT max(rowid), total(expires <= ?)"
            " FROM (SELECT rowid, expires FROM store_rows WHERE rowid > ? ORDER BY rowid LIMIT ?)",
            *(now, first, _BATCH),
        )
        self._swept_to = last or 0
        collections = self._query("SELECT name FROM store_collections WHERE expires <= ? LIMIT ?", now, _BATCH // 5)

        def write(db: Connection) -> None:
            db.execute("DELETE FROM store_rows WHERE rowid BETWEEN ? AND ? AND expires <= ?", (first, last, now))
            for (name,) in collections:
                _writable(db, name_text(name))

        if expired or collections:
            await self._database.write(write)
        return int(expired) + len(collections)

    async def _keep_sweeping(self) -> None:
        found = 0
        while True:
            # Hurrying while there is much to delete keeps up with any rate of writes.
            await asyncio.sleep(_SWEEP_BUSY_SECONDS if found > _BATCH // 10 else _SWEEP_IDLE_SECONDS)
            try:
                found = await self.sweep()
            except StateUnavailable as error:
                found = 0
                log.debug("expired rows stay for now: %s", error)

    def _query(self, query: str, *arguments: object) -> list[Any]:
        return self._database.read(lambda db: db.execute(query, arguments).fetchall())

    def _select(self, collection: str, query: str, *arguments: object) -> list[Any]:
        name = name_bytes(collection)
        return [] if self._database.read(lambda db: _has_expired(db, name)) else self._query(query, name, *arguments)


def _value(db: Connection, key: str) -> bytes | None:
    found: tuple[bytes] | None = db.execute(_GET, (blob(name_bytes(key)), time.time())).fetchone()
    return found[0] if found else None


def _expiry(ttl: float | None) -> float:
    return math.inf if ttl is None else time.time() + ttl


def _remaining(expires: float) -> float | None:
    return None if expires == math.inf else expires - time.time()


def _entries(rows: Iterable[tuple[bytes, float, bytes]]) -> list[Entry]:
    return [Entry(name_text(member), score, value) for member, score, value in rows]


def _has_expired(db: Connection, name: bytes) -> bool:
    query = "SELECT 1 FROM store_collections WHERE name = ? AND expires <= ?"
    return db.execute(query, (name, time.time())).fetchone() is not None


def _writable(db: Connection, collection: str) -> bytes:
    """The collection's stored name. If it has expired it is emptied, so that a write cannot revive old entries."""
    name = name_bytes(collection)
    if _has_expired(db, name):
        db.execute("DELETE FROM store_entries WHERE collection = ?", (name,))
        db.execute("DELETE FROM store_collections WHERE name = ?", (name,))
    return name
