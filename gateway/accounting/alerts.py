"""Webhooks for a stopped run and for 80% and 100% of a budget. Each is sent once, whichever replica sees it."""

from contextlib import suppress
from typing import Any

from xxhash import xxh32_intdigest

from budgets.ledger import Account, Denial, Ledger, Limits, run_account
from budgets.ledger.accounts import grants, name_parts
from budgets.money import dollars, to_usd
from budgets.storage.errors import StateUnavailable
from gateway.accounting.wording import Stop
from gateway.pipeline.exchange import Exchange
from gateway.telemetry.webhooks import Webhooks

_WARNING_PERCENT = 80
_PERIODS = {"day_usd": "day", "month_usd": "month"}


class BudgetAlerts:
    def __init__(self, ledger: Ledger, webhooks: Webhooks) -> None:
        self._ledger = ledger
        self._webhooks = webhooks

    async def run_stopped(self, exchange: Exchange, stop: Stop, run: Account) -> None:
        data = {
            "run": exchange.identity.run,
            "code": stop.refusal(run).code,
            "on_limit": exchange.policy.budgets.run.on_limit,
            "steps": run.get("calls", 0),
            "tokens": run.get("tokens", 0),
            "spent_usd": to_usd(run.get("usd", 0)),
            "message": f"Run {exchange.identity.run} was stopped at {dollars(run.get('usd', 0))}: {stop.cause}.",
        }
        name = run_account(exchange.caller.tenant, exchange.identity.run)
        await self._once(exchange, name, run, "stopped", 1, "run.stopped", data)

    async def spent(self, exchange: Exchange, payers: dict[str, Limits], accounts: list[Account]) -> None:
        """`accounts` is empty while the store is down."""
        for (name, limits), account in zip(payers.items(), accounts, strict=False):
            for limit in _PERIODS:
                allowed: int | None = limits.get(limit)  # type: ignore[assignment]
                if allowed is None or account.get(limit, 0) * 100 < allowed * _WARNING_PERCENT:
                    continue
                allowed += sum(grants(account, self._ledger.now().ms).values())
                for percent in (_WARNING_PERCENT, 100):
                    if account.get(limit, 0) * 100 >= allowed * percent:
                        await self._crossed(exchange, name, account, limit, allowed, percent)

    async def denied(self, exchange: Exchange, denial: Denial, payers: dict[str, Account]) -> None:
        """Holds keep spend under the limit, so a budget is used up when it first refuses a call."""
        if denial.limit in _PERIODS and not denial.held:
            account = payers[denial.account]
            await self._crossed(exchange, denial.account, account, denial.limit, int(denial.allowed), 100)

    async def _crossed(
        self, exchange: Exchange, name: str, account: Account, limit: str, allowed: int, percent: int
    ) -> None:
        (scope, *_, who), period, spent = name_parts(name), _PERIODS[limit], account.get(limit, 0)
        refuses = "would refuse calls" if exchange.observing else "refuses calls"
        state = refuses if percent == 100 else f"is past {percent}%"
        data = {
            "scope": scope,
            "name": who,
            "period": period,
            "percent": percent,
            "limit_usd": to_usd(allowed),
            "spent_usd": to_usd(spent),
            "message": f"The {period}'s budget of {scope} {who} {state}: {dollars(spent)} of {dollars(allowed)} spent.",
        }
        # One oversized call, refused early in the period, must not silence the alert for the real end of the money.
        occasion = xxh32_intdigest(f"{account[period]} {allowed} {2 * spent >= allowed}".encode()) or 1
        kind = "budget.exhausted" if percent == 100 else "budget.warning"
        await self._once(exchange, name, account, f"{period}:{percent}", occasion, kind, data)

    async def _once(
        self, exchange: Exchange, name: str, account: Account, mark: str, value: int, kind: str, data: dict[str, Any]
    ) -> None:
        if account.get(f"mark:{mark}") == value:
            return
        caller = exchange.caller
        with suppress(StateUnavailable):
            if await self._ledger.mark(name, mark, value):
                await self._webhooks.send(kind, {**data, "key": caller.key or None, "enforced": not exchange.observing})
