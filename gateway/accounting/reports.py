"""Accounts as the admin API and `/v1/budget` show them: dollars, and times in ISO 8601."""

from datetime import UTC, datetime
from typing import Any

from budgets.ledger import Account, Limits
from budgets.ledger.accounts import STOP_REASONS, grants, last_minute, name_parts
from budgets.ledger.records import Estimate
from budgets.money import to_usd

_BUDGETS = {"usd": "total", "day_usd": "day", "month_usd": "month"}


def account_report(name: str, account: Account, limits: Limits, now: int) -> dict[str, Any]:
    scope, *owners, own_name = name_parts(name)
    granted, held = grants(account, now), account.get("held_usd", 0)
    report: dict[str, Any] = {"scope": scope, "name": own_name, **({"key": owners[0]} if owners else {})}
    for field, period in _BUDGETS.items():
        spent, limit = account.get(field, 0), limits.get(field)
        allowed = limit + sum(granted.values()) if isinstance(limit, int) else None
        report[period] = {
            "spent_usd": to_usd(spent),
            "limit_usd": None if allowed is None else to_usd(allowed),
            "remaining_usd": None if allowed is None else to_usd(max(0, allowed - spent - held)),
        }
    report |= {
        "estimated_usd": to_usd(account.get("estimated_usd", 0)),
        "held_usd": to_usd(held),
        "in_flight": account.get("in_flight", 0),
        "calls": account.get("calls", 0),
        "tokens": account.get("tokens", 0),
        "last_minute": {"requests": last_minute(account, "calls", now), "tokens": last_minute(account, "tokens", now)},
        "grants": [{"usd": to_usd(usd), "until": _time(until)} for until, usd in sorted(granted.items())],
    }
    if scope == "run":
        report["stopped"] = STOP_REASONS[account.get("stopped", 0)] or None
    return report


def estimate_report(estimate: Estimate) -> dict[str, Any]:
    payers = {parts[0]: parts[-1] for parts in map(name_parts, estimate["accounts"])}
    figures = {"usd": to_usd(estimate["usd"]), "tokens": estimate["tokens"], "reason": estimate["reason"]}
    return {"id": estimate["id"], "at": _time(estimate["at"]), "model": estimate["model"], **payers, **figures}


def _time(ms: int) -> str:
    return datetime.fromtimestamp(ms / 1000, UTC).isoformat(timespec="seconds")
