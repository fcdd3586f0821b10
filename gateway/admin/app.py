"""Puts the admin API together."""

from typing import TYPE_CHECKING

from fastapi import FastAPI

if TYPE_CHECKING:
    from gateway.services import Services


def mount_admin(app: FastAPI, services: "Services") -> None:
    """Adds `/admin` and `/console`."""
