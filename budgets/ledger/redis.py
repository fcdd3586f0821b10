"""The ledger in Redis, for many replicas."""

import time
from collections.abc import AsyncIterator, Callable, Sequence
from typing import Any

import orjson

from budgets.ledger import rules, scripts
from budgets.ledger.accounts import Account, Moment, lifetime, roll
from budgets.ledger.backend import KEPT_ESTIMATES, RECEIPT_LIFETIME
from budgets.ledger.base import Ledger
from budgets.ledger.records import Admission, Claim, Estimate, Hold, Settlement
from budgets.storage.redis import RedisLink, Script

# One hash tag, since a call pays into a run, a key and a team in one atomic step. The 1 is the format's version.
_PREFIX = "tidegate:{ledger}:1:"
_SHARED = [_PREFIX + name for name in scripts.SHARED_KEYS]
_HOLDS, _EXPIRIES, _, _ESTIMATES, _ESTIMATE_TIMES = _SHARED
_ACCOUNT = _PREFIX + "account:"
_PAGE = 500


class RedisLedger(Ledger):
    def __init__(self, link: RedisLink, clock: Callable[[], float] = time.time) -> None:
        super().__init__(_RedisBackend(link), clock)


class _RedisBackend:
    def __init__(self, link: RedisLink) -> None:
        self._link = link

    async def reserve(self, claim: Claim, hold: Hold, now: Moment) -> Admission:
        given = {"claim": claim, "hold": hold, "now": now.ms, "day": now.day, "month": now.month}
        sizes, stored = await self._run(scripts.RESERVE, hold["accounts"], given, orjson.dumps(hold))
        before = [roll(account, now) for account in orjson.loads(stored)]
        if sizes:
            hold.update(orjson.loads(sizes))
            if claim.enforce:
                return Admission(hold, None, hold["output"], before)
        return Admission(hold if sizes else None, *rules.judge(claim, before, now.ms), before)

    async def settle(self, settlement: Settlement, now: Moment) -> list[Account]:
        hold, bill, recorded = settlement
        given = {"hold": hold, "bill": bill._asdict(), "recorded": recorded}
        given.update(now=now.ms, day=now.day, month=now.month)
        estimate = orjson.dumps(rules.estimate_of(settlement, now.ms)) if bill.estimate else b""
        accounts: list[Account] = orjson.loads(await self._run(scripts.SETTLE, hold["accounts"], given, estimate))
        return accounts

    async def renew(self, expiries: dict[str, int]) -> None:
        await self._link.call_many([("ZADD", _EXPIRIES, "XX", when, hold_id) for hold_id, when in expiries.items()])

    async def expired(self, now: int) -> list[tuple[Hold, int]]:
        found = await self._link.call("ZRANGEBYSCORE", _EXPIRIES, "-inf", now, "WITHSCORES", "LIMIT", 0, _PAGE)
        holds = zip(await self._fields(_HOLDS, found[::2]), found[1::2], strict=True)
        return [(stored[0] | stored[1], int(float(expires))) for stored, expires in holds if stored]

    async def read(self, names: Sequence[str], now: int) -> list[Account]:
        stored = await self._link.call("MGET", *(_ACCOUNT + name for name in names))
        return [orjson.loads(account or b"{}") for account in stored]

    async def swap(self, name: str, expected: Account, changes: Account, now: int) -> bool:
        return bool(await self._run(scripts.SWAP, [name], {"expected": expected, "changes": changes}))

    async def scan(self, scope: str, now: int) -> AsyncIterator[tuple[str, Account]]:
        seen: set[bytes] = set()
        async for keys in self._link.scan(f"{_ACCOUNT}{scope}:*"):
            for key, account in zip(keys, await self._link.call("MGET", *keys), strict=True):
                if account and key not in seen:
                    seen.add(key)
                    yield key.decode().removeprefix(_ACCOUNT), orjson.loads(account)

    async def estimates(self, skip: int, count: int) -> list[Estimate]:
        ids = await self._link.call("ZREVRANGE", _ESTIMATE_TIMES, skip, skip + count - 1)
        return [estimate for estimate in await self._fields(_ESTIMATES, ids) if estimate]

    async def put_account(self, name: str, account: Account, now: int) -> None:
        await self._link.call("SET", _ACCOUNT + name, orjson.dumps(account), "PX", lifetime(name))

    async def put_estimate(self, estimate: Estimate) -> None:
        await self._link.call("HSET", _ESTIMATES, estimate["id"], orjson.dumps(estimate))
        await self._link.call("ZADD", _ESTIMATE_TIMES, estimate["at"], estimate["id"])

    async def sweep(self, now: int) -> None:
        given = {"now": now, "receipt_lifetime": RECEIPT_LIFETIME, "kept_estimates": KEPT_ESTIMATES}
        await self._run(scripts.SWEEP, [], given)

    async def _run(self, script: Script, names: Sequence[str], given: dict[str, Any], document: bytes = b"") -> Any:
        """`document` is JSON that the script stores as it is."""
        given["lifetimes"] = [lifetime(name) for name in names]
        keys = _SHARED + [_ACCOUNT + name for name in names]
        return await self._link.run(script, keys, (orjson.dumps(given), document))

    async def _fields(self, key: str, fields: Sequence[bytes]) -> list[Any]:
        stored = await self._link.call("HMGET", key, *fields) if fields else []
        return [value and orjson.loads(value) for value in stored]
