"""Tables for a terminal."""

from collections.abc import Iterable, Sequence

from budgets.money import dollars, to_nano
from cache_guard.difference import printable


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    lines = [list(headings), *([printable("-" if cell is None else str(cell)) for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        print("  ".join(map(str.ljust, line, widths)).rstrip())


def usd(amount: float | None) -> str | None:
    return None if amount is None else dollars(to_nano(amount))
