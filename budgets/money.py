"""Money is an integer count of nano-dollars everywhere but in config files and messages."""

from decimal import Decimal

NANO = 1_000_000_000


def to_nano(usd: float) -> int:
    return round(Decimal(str(usd)) * NANO)


def to_usd(nano: int) -> float:
    return nano / NANO


def dollars(nano: int) -> str:
    """For people: $0.50, $12.00, $0.000375."""
    whole, fraction = f"{Decimal(nano) / NANO:.{4 if nano >= NANO // 100 else 6}f}".split(".")
    return f"${whole}.{fraction.rstrip('0'):0<2}"
