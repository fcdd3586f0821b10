"""What can go wrong with stored state."""


class StateUnavailable(Exception):
    """The state store cannot serve now: it is down, frozen, locked or full.

    `maybe_applied` is true when a command was sent and its reply never came. Repeat such a command only if it is
    idempotent.
    """

    def __init__(self, message: str = "the state store is unavailable", *, maybe_applied: bool = False) -> None:
        super().__init__(message)
        self.maybe_applied = maybe_applied


class StateFormatError(ValueError):
    """Stored data is in a form that this version cannot read. Waiting does not help."""
