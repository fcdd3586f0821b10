"""Gauges that are read from the state store at each scrape, and so are the same from any worker."""

from typing import TYPE_CHECKING

from prometheus_client.core import GaugeMetricFamily

from budgets.ledger import Account, Limits
from budgets.patience import patient_timeout
from budgets.storage.errors import StateUnavailable
from gateway.accounting.payers import has_dollar_limit, payers
from gateway.accounting.reports import account_report
from gateway.keys.caller import Caller
from gateway.telemetry.labels import MAX_LABEL_VALUES

if TYPE_CHECKING:
    from gateway.services import Services

_PATIENCE_SECONDS = 3
_LABELS = ("scope", "name", "period")


async def is_ready(services: "Services") -> bool:
    return await _read_if_ready(services, {}) is not None


async def _read_if_ready(services: "Services", limits: dict[str, Limits]) -> list[Account] | None:
    ledger = services.accounting.ledger
    try:
        async with patient_timeout(_PATIENCE_SECONDS):
            await services.store.get("ready")
            await ledger.probe()
            return await ledger.read(*limits) if limits else []
    except (StateUnavailable, TimeoutError):
        return None


async def probe(services: "Services") -> list[GaugeMetricFamily]:
    spent = GaugeMetricFamily("tidegate_budget_spent_usd", "What is spent of a budget.", labels=_LABELS)
    allowed = GaugeMetricFamily("tidegate_budget_limit_usd", "A budget, grants included.", labels=_LABELS)
    ledger, limits = services.accounting.ledger, _budgets(services)
    accounts = await _read_if_ready(services, limits)
    is_up = accounts is not None
    rows = []
    for name, account in zip(limits, accounts or (), strict=False):
        report = account_report(name, account, limits[name], ledger.now().ms)
        for period in ("total", "day", "month"):
            if (limit := report[period]["limit_usd"]) is not None:
                rows.append((report[period]["spent_usd"], limit, (report["scope"], report["name"], period)))
    for used, limit, labels in sorted(rows, key=lambda row: -row[0] / row[1] if row[1] else -1)[:MAX_LABEL_VALUES]:
        spent.add_metric(labels, used)
        allowed.add_metric(labels, limit)
    return [GaugeMetricFamily("tidegate_state_up", "Whether the state store works.", value=is_up), spent, allowed]


def _budgets(services: "Services") -> dict[str, Limits]:
    """Of the keys and teams that have a dollar limit."""
    config, accounts = services.config, {}
    for key in services.keys.index().by_name.values():
        if key.policy in config.policies:
            accounts.update(payers(config, Caller(key.name, key.name, key.policy, key.team or "")))
    return {name: limits for name, limits in accounts.items() if has_dollar_limit({name: limits})}
