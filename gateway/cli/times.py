"""Argument types for times and durations."""

import re
from argparse import ArgumentTypeError
from datetime import UTC, datetime, timedelta

_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days", "w": "weeks"}
_DURATION = re.compile(r"(\d{1,5}(?:\.\d+)?) ?([smhdw])")


def duration(text: str) -> timedelta:
    if text.strip().lower() in ("0", "now"):
        return timedelta()
    if not (found := _DURATION.fullmatch(text.strip().lower())):
        raise ArgumentTypeError(f"{text!r} is not a duration such as 90s, 15m, 12h, 30d or 2w")
    return timedelta(**{_UNITS[found[2]]: float(found[1])})


def future_time(text: str) -> datetime:
    return _time(text, 1)


def past_time(text: str) -> datetime:
    return _time(text, -1)


def _time(text: str, direction: int) -> datetime:
    """A duration from now, or an ISO date or time, which is UTC unless it says otherwise."""
    try:
        return datetime.now(UTC) + direction * duration(text)
    except ArgumentTypeError:
        try:
            moment = datetime.fromisoformat(text.strip())
        except ValueError:
            raise ArgumentTypeError(f"{text!r} is neither a duration (30d) nor a date (2031-01-31)") from None
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)
