"""Repair, then diagnosis of what would really be sent: the library's front door."""

from collections.abc import Callable
from typing import Any, NamedTuple

from cache_guard.causes import Diagnosis, Status
from cache_guard.diagnosis import diagnose
from cache_guard.fingerprint import Fingerprint, Reading, Sections
from cache_guard.openings import Openings
from cache_guard.prompt import Prompt
from cache_guard.repair import Edits, Repair, repair
from cache_guard.traits import Anatomy, Reader


class Inspection(NamedTuple):
    reading: Reading
    """The prompt once the edits are made."""
    edits: Edits
    diagnosis: Diagnosis


class Guard:
    def __init__(self, anatomy: Callable[[Any], Anatomy] = lambda _: Anatomy()) -> None:
        self._sections = Sections(Reader(anatomy))
        self._openings = Openings()

    def read(self, prompt: Prompt) -> Reading:
        return Reading.of(prompt, self._sections)

    def first_turn(self, reading: Reading, *, scope: str = "", now: float = 0.0) -> Diagnosis:
        """Diagnoses a call that continues nothing, against the other such calls of its scope."""
        return self._openings.compare(scope, reading, now)

    def next_turn(
        self,
        reading: Reading,
        previous: Fingerprint,
        *,
        scope: str = "",
        mend: bool = True,
        answered: bool = False,
        blockwise: bool = False,
    ) -> Inspection:
        """`mend` restores the order of tools and keys. For `answered` and `blockwise`, see `diagnose`."""
        reading, edits = repair(reading, previous) if mend else Repair(reading, {})
        diagnosis = diagnose(reading, previous, answered=answered, blockwise=blockwise)
        if diagnosis.status is Status.APPEND:
            if len(reading.messages.pieces) > previous.messages.length:
                self._openings.forget(scope, reading, previous.messages.length)
            if edits:
                diagnosis = diagnosis._replace(status=Status.REPAIRED)
        return Inspection(reading, edits, diagnosis)
