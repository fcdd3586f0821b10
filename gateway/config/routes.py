"""Which model answers."""

from typing import TYPE_CHECKING

from gateway.config.section import Section

if TYPE_CHECKING:
    from gateway.config.root import Config


class RoutingPolicy(Section):
    """The keys of a policy that choose the model."""


def check_routes(config: "Config") -> None:
    """Raises `Problem` for a route that can never act."""
