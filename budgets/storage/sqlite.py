"""A SQLite file, used straight from the event loop.

In WAL mode a commit is a few writes to the page cache, which costs less than handing the work to a thread. The two
things that can take long stay off the loop: another process's lock is retried by a timer, and checkpoints run in a
thread. A commit survives the death of the process; a power cut may lose the last second's, and corrupts nothing.
"""

import asyncio
import logging
import os
import random
import sqlite3
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from budgets.storage.errors import FaultLog, StateFormatError, StateUnavailable

T = TypeVar("T")

log = logging.getLogger(__name__)

_IDLE_TICK_SECONDS = 0.0001
_GATHER_SECONDS = 0.02
_CHECKPOINT_SECONDS = 1.0
_RESTART_LOG_AT_PAGES = 8000
_BRIEF_SECONDS = 0.05
_STORAGE_FAULTS = {
    sqlite3.SQLITE_BUSY,
    sqlite3.SQLITE_CANTOPEN,
    sqlite3.SQLITE_CORRUPT,
    sqlite3.SQLITE_FULL,
    sqlite3.SQLITE_IOERR,
    sqlite3.SQLITE_NOMEM,
    sqlite3.SQLITE_NOTADB,
    sqlite3.SQLITE_PROTOCOL,
    sqlite3.SQLITE_READONLY,
}

blob = bytearray
"""For a parameter on a hot path: sqlite3 binds it at once, and `bytes` only after a search for an adapter."""


class _Write(NamedTuple):
    work: Callable[[sqlite3.Connection], Any]
    done: asyncio.Future[Any]
    queued_at: float


def _code(error: Exception) -> int:
    return getattr(error, "sqlite_errorcode", 0) & 0xFF


