"""The ledger in SQLite, for the workers of one host."""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from sqlite3 import Connection
from typing import Any

import orjson

from budgets.ledger import rules
from budgets.ledger.accounts import Account, Moment, lifetime, roll
from budgets.ledger.backend import KEPT_ESTIMATES, RECEIPT_LIFETIME
from budgets.ledger.base import Ledger
from budgets.ledger.records import EXPIRED, Admission, Claim, Estimate, Hold, Settlement
from budgets.storage.errors import StateUnavailable
from budgets.storage.sqlite import Database, blob

# Expiries have no index: every call would pay for it, and the sweep can walk the table instead.
_SCHEMA = """
CREATE TABLE ledger_accounts (name TEXT PRIMARY KEY, expires INTEGER NOT NULL, fields BLOB NOT NULL) WITHOUT ROWID;
CREATE TABLE ledger_holds (id TEXT PRIMARY KEY, expires INTEGER NOT NULL, hold BLOB NOT NULL) WITHOUT ROWID;
CREATE TABLE ledger_receipts (id TEXT PRIMARY KEY, at INTEGER NOT NULL) WITHOUT ROWID;
CREATE TABLE ledger_estimates (id TEXT PRIMARY KEY, at INTEGER NOT NULL, estimate BLOB NOT NULL) WITHOUT ROWID;
CREATE INDEX ledger_estimates_by_time ON ledger_estimates (at);
"""
_SAVE_ACCOUNT = """
INSERT INTO ledger_accounts VALUES (?, ?, ?)
ON CONFLICT (name) DO UPDATE SET expires = excluded.expires, fields = excluded.fields
"""
_PAGE = 500
_SWEPT_ROWS = 10_000

_Posting = tuple[Callable[..., Any], tuple[Any, ...]]
_Entry = tuple[_Posting, asyncio.Future[Any]]


class SqliteLedger(Ledger):
    def __init__(self, database: Database, clock: Callable[[], float] = time.time) -> None:
        super().__init__(_SqliteBackend(database), clock)


class _SqliteBackend:
    def __init__(self, database: Database) -> None:
        database.migrate("ledger", [_SCHEMA])
        self._database = database
        self._swept_to = ""
        self._waiting: list[_Entry] = []

    def reserve(self, claim: Claim, hold: Hold, now: Moment) -> Awaitable[Admission]:
        return self._post(_Books.reserve, claim, hold, now)

    def settle(self, settlement: Settlement, now: Moment) -> Awaitable[list[Account]]:
        return self._post(_Books.settle, settlement, now)

    def _post(self, operation: Callable[..., Any], *arguments: Any) -> asyncio.Future[Any]:
        """The calls that come together are one write, which reads and saves the accounts that they share just once."""
        if not self._waiting:
            if self._database.is_only_writer():
                return self._database.write(lambda db: _Books(db).enter([(operation, arguments)])[0])
            self._write(self._waiting)  # with other writers about, it runs later, when the list has filled
        done = asyncio.get_running_loop().create_future()
        self._waiting.append(((operation, arguments), done))
        return done

    def _write(self, entries: list[_Entry]) -> None:
        def close_the_list() -> None:
            if self._waiting is entries:
                self._waiting = []

        def work(db: Connection) -> list[Any]:
            close_the_list()
            return _Books(db).enter([posting for posting, _ in entries])

        def answer(write: asyncio.Future[list[Any]]) -> None:
            close_the_list()
            error = write.exception()
            for index, (posting, done) in enumerate(entries):
                if error and len(entries) > 1 and not isinstance(error, StateUnavailable):
                    self._write([(posting, done)])  # so that only the faulty call fails
                elif done.cancelled():
                    continue
                elif error:
                    done.set_exception(error)
                else:
                    done.set_result(write.result()[index])

        self._database.write(work).add_done_callback(answer)

    async def renew(self, expiries: dict[str, int]) -> None:
        rows = [(expires, hold_id) for hold_id, expires in expiries.items()]
        await self._database.write(lambda db: db.executemany("UPDATE ledger_holds SET expires = ? WHERE id = ?", rows))

    async def expired(self, now: int) -> list[tuple[Hold, int]]:
        query = "SELECT hold, expires FROM ledger_holds WHERE expires <= ? LIMIT ?"
        rows = self._database.read(lambda db: db.execute(query, (now, _PAGE)).fetchall())
        return [(orjson.loads(hold), expires) for hold, expires in rows]

    async def read(self, names: Sequence[str], now: int) -> list[Account]:
        return self._database.read(lambda db: [_load(db, name, now) for name in names])

    async def swap(self, name: str, expected: Account, changes: Account, now: int) -> bool:
        def swap(db: Connection) -> bool:
            account = _load(db, name, now)
            if any(account.get(field, 0) != value for field, value in expected.items()):
                return False
            kept = {field: value for field, value in (account | changes).items() if value or field not in changes}
            db.execute(_SAVE_ACCOUNT, _row(name, kept, now))
            return True

        return await self._database.write(swap)

    async def scan(self, scope: str, now: int) -> AsyncIterator[tuple[str, Account]]:
        query = (
            "SELECT name, fields FROM ledger_accounts WHERE name > ? AND name < ? AND expires > ? ORDER BY 1 LIMIT ?"
        )

        def page(after: str) -> list[tuple[str, bytes]]:
            return self._database.read(lambda db: db.execute(query, (after, f"{scope};", now, _PAGE)).fetchall())

        name = scope
        while rows := page(name):
            for name, fields in rows:
                yield name, orjson.loads(fields)
            await asyncio.sleep(0)

    async def estimates(self, skip: int, count: int) -> list[Estimate]:
        query = "SELECT estimate FROM ledger_estimates ORDER BY at DESC, id DESC LIMIT ? OFFSET ?"
        rows = self._database.read(lambda db: db.execute(query, (count, skip)).fetchall())
        return [orjson.loads(estimate) for (estimate,) in rows]

    async def put_account(self, name: str, account: Account, now: int) -> None:
        await self._database.write(lambda db: db.execute(_SAVE_ACCOUNT, _row(name, account, now)))

    async def put_estimate(self, estimate: Estimate) -> None:
        await self._database.write(lambda db: _save_estimate(db, estimate))

    async def sweep(self, now: int) -> None:
        def sweep(db: Connection) -> str:
            window = "SELECT max(name) FROM (SELECT name FROM ledger_accounts WHERE name > ? ORDER BY name LIMIT ?)"
            last: str = db.execute(window, (self._swept_to, _SWEPT_ROWS)).fetchone()[0] or ""
            db.execute(
                "DELETE FROM ledger_accounts WHERE name > ? AND name <= ? AND expires <= ?", (self._swept_to, last, now)
            )
            db.execute("DELETE FROM ledger_receipts WHERE at < ?", (now - RECEIPT_LIFETIME,))
            oldest_kept = "SELECT at FROM ledger_estimates ORDER BY at DESC LIMIT 1 OFFSET ?"
            db.execute(f"DELETE FROM ledger_estimates WHERE at < ({oldest_kept})", (KEPT_ESTIMATES - 1,))
            return last

        self._swept_to = await self._database.write(sweep)


