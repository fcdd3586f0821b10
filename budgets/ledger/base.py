"""The ledger as its callers see it, over either store."""

import asyncio
import itertools
import logging
import os
import time
from collections.abc import AsyncIterator, Callable, Iterable, Sequence
from contextlib import asynccontextmanager, suppress
from typing import Any

from budgets.ledger import rules
from budgets.ledger.accounts import STOP_REASONS, Account, Moment, grants, roll
from budgets.ledger.backend import Backend
from budgets.ledger.backlog import Backlog
from budgets.ledger.records import Admission, Bill, Claim, Estimate, Hold, Settlement
from budgets.storage.errors import StateUnavailable

log = logging.getLogger(__name__)

SCOPES = ("key", "team", "user", "run")
_FORMAT = 1
_UPKEEP_SECONDS = 0.5
_UPKEEPS_PER_SWEEP = 10
_PAGE = 500


class Ledger:
    def __init__(self, backend: Backend, clock: Callable[[], float] = time.time) -> None:
        self._backend = backend
        self._clock = clock
        self._id_prefix = os.urandom(8).hex()
        self._serial = itertools.count()
        self._live: dict[str, tuple[Hold, int]] = {}  # this process's holds, and when each was last renewed
        self._backlog = Backlog()
        self._upkeep: asyncio.Task[None] | None = None

    def now(self) -> Moment:
        return Moment.at(self._clock())

    async def start(self) -> None:
        self._upkeep = asyncio.create_task(self._keep_up())

    async def close(self) -> None:
        if self._upkeep:
            self._upkeep.cancel()
            await asyncio.wait([self._upkeep])
        try:
            await self._write_backlog()
        except StateUnavailable:
            log.error("The state store is down: %d nano-dollars of spend were never written.", self._backlog.usd())

    async def reserve(self, claim: Claim, *, fail_open: bool = False) -> Admission:
        """Every admission that has a hold must be settled. Its hold is renewed until then."""
        now = self.now()
        hold = self._new_hold(claim, now.ms)
        try:
            admission = await self._backend.reserve(claim, hold, now)
        except (StateUnavailable, asyncio.CancelledError) as error:
            if fail_open and isinstance(error, StateUnavailable):
                return Admission(hold, None, claim.max_output, [], recorded=False)
            if isinstance(error, asyncio.CancelledError) or error.maybe_applied:  # the write may still be carried out
                self._backlog.add(Settlement(hold, Bill(), recorded=False))
            raise
        if admission.hold:
            self._live[hold["id"]] = hold, now.ms
        return admission

    async def settle(self, admission: Admission, bill: Bill) -> list[Account]:
        """Releases the hold and adds the bill, once however often it is called. An empty bill takes the step back.

        Returns the accounts as they then stand, or none if the store is down: the bill is written when it is back.
        """
        if admission.hold is None:
            return []
        self._live.pop(admission.hold["id"], None)
        settlement = Settlement(admission.hold, bill, admission.recorded)
        try:
            return await self._backend.settle(settlement, self.now())
        except StateUnavailable:
            self._backlog.add(settlement)
            return []
        except asyncio.CancelledError:
            self._backlog.add(settlement)
            raise

    def _new_hold(self, claim: Claim, now: int) -> Hold:
        return {
            "id": f"{self._id_prefix}-{next(self._serial):x}",
            "accounts": list(claim.accounts),
            "model": claim.model,
            "started": now,
            "lifetime": int(claim.hold_seconds * 1000),
            "step": int(claim.step),
            "counts": {name: increase for name, (increase, _) in claim.counts.items()}
            if claim.step and claim.counts
            else {},
            "closing": claim.closing,
            "likely_input_tokens": claim.likely_input_tokens,
            "input_rate": claim.likely_input_rate or claim.input_rate,
            "output_rate": claim.output_rate,
            "output": claim.max_output,
            "usd": 0,
            "tokens": 0,
        }

    async def read(self, *names: str) -> list[Account]:
        now = self.now()
        return [roll(account, now) for account in await self._backend.read(names, now.ms)]

    async def accounts(self, scope: str) -> AsyncIterator[tuple[str, Account]]:
        now = self.now()
        async for name, account in self._backend.scan(scope, now.ms):
            yield name, roll(account, now)

    async def estimates(self) -> AsyncIterator[Estimate]:
        """Bills that are not the provider's own figures, newest first."""
        seen: set[str] = set()  # pages shift while calls settle
        for skip in itertools.count(0, _PAGE):
            page = await self._backend.estimates(skip, _PAGE)
            for estimate in page:
                if estimate["id"] not in seen:
                    seen.add(estimate["id"])
                    yield estimate
            if len(page) < _PAGE:
                return

    async def probe(self) -> None:
        """Raises `StateUnavailable` unless it can write: a store that is full, locked or demoted still reads."""
        now = self.now().ms
        await self._backend.swap("probe", {}, {"at": now}, now)

    async def stop_run(self, run: str) -> None:
        await self._backend.swap(run, {}, {"stopped": STOP_REASONS.index("admin")}, self.now().ms)

    async def grant(self, name: str, usd: int, until: float) -> None:
        """Raises each dollar limit of an account until a Unix time."""
        field = f"grant:{int(until * 1000)}"

        def add(account: Account, now: int) -> Account:
            valid = {f"grant:{end}" for end in grants(account, now)}
            ended = {old: 0 for old in account if old.startswith("grant:") and old not in valid}
            return {**ended, field: account.get(field, 0) + usd}

        await self._change(name, add)

    async def end_grants(self, name: str) -> None:
        await self._change(name, lambda account, now: {f"grant:{end}": 0 for end in grants(account, now)})

    async def mark(self, name: str, mark: str, value: int) -> bool:
        """Notes a value on an account. True for the one caller, on any replica, that changed it."""
        field = f"mark:{mark}"
        return await self._change(name, lambda account, _: {} if account.get(field) == value else {field: value})

    async def excuse_wait(self, run: str, since: float) -> None:
        """Takes the time from `since` until now off a run's clock. Waits that overlap count once."""

        def excuse(account: Account, now: int) -> Account:
            start = max(int(since * 1000), account.get("excused_until", 0), account.get("started", now))
            return {"excused": account.get("excused", 0) + now - start, "excused_until": now} if now > start else {}

        with suppress(StateUnavailable):
            await self._change(run, excuse)

    @asynccontextmanager
    async def clock_stopped(self, run: str) -> AsyncIterator[None]:
        """Excuses the wait second by second, so that sub-agents see it at once and a crash restarts the clock."""
        since = self._clock()

        async def keep_excusing() -> None:
            while True:
                await asyncio.sleep(1)
                await self.excuse_wait(run, since)

        ticker = asyncio.create_task(keep_excusing())
        try:
            yield
        finally:
            ticker.cancel()
            await self.excuse_wait(run, since)

    async def _change(self, name: str, decide: Callable[[Account, int], Account]) -> bool:
        while True:
            now = self.now().ms
            [account] = await self._backend.read([name], now)
            if not (changes := decide(account, now)):
                return False
            if await self._backend.swap(name, {field: account.get(field, 0) for field in changes}, changes, now):
                return True

    async def export(self) -> AsyncIterator[dict[str, Any]]:
        """Records that either store can restore. Calls in flight are left out: they settle where they began."""
        for scope in SCOPES:
            async for name, account in self._backend.scan(scope, self.now().ms):
                settled = {**account, "held_usd": 0, "held_tokens": 0, "in_flight": 0}
                yield {"format": _FORMAT, "account": name, "fields": settled}
        async for estimate in self.estimates():
            yield {"format": _FORMAT, "estimate": estimate}

    async def restore(self, records: Iterable[dict[str, Any]]) -> None:
        """Replaces the accounts that the records name."""
        for record in records:
            if record.get("format") != _FORMAT:
                raise ValueError(f"This version reads ledger records of format {_FORMAT}, not {record.get('format')}.")
            if "account" in record:
                await self._backend.put_account(record["account"], record["fields"], self.now().ms)
            else:
                await self._backend.put_estimate(record["estimate"])

    async def upkeep(self) -> None:
        """Renews this process's holds, writes what an outage delayed, and bills the holds of dead processes."""
        now = self.now()
        due = [hold for hold, renewed in self._live.values() if now.ms - renewed >= hold["lifetime"] // 3]
        if due:
            await self._backend.renew({hold["id"]: now.ms + hold["lifetime"] for hold in due})
            self._live.update({hold["id"]: (hold, now.ms) for hold in due if hold["id"] in self._live})
        await self._write_backlog()
        expired = await self._backend.expired(now.ms)
        await self._settle_all([Settlement(hold, rules.expired_bill(hold, expires)) for hold, expires in expired])

    async def _write_backlog(self) -> None:
        while batch := self._backlog.oldest(_PAGE):
            await self._settle_all(batch[:1])  # one probe, not hundreds, while the store is still down
            await self._settle_all(batch[1:])
            self._backlog.remove(batch)

    async def _settle_all(self, settlements: Sequence[Settlement]) -> None:
        await asyncio.gather(*(self._backend.settle(settlement, self.now()) for settlement in settlements))

    async def _keep_up(self) -> None:
        for turn in itertools.count(1):
            try:
                await self.upkeep()
                if turn % _UPKEEPS_PER_SWEEP == 0:
                    await self._backend.sweep(self.now().ms)
            except StateUnavailable:
                pass  # the connection reports its own outage, and the next turn tries again
            except Exception:
                log.exception("The ledger's upkeep failed.")
            await asyncio.sleep(_UPKEEP_SECONDS)
