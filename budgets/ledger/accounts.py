"""An account's name, its fields, and the figures that follow from them.

Money is in nano-dollars and times are Unix milliseconds. A missing field is zero.

    usd, tokens, calls, estimated_usd    totals; a run's calls are its steps
    held_usd, held_tokens, in_flight     what calls in flight have reserved
    started                              the first call
    day, day_usd, month, month_usd       the UTC period last written to, and its spend
    minute, minute_calls, minute_tokens  the start of the rate window, and its use; last_* is the window before
    stopped                              why a run takes no more steps: an index into STOP_REASONS
    reply, same_replies                  the last reply's fingerprint, and how often it came in a row
    excused, excused_until               time that does not count towards a run's deadline
    grant:<until>, count:<name>, mark:<name>
"""

import time
from dataclasses import dataclass
from functools import lru_cache
from urllib.parse import unquote

Account = dict[str, int]

MINUTE = 60_000
DAY = 86_400_000
RUN_LIFETIME = DAY
SPENDER_LIFETIME = 62 * DAY
STOP_REASONS = ("", "admin", "iterations", "tokens", "usd", "seconds", "count", "loop")


@dataclass(slots=True)
class Moment:
    ms: int
    day: int
    month: int

    @classmethod
    def at(cls, seconds: float) -> "Moment":
        ms = int(seconds * 1000)
        return cls(ms, ms // DAY, _month_of(ms // DAY))


@lru_cache(4)
def _month_of(day: int) -> int:
    date = time.gmtime(day * 86_400)
    return date.tm_year * 12 + date.tm_mon - 1


@lru_cache(4096)
def account_name(scope: str, *parts: str) -> str:
    """`key:bot`, `team:support`, `user:bot:ann` or `run:bot:r1`. No choice of parts can name another's account."""
    return ":".join((scope, *map(_escaped, parts)))


def run_account(key: str, run: str) -> str:
    return f"{account_name('run', key)}:{_escaped(run)}"


def _escaped(part: str) -> str:
    part = part.replace("%", "%25").replace(":", "%3A")
    return part if part.isascii() else part.encode(errors="backslashreplace").decode()


def name_parts(name: str) -> list[str]:
    return [unquote(part) for part in name.split(":")]


def lifetime(name: str) -> int:
    """How long an account is kept after its last write."""
    return RUN_LIFETIME if name.startswith("run:") else SPENDER_LIFETIME


def roll(account: Account, now: Moment) -> Account:
    """Starts the periods that have begun since the last write. A replica whose clock is behind never turns one back."""
    if now.day > account.get("day", 0):
        account["day"], account["day_usd"] = now.day, 0
    if now.month > account.get("month", 0):
        account["month"], account["month_usd"] = now.month, 0
    age = now.ms - account.get("minute", 0)
    if age >= MINUTE:
        adjacent = age < 2 * MINUTE
        account["minute"] = account["minute"] + MINUTE if adjacent else now.ms
        account["last_calls"] = account["minute_calls"] if adjacent else 0
        account["last_tokens"] = account["minute_tokens"] if adjacent else 0
        account["minute_calls"] = account["minute_tokens"] = 0
    return account


def last_minute(account: Account, unit: str, now: int) -> int:
    """Calls or tokens in a sliding minute: this window's, and the share of the last one that still overlaps."""
    overlap = MINUTE - max(0, now - account["minute"])
    return account[f"minute_{unit}"] + account[f"last_{unit}"] * overlap // MINUTE


def wait_for_room(account: Account, unit: str, room: int, now: int) -> float:
    """Seconds until `last_minute` has fallen to `room`."""
    current, last = account[f"minute_{unit}"], account[f"last_{unit}"]
    window_left = account["minute"] + MINUTE - now
    if current > room:
        return (window_left + MINUTE * (1 - max(room, 0) / max(current, 1))) / 1000
    return max(0.0, window_left - MINUTE * (room - current) / max(last, 1)) / 1000


def grants(account: Account, now: int) -> dict[int, int]:
    """Extra money that is still valid, by the time that it ends."""
    every = [(int(field[6:]), amount) for field, amount in account.items() if field[:6] == "grant:"]
    return {until: amount for until, amount in every if until > now}


def elapsed(account: Account, now: int) -> int:
    return now - account.get("started", now) - account.get("excused", 0)
