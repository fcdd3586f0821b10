"""Budgets, for an admin and for a key itself."""

from typing import TYPE_CHECKING, Any

from gateway.pipeline.exchange import Exchange

if TYPE_CHECKING:
    from gateway.services import Services


async def own_budget(services: "Services", exchange: Exchange) -> dict[str, Any]:
    """The answer to `GET /v1/budget`."""
    return {"key": exchange.caller.key}
