"""What can go wrong with stored state."""

import logging
import math
import time

log = logging.getLogger(__name__)

_QUIET_SECONDS = 60


class StateUnavailable(Exception):
    """The state store cannot serve now: it is down, frozen, locked or full.

    `maybe_applied` is true when a command was sent and its reply never came. Repeat such a command only if it is
    idempotent.
    """

    def __init__(self, message: str = "the state store is unavailable", *, maybe_applied: bool = False) -> None:
        super().__init__(message)
        self.maybe_applied = maybe_applied


class FaultLog:
    """Callers carry on without the store, so only this names the cause. It does so once a minute."""

    def __init__(self) -> None:
        self._written_at = -math.inf

    def unavailable(self, message: str) -> StateUnavailable:
        if time.monotonic() - self._written_at > _QUIET_SECONDS:
            self._written_at = time.monotonic()
            log.warning("%s", message)
        return StateUnavailable(message)


class StateFormatError(ValueError):
    """Stored data is in a form that this version cannot read. Waiting does not help."""
