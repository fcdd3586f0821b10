"""What goes into the ledger and what comes out. Money is in nano-dollars."""

from dataclasses import dataclass, field
from typing import NamedTuple, TypedDict

from budgets.ledger.accounts import Account


class Limits(TypedDict, total=False):
    """The limits on one account. An absent one does not apply."""

    usd: int
    day_usd: int
    month_usd: int
    tokens: int
    iterations: int
    seconds: float
    repeats: int
    calls_per_minute: int
    tokens_per_minute: int
    in_flight: int


@dataclass(slots=True)
class Claim:
    """What one call asks for."""

    accounts: dict[str, Limits]
    """Every account that pays. The run's comes first."""
    input_tokens: int
    """An upper bound."""
    likely_input_tokens: int
    input_rate: int
    """Pico-dollars a token, at worst."""
    output_rate: int
    max_output: int
    min_output: int
    """How far `max_output` may be lowered to fit."""
    model: str = ""
    likely_input_rate: int | None = None
    """For an estimate, if it is below `input_rate`."""
    step: bool = True
    """Counts as a step of the run, unless it turns out to cost nothing."""
    paced: bool = True
    """Counts towards calls per minute. A gateway's own retry does not."""
    counts: dict[str, tuple[int, int]] = field(default_factory=dict)
    """Counters of the run that go up with the step: name to (increase, limit)."""
    spare_usd: int = 0
    """What must be left of the run's budget afterwards, for a closing step."""
    spare_tokens: int = 0
    closing: int = 0
    """Makes this the run's last step, free of its limits on steps, time and counts. An index into STOP_REASONS."""
    enforce: bool = True
    """If false, the call is admitted as it is, and the denial is only reported."""
    hold_seconds: float = 60


class Denial(NamedTuple):
    account: str
    limit: str
    """A key of `Limits`, `stopped`, or `count:<name>`."""
    allowed: float
    used: float
    needed: int = 0
    held: int = 0
    """Not zero if the call would fit but for this much that other calls hold."""
    retry_after: float | None = None


class Hold(TypedDict):
    """A call in flight, as it is stored: enough for any process to release it, or to bill it if its own has died."""

    id: str
    accounts: list[str]
    model: str
    started: int
    lifetime: int
    step: int
    counts: dict[str, int]
    closing: int
    likely_input_tokens: int
    input_rate: int
    output_rate: int
    # The three that depend on what fitted:
    output: int
    usd: int
    tokens: int


@dataclass(slots=True)
class Admission:
    """The answer to a claim."""

    hold: Hold | None
    """None if the call may not go ahead."""
    denial: Denial | None
    fitted_output: int
    accounts: list[Account]
    """As they stood before the claim. Empty if the store could not be reached."""
    recorded: bool = True
    """False for a call that goes ahead while the store is down."""


class Bill(NamedTuple):
    usd: int = 0
    tokens: int = 0
    estimate: str = ""
    """Why the figures are not the provider's own, if they are not."""
    reply: int = 0
    """A fingerprint of what the model said, by which the run counts equal replies in a row."""


class Estimate(TypedDict):
    id: str
    at: int
    accounts: list[str]
    model: str
    usd: int
    tokens: int
    reason: str


class Settlement(NamedTuple):
    hold: Hold
    bill: Bill
    recorded: bool = True
    """False if the hold may never have reached the store, so that its absence does not prove an earlier settlement."""


EXPIRED = "hold_expired"
"""The reason of an estimate that was billed for a dead process. The real bill replaces it, should one still come."""
