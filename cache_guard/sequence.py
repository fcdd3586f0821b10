"""Diagnoses recorded requests, which come with no word on which continues which."""

from collections import deque
from collections.abc import Callable
from typing import Any, Generic, NamedTuple, TypeVar

from cache_guard.causes import Diagnosis, Status
from cache_guard.diagnosis import volatile_cause
from cache_guard.fingerprint import Fingerprint, Reading
from cache_guard.guard import Guard
from cache_guard.prompt import Prompt
from cache_guard.traits import Anatomy

MAX_BRANCHES = 64
"""Branches that may be interleaved."""

Label = TypeVar("Label")


class Finding(NamedTuple, Generic[Label]):
    diagnosis: Diagnosis
    reading: Reading
    earlier: Label | None
    """The request that this one was compared with."""


class _Turn(NamedTuple, Generic[Label]):
    label: Label
    scope: str
    fingerprint: Fingerprint
    generated: set[str]
    """Records of what a model or a tool wrote, which tell one conversation from another."""


class Sequence(Generic[Label]):
    def __init__(self, anatomy: Callable[[Any], Anatomy] = lambda _: Anatomy()) -> None:
        self._guard = Guard(anatomy)
        self._turns: deque[_Turn[Label]] = deque(maxlen=MAX_BRANCHES)

    def add(self, label: Label, prompt: Prompt, *, scope: str = "", blockwise: bool = False) -> Finding[Label]:
        """Takes the next request, as the client sent it: nothing is repaired."""
        reading = self._guard.read(prompt)
        generated = {each.record for each in reading.messages.traits if not each.authored}
        candidates = [turn for turn in reversed(self._turns) if turn.scope == scope]
        scores = [_kinship(reading, generated, turn) for turn in candidates]
        earlier = candidates[scores.index(max(scores))] if any(scores) else None
        diagnosis = Diagnosis(Status.NEW)
        if earlier:
            inspection = self._guard.next_turn(
                reading, earlier.fingerprint, scope=scope, mend=False, blockwise=blockwise
            )
            diagnosis = inspection.diagnosis
        if diagnosis.status is Status.NEW:
            diagnosis = self._guard.first_turn(reading, scope=scope)
            earlier = max(candidates, key=lambda turn: _likeness(reading, turn)) if diagnosis.mutation else None
        self._turns.append(_Turn(label, scope, reading.fingerprint(), generated))
        return Finding(diagnosis, reading, earlier.label if earlier else None)


def _kinship(reading: Reading, generated: set[str], turn: _Turn[Label]) -> tuple[int, ...]:
    """How well `turn` would do as the one before `reading`; empty if it cannot be."""
    then, messages = turn.fingerprint, reading.messages
    if not generated or not then.messages.length:
        return ()
    shared = messages.shared_with(then.messages)
    echoed = len(generated & turn.generated)
    same_opening = shared > 0 or bool(volatile_cause(then.messages.records, messages.records))
    if not echoed and not same_opening:
        return ()
    same_head = reading.system.equals(then.system) + reading.tools.equals(then.tools) + (reading.model == then.model)
    return echoed, shared, same_head


def _likeness(reading: Reading, turn: _Turn[Label]) -> tuple[bool, bool, bool]:
    """Other agents' requests may lie between two one-shot calls of one kind."""
    then = turn.fingerprint
    similar_size = reading.size / 2 < then.size < reading.size * 2
    return reading.model == then.model, reading.tools.equals(then.tools), similar_size
