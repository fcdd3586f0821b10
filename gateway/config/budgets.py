"""Prices and limits."""

from typing import TYPE_CHECKING

from gateway.config.section import Section

if TYPE_CHECKING:
    from gateway.config.root import Config


class Budgets(Section):
    pass


class BudgetSettings(Section):
    pass


def check_budgets(config: "Config") -> None:
    """Raises `Problem` for a limit that can never act."""