class _Books:
    """The accounts that one transaction has opened."""

    def __init__(self, db: Connection) -> None:
        self._db = db
        self._opened: dict[str, Account] = {}
        self._changed: dict[str, int] = {}
        self._holds: list[tuple[str, int, bytearray]] = []

    def enter(self, postings: list[_Posting]) -> list[Any]:
        results = [operation(self, *arguments) for operation, arguments in postings]
        self._save_holds()
        rows = [_row(name, self._opened[name], now) for name, now in self._changed.items()]
        self._db.executemany(_SAVE_ACCOUNT, rows)
        return results

    def reserve(self, claim: Claim, hold: Hold, now: Moment) -> Admission:
        accounts = self._open(hold["accounts"], now)
        before = list(map(dict.copy, accounts))
        denial, output = rules.judge(claim, before, now.ms)
        if denial and claim.enforce:
            return Admission(None, denial, output, before)
        rules.size_hold(hold, claim, claim.min_output if denial else output)
        rules.take(hold, accounts, claim.paced)
        self._note_change(hold["accounts"], now.ms)
        self._holds.append((hold["id"], now.ms + hold["lifetime"], blob(orjson.dumps(hold))))
        return Admission(hold, denial, output, before)

    def settle(self, settlement: Settlement, now: Moment) -> list[Account]:
        db, (hold, bill, recorded) = self._db, settlement
        if not recorded:  # a cancelled call's hold may be of this very transaction
            self._save_holds()
        held = db.execute("DELETE FROM ledger_holds WHERE id = ?", (hold["id"],)).rowcount
        guess = None if held or bill.estimate == EXPIRED else _take_guess(db, hold["id"])
        receipt = "INSERT OR IGNORE INTO ledger_receipts VALUES (?, ?)"
        first_unrecorded = not recorded and db.execute(receipt, (hold["id"], now.ms)).rowcount
        if not (held or guess or (first_unrecorded and (bill.usd or bill.tokens))):
            return []
        accounts = self._open(hold["accounts"], now)
        rules.settle(settlement, accounts, hold if held else None, guess)
        self._note_change(hold["accounts"], now.ms)
        if bill.estimate:
            _save_estimate(db, rules.estimate_of(settlement, now.ms))
        return list(map(dict.copy, accounts))

    def _open(self, names: list[str], now: Moment) -> list[Account]:
        opened, accounts = self._opened, []
        for name in names:
            if name not in opened:
                opened[name] = _load(self._db, name, now.ms)
            accounts.append(roll(opened[name], now))
        return accounts

    def _note_change(self, names: list[str], now: int) -> None:
        for name in names:
            self._changed[name] = now

    def _save_holds(self) -> None:
        if self._holds:
            self._db.executemany("INSERT INTO ledger_holds VALUES (?, ?, ?)", self._holds)
            self._holds = []


def _load(db: Connection, name: str, now: int) -> Account:
    row = db.execute("SELECT fields FROM ledger_accounts WHERE name = ? AND expires > ?", (name, now)).fetchone()
    return orjson.loads(row[0]) if row else {}


def _row(name: str, account: Account, now: int) -> tuple[str, int, bytearray]:
    return name, now + lifetime(name), blob(orjson.dumps(account))


def _take_guess(db: Connection, hold_id: str) -> Estimate | None:
    """Removes and returns the estimate that this hold expired into."""
    row = db.execute("SELECT estimate FROM ledger_estimates WHERE id = ?", (hold_id,)).fetchone()
    estimate: Estimate | None = orjson.loads(row[0]) if row else None
    if estimate is None or estimate["reason"] != EXPIRED:
        return None
    db.execute("DELETE FROM ledger_estimates WHERE id = ?", (hold_id,))
    return estimate


def _save_estimate(db: Connection, estimate: Estimate) -> None:
    row = (estimate["id"], estimate["at"], orjson.dumps(estimate))
    db.execute("INSERT OR REPLACE INTO ledger_estimates VALUES (?, ?, ?)", row)
