"""Budgets, for an admin and for a key itself."""

from typing import TYPE_CHECKING, Any

from gateway.accounting.payers import payers
from gateway.accounting.reports import account_report
from gateway.pipeline.exchange import Exchange

if TYPE_CHECKING:
    from gateway.services import Services


async def own_budget(services: "Services", exchange: Exchange) -> dict[str, Any]:
    """The answer to `GET /v1/budget`: each account that a call with the same headers would pay from."""
    ledger, run = services.accounting.ledger, exchange.inbound.headers.get("x-tidegate-run", "").strip()
    limits = payers(exchange.config, exchange.caller, run)
    accounts = zip(limits, await ledger.read(*limits), strict=True)
    reports = (account_report(name, account, limits[name], ledger.now().ms) for name, account in accounts)
    return {report["scope"]: report for report in reports}
