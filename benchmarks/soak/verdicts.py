"""Judges each call against what the provider sent, and keeps the books that the ledger must match."""

import contextlib
import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from time import monotonic

from benchmarks.soak.calls import Call
from benchmarks.soak.site import PROVIDER_KEY

_RECOVERY_SECONDS = 3
_EXCUSES = {
    "state_unavailable": {
        "redis_killed": ("steady", "restarted"),
        "redis_frozen": ("steady", "restarted"),
        "disk_full": ("embedded",),
    },
    "overloaded": {"overload": ("steady",)},
    "cut": {"worker_killed": ("restarted",)},
    "not_connected": {"worker_killed": ("restarted",), "sigterm": ("restarted",)},
}
"""By outcome: the faults that may cause it, and on which gateways."""
_KEEP_ALIVE = re.compile(rb":|event: ping")
_ERROR = re.compile(rb'"error": ?\{|event: error')


@dataclass
class Book:
    """One run's nano-dollars at the provider."""

    answered: int = 0
    """For the calls whose whole answer reached the client."""
    unsure: int = 0
    """For the calls that ended early, which the gateway may have seen the usage of."""
    owes_more: bool = False
    """A call ended early after some of its text had reached the client."""


class Verdicts:
    def __init__(self) -> None:
        self.outcomes: Counter[str] = Counter()
        self.faults: Counter[str] = Counter()
        self.problems: list[str] = []
        self.overload_seconds: list[float] = []
        self.books: defaultdict[tuple[str, str, str], Book] = defaultdict(Book)
        """By the gateway to ask, key and run."""
        self._windows: dict[str, tuple[float, float]] = {}

    @contextlib.contextmanager
    def during(self, fault: str) -> Iterator[None]:
        start = monotonic()
        self.faults[fault] += 1
        self._windows[fault] = start, math.inf
        yield
        self._windows[fault] = start, monotonic() + _RECOVERY_SECONDS

    def is_whole(self, call: Call) -> bool:
        if call.status != 200 or call.cut or call.mishap or not call.upstream or not call.upstream.usage_reported:
            return False
        if call.manner == "vanish_in_reply":
            return False
        if call.run.stream:
            return _frames(call.received) == _frames(call.upstream.sent)
        return call.received == call.upstream.sent

    def judge(self, call: Call) -> None:
        outcome = self._outcome(call)
        self.outcomes[outcome] += 1
        book = self.books["embedded" if call.gateway == "embedded" else "steady", call.run.key, call.run.name]
        if outcome == "whole":
            book.answered += call.bill
        else:
            book.unsure += call.bill
            book.owes_more |= call.status == 200 and any(b". " in frame for frame in _content(call.received))
        if outcome == "overloaded":
            self.overload_seconds.append(call.ended - call.started)
        if not self._is_expected(call, outcome):
            self.problems.append(
                f"{outcome}: {call.run.name} on {call.gateway} ({call.run.dialect} {call.mishap}{call.manner}), "
                f"during {self._faults_at(call)}, got {call.status} {call.received[-300:]!r}"
            )

    def _outcome(self, call: Call) -> str:
        if PROVIDER_KEY.encode() in call.received:
            return "corrupted"
        if self.is_whole(call):
            return "whole"
        if call.status not in (None, 200):
            return call.headers.get("x-tidegate-error", "provider_error")
        vanished, frames = call.manner.startswith("vanish"), _frames(call.received)
        if call.upstream is None and frames:  # a keep-alive opened the stream while the call waited for its hold
            return next((code for code in (*_EXCUSES, "cost_budget", "budget_held") if code.encode() in frames[0]), "?")
        failed = bool(frames) and _ERROR.search(frames[-1]) is not None
        before = _content(call.received)
        if before and before != _frames(call.upstream.sent)[: len(before)]:
            return "corrupted"
        if vanished:
            return "vanished"
        if call.cut:
            return "cut" if call.upstream else "not_connected"
        return "error_event" if failed else "corrupted"

    def _is_expected(self, call: Call, outcome: str) -> bool:
        if outcome in _EXCUSES:
            if outcome == "state_unavailable" and call.run.key == "open":
                return False
            return any(call.gateway in _EXCUSES[outcome].get(fault, ()) for fault in self._faults_at(call))
        if outcome in ("cost_budget", "budget_held"):
            return call.run.key.endswith("capped")
        if outcome in ("error_event", "provider_error", "upstream_error", "upstream_timeout"):
            return bool(call.mishap)
        return outcome in ("whole", "vanished")

    def _faults_at(self, call: Call) -> list[str]:
        return [fault for fault, (start, end) in self._windows.items() if start < call.ended and call.started < end]


def _frames(raw: bytes) -> list[bytes]:
    """The whole events, without keep-alives."""
    frames = (frame.lstrip(b"\r\n") for frame in re.split(rb"\r?\n\r?\n", raw)[:-1])
    return [frame for frame in frames if frame and not _KEEP_ALIVE.match(frame)]


def _content(raw: bytes) -> list[bytes]:
    return [frame for frame in _frames(raw) if not _ERROR.search(frame)]
