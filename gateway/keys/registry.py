"""Finds the key behind a secret."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from gateway.services import Services


class Keys:
    def __init__(self, services: "Services") -> None:
        self._services = services

    async def start(self) -> None:
        pass

    async def close(self) -> None:
        pass