class Database:
    """One process's connection to a database file that several processes may share."""

    def __init__(self, path: str | Path, *, lock_timeout: float = 5.0) -> None:
        self.path = Path(path)
        self.is_only_writer: Callable[[], bool] = lambda: False
        """Whether the running task has nobody to share a commit with, and nobody whom it could keep waiting."""
        self._lock_timeout = self._lock_patience = lock_timeout
        self._faults = FaultLog()
        self._queue: list[_Write] = []
        self._checkpointer: asyncio.Task[None] | None = None
        self._checkpoint_due: asyncio.TimerHandle | None = None
        self._checkpoints: sqlite3.Connection | None = None
        self._closed = False
        try:
            self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            # Closing any descriptor of a file drops the process's locks on it, so an existing file is left alone.
            if not self.path.exists():
                os.close(os.open(self.path, os.O_CREAT | os.O_WRONLY, 0o600))
            self._connection = self._connect(timeout=0)
            self._patiently(self._configure)
        except (OSError, sqlite3.Error) as error:
            raise StateUnavailable(f"cannot open the database {self.path}: {error}") from error

    def migrate(self, name: str, versions: Sequence[str]) -> None:
        """Brings the tables called `name` up to date; `versions[n]` is the SQL that leads from version n to n + 1.

        This waits for other processes, so call it at start.
        """

        def upgrade() -> None:
            connection = self._connection
            with connection:
                connection.execute("BEGIN IMMEDIATE")
                connection.execute("CREATE TABLE IF NOT EXISTS formats (name TEXT PRIMARY KEY, version INT NOT NULL)")
                (found,) = connection.execute("SELECT version FROM formats WHERE name = ?", (name,)).fetchone() or (0,)
                if found > len(versions):
                    raise StateFormatError(
                        f"{self.path} was written by a newer Tidegate: its {name} has format {found}, and this "
                        f"version reads up to {len(versions)}. Upgrade Tidegate, or use another database."
                    )
                for script in versions[found:]:
                    _run_script(connection, script)
                if found < len(versions):
                    connection.execute("REPLACE INTO formats VALUES (?, ?)", (name, len(versions)))

        try:
            self._patiently(upgrade)
        except sqlite3.Error as error:
            raise self._explained(error) from None

    def read(self, work: Callable[[sqlite3.Connection], T]) -> T:
        """Runs queries now. Each statement sees all that was committed before it; writers never hold it up."""
        try:
            try:
                return work(self._connection)
            except sqlite3.OperationalError as error:
                if _code(error) != sqlite3.SQLITE_BUSY:
                    raise
                # Only the recovery of a killed process's log locks readers out, and briefly.
                return self._patiently(lambda: work(self._connection), _BRIEF_SECONDS)
        except sqlite3.Error as error:
            raise self._explained(error) from None

    def write(self, work: Callable[[sqlite3.Connection], T]) -> asyncio.Future[T]:
        """Runs `work` atomically and is done once it is committed. If it raises, its own changes alone are undone.

        Writes that come together share a transaction, so `work` is undone and run again if another fails. A write still
        happens if its caller is cancelled. That of the only writer may be over when this returns.
        """
        if self._closed:
            raise StateUnavailable(f"the database {self.path} is closed")
        loop = asyncio.get_running_loop()
        done: asyncio.Future[T] = loop.create_future()
        now = time.monotonic()
        self._queue.append(_Write(work, done, now))
        if len(self._queue) == 1:
            if self.is_only_writer():
                self._flush(loop)
            else:
                loop.call_soon(self._gather, loop, now)
        return done

    async def close(self) -> None:
        """Finishes the queued writes first."""
        self._closed = True
        while self._queue:
            await asyncio.sleep(0.001)
        if self._checkpoint_due:
            self._checkpoint_due.cancel()
        if self._checkpointer:
            await self._checkpointer
        if self._checkpoints:
            self._checkpoints.close()
        self._connection.close()

    def _connect(self, timeout: float) -> sqlite3.Connection:
        return sqlite3.connect(self.path, timeout=timeout, isolation_level=None, check_same_thread=False)

    def _configure(self) -> None:
        for pragma in (
            "page_size = 2048",  # the least that keeps a usual row off overflow pages; a commit copies whole pages
            "journal_mode = WAL",
            "synchronous = NORMAL",
            "wal_autocheckpoint = 0",
            "journal_size_limit = 67108864",
            "temp_store = MEMORY",
            "secure_delete = FAST",
        ):
            self._connection.execute(f"PRAGMA {pragma}")

    def _patiently(self, work: Callable[[], T], seconds: float = 30.0) -> T:
        # SQLite's own busy handler is not called for every lock, such as the one that switches a file to WAL.
        deadline = time.monotonic() + seconds
        while True:
            try:
                return work()
            except sqlite3.OperationalError as error:
                if _code(error) != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                    raise
                time.sleep(random.uniform(0.001, 0.005))

    def _explained(self, error: Exception) -> Exception:
        if self._closed and isinstance(error, sqlite3.ProgrammingError):
            return StateUnavailable(f"the database {self.path} is closed")
        if _code(error) in _STORAGE_FAULTS:
            return self._faults.unavailable(f"cannot use the database {self.path}: {error}")
        return error

    def _gather(self, loop: asyncio.AbstractEventLoop, since: float) -> None:
        """Commits once the loop has nothing else to do, so a busy process commits seldom and an idle one at once."""
        now = time.monotonic()
        if now - since > _IDLE_TICK_SECONDS and now - self._queue[0].queued_at < _GATHER_SECONDS:
            loop.call_soon(self._gather, loop, now)
        else:
            self._flush(loop)

    def _flush(self, loop: asyncio.AbstractEventLoop, apart: bool = False) -> None:
        """A savepoint copies every page that changes, so writes are kept `apart` only once one has failed."""
        try:
            self._connection.execute("BEGIN IMMEDIATE")
        except sqlite3.Error as error:
            self._wait_for_lock(loop, error)
            return
        writes, self._queue, self._lock_patience = self._queue, [], self._lock_timeout
        outcomes: list[tuple[Any, Exception | None]]
        try:
            outcomes = [self._in_savepoint(each) if apart else (each.work(self._connection), None) for each in writes]
            self._connection.execute("COMMIT")
        except Exception as error:
            self._connection.rollback()
            if len(writes) > 1 and not apart:
                self._queue = writes
                self._flush(loop, apart=True)
                return
            outcomes = [(None, self._explained(error)) for _ in writes]
        for write, (result, failure) in zip(writes, outcomes, strict=True):
            if write.done.cancelled():
                continue
            if failure is None:
                write.done.set_result(result)
            else:
                write.done.set_exception(failure)
        if self._checkpoint_due is None:
            self._checkpoint_due = loop.call_later(_CHECKPOINT_SECONDS, self._start_checkpoint)

    def _in_savepoint(self, write: _Write) -> tuple[Any, Exception | None]:
        connection = self._connection
        connection.execute("SAVEPOINT write")
        outcome: tuple[Any, Exception | None]
        try:
            outcome = write.work(connection), None
        except Exception as error:
            if not connection.in_transaction:  # a full disk ends the whole transaction
                raise
            connection.execute("ROLLBACK TO write")
            outcome = None, self._explained(error)
        connection.execute("RELEASE write")
        return outcome

    def _wait_for_lock(self, loop: asyncio.AbstractEventLoop, error: sqlite3.Error) -> None:
        now = time.monotonic()
        patience = self._lock_patience if _code(error) == sqlite3.SQLITE_BUSY else -1
        while self._queue and now - self._queue[0].queued_at > patience:
            self._lock_patience = _BRIEF_SECONDS  # until the lock is free again, so that only the first callers wait
            if not (done := self._queue.pop(0).done).cancelled():
                done.set_exception(self._explained(error))
        if self._queue:
            waited = now - self._queue[0].queued_at
            loop.call_later(0.001 + min(waited / 10, 0.01) * random.random(), self._flush, loop)

    def _start_checkpoint(self) -> None:
        async def run() -> None:
            await asyncio.to_thread(self._checkpoint)
            self._checkpoint_due = None

        self._checkpointer = asyncio.create_task(run())

    def _checkpoint(self) -> None:
        try:
            connection = self._checkpoints = self._checkpoints or self._connect(timeout=0.1)
            [(_, pages, _)] = connection.execute("PRAGMA wal_checkpoint(PASSIVE)")
            # Under steady writes a passive checkpoint never catches up, and the log would grow for ever.
            if pages > _RESTART_LOG_AT_PAGES:
                connection.execute("PRAGMA wal_checkpoint(RESTART)").fetchall()
        except sqlite3.Error as error:
            log.warning("cannot checkpoint %s: %s", self.path, error)


def _run_script(connection: sqlite3.Connection, script: str) -> None:
    """Like `executescript`, which would commit the open transaction."""
    statement = ""
    for piece in script.split(";"):
        statement += piece + ";"
        if sqlite3.complete_statement(statement):
            connection.execute(statement)
            statement = ""
