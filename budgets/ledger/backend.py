"""What a store must do for the ledger. Every method is atomic, and raises `StateUnavailable` if the store is down."""

from collections.abc import AsyncIterator, Awaitable, Sequence
from typing import Protocol

from budgets.ledger.accounts import DAY, Account, Moment
from budgets.ledger.records import Admission, Claim, Estimate, Hold, Settlement

KEPT_ESTIMATES = 50_000
RECEIPT_LIFETIME = DAY
"""How long the store remembers that it has billed a call which had no hold."""


class Backend(Protocol):
    def reserve(self, claim: Claim, hold: Hold, now: Moment) -> Awaitable[Admission]:
        """Judges the claim and, if it is admitted, sizes and stores the hold."""

    def settle(self, settlement: Settlement, now: Moment) -> Awaitable[list[Account]]:
        """The accounts afterwards; none if this call was already settled."""

    async def renew(self, expiries: dict[str, int]) -> None:
        """Moves the expiry of those holds that still exist."""

    async def expired(self, now: int) -> list[tuple[Hold, int]]:
        """Some hundreds, at most, of the holds that nobody renewed, with their expiries."""

    async def read(self, names: Sequence[str], now: int) -> list[Account]: ...

    async def swap(self, name: str, expected: Account, changes: Account, now: int) -> bool:
        """Sets fields if the `expected` ones have these values. Zero removes a field."""

    def scan(self, scope: str, now: int) -> AsyncIterator[tuple[str, Account]]:
        """Every account of a scope, such as `key`."""

    async def estimates(self, skip: int, count: int) -> list[Estimate]:
        """Newest first."""

    async def put_account(self, name: str, account: Account, now: int) -> None: ...

    async def put_estimate(self, estimate: Estimate) -> None: ...

    async def sweep(self, now: int) -> None:
        """Deletes a bounded amount of what is past keeping."""
