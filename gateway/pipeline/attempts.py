"""Which target is tried next."""

import asyncio
import random
from dataclasses import dataclass
from typing import TYPE_CHECKING

from gateway.dialects.translation.bridges import can_carry
from gateway.pipeline.attempt import Attempt, Reason, Standing
from gateway.pipeline.exchange import Exchange
from gateway.upstream.failures import may_pass, may_work_elsewhere, retry_after
from gateway.upstream.target import Target

if TYPE_CHECKING:
    from gateway.services import Services

FIRST_BACKOFF_SECONDS = 0.25


@dataclass(slots=True)
class Candidate:
    target: Target
    reason: Reason
    standing: Standing = "preferred"


class Attempts:
    def __init__(self, services: "Services", exchange: Exchange, targets: list[Target]) -> None:
        self._health = services.upstream.health
        self._exchange = exchange
        self._preferred, self._untried = targets[0], list(targets)
        self._retries = 0

    def first(self) -> Candidate:
        if len(self._untried) == 1:
            return Candidate(self._untried.pop(), "first")
        # With no target that can carry the request, the first one's translation says why.
        return self._next("first") or Candidate(self._preferred, "first")

    async def after(self, failed: Attempt) -> Candidate | None:
        """Asked only while the client has seen nothing. It may wait."""
        if (wait := self._wait_to_retry(failed)) is not None:
            self._retries += 1
            await asyncio.sleep(wait)
            return Candidate(failed.target, "retry")
        if may_work_elsewhere(failed) and (candidate := self._next("fallback")):
            self._retries = 0
            self._exchange.flag("fallback", away_from=failed.target.label)
            return candidate
        return None

    def instead_of(self, skipped: Candidate) -> Candidate | None:
        self._exchange.forget_the_last_attempt()
        return self._next(skipped.reason) or (
            Candidate(self._preferred, "first") if skipped.reason == "first" else None
        )

    def _next(self, reason: Reason) -> Candidate | None:
        """The first healthy target. One that is not healthy is still better than none."""
        untried, exchange = self._untried, self._exchange
        while untried:
            target = untried.pop(next((index for index, each in enumerate(untried) if self._health.admit(each)), 0))
            if exchange.dialect.name in target.provider.spoken or can_carry(exchange.dialect, exchange.request):
                stand_in: Standing = "stand_in" if untried else "last_stand_in"
                return Candidate(target, reason, "preferred" if target is self._preferred else stand_in)
        return None

    def _wait_to_retry(self, failed: Attempt) -> float | None:
        provider = failed.target.provider
        if self._retries >= provider.retries or not may_pass(failed):
            return None
        asked = retry_after(failed)
        if asked is None and self._untried and self._health.is_resting(failed.target):
            return None
        longest = provider.max_retry_wait_seconds
        backoff = random.uniform(0.5, 1) * min(FIRST_BACKOFF_SECONDS * 2.0**self._retries, longest)
        if asked is None:
            return backoff
        # Callers that were all told the same time must not all come back at it.
        return asked + backoff / 2 if asked <= longest else None
