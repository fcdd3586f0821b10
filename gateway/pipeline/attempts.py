"""Which target is tried next."""

from typing import TYPE_CHECKING

from gateway.pipeline.attempt import Attempt, Reason
from gateway.pipeline.exchange import Exchange
from gateway.upstream.target import Target

if TYPE_CHECKING:
    from gateway.services import Services


class Attempts:
    def __init__(self, services: "Services", exchange: Exchange, targets: list[Target]) -> None:
        self._targets = iter(targets)

    def first(self) -> Target:
        return next(self._targets)

    async def after(self, failed: Attempt) -> tuple[Target, Reason] | None:
        """Asked only while the client has seen nothing. It may wait."""
        target = next(self._targets, None)
        return (target, "fallback") if target else None
