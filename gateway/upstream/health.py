"""A breaker for each deployment, in one worker's memory. It reorders targets, and never refuses a request."""

from dataclasses import dataclass
from time import monotonic

from gateway.upstream.target import Target

MAX_TRACKED = 1024
MAX_REST_SECONDS = 300


@dataclass(slots=True)
class _Record:
    failures: int = 0
    rests_until: float = 0.0


class Health:
    def __init__(self) -> None:
        self._failing: dict[str, _Record] = {}

    def admit(self, target: Target) -> bool:
        """Whether to try it now. After a rest one request is let through, and the others wait for its outcome."""
        record = self._failing.get(target.label)
        if record is None:
            return True
        now, breaker = monotonic(), target.provider.breaker
        if now < record.rests_until:
            return False
        if record.failures >= breaker.failures:
            record.rests_until = now + breaker.cooldown_seconds
        return True

    def is_resting(self, target: Target) -> bool:
        record = self._failing.get(target.label)
        return record is not None and monotonic() < record.rests_until

    def succeeded(self, target: Target) -> None:
        self._failing.pop(target.label, None)

    def failed(self, target: Target, retry_after: float | None) -> None:
        record, breaker = self._failing.setdefault(target.label, _Record()), target.provider.breaker
        record.failures += 1
        rest = breaker.cooldown_seconds if record.failures >= breaker.failures else 0
        record.rests_until = monotonic() + max(rest, min(retry_after or 0, MAX_REST_SECONDS))
        if len(self._failing) > MAX_TRACKED:
            del self._failing[next(iter(self._failing))]
