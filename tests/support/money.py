"""One set of prices for every dialect's test model, and what a gateway has billed."""

from decimal import Decimal

import pytest

from tests.support.dialects import DIALECTS
from tests.support.waiting import eventually

RATES = {"input": 1.0, "output": 4.0, "cache_read": 0.1, "cache_write": 1.25}
PRICED = {"prices": {wire.model: dict(RATES) for wire in DIALECTS.values()}}


class Meter:
    """Dollars billed since this was made, according to /metrics."""

    def __init__(self, gateway):
        self._gateway = gateway
        self._start = gateway.metric("tidegate_cost_usd_total")

    def read(self):
        return self._gateway.metric("tidegate_cost_usd_total") - self._start

    def reaches(self, dollars):
        """Waits until at least that much is billed, and tells whether it is exactly that much."""
        eventually(lambda: self.read() > float(dollars) - 1e-10, timeout=10)
        return self.read() == pytest.approx(float(dollars), abs=1e-10)


def cost_header(step):
    return Decimal(step.headers["x-tidegate-cost-usd"])
