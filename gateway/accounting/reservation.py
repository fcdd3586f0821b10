"""What `reserve` hands to `settle`."""

from dataclasses import dataclass

from budgets.ledger import Admission, Claim
from budgets.rates import Price
from gateway.accounting.sizes import PromptSize

OBSERVED_LIMIT = "observed_output_limit"
"""In an attempt's scratch: the output that enforcing would have allowed."""
RESERVATION = "reservation"
"""Its name in an attempt's scratch."""


@dataclass(slots=True)
class Reservation:
    claim: Claim
    admission: Admission
    price: Price
    prompt: PromptSize
    made_at: float
    """On `time.monotonic`'s clock."""
