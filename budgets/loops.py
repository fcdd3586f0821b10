"""Tells a loop from progress, in a few hundred bytes however long the run is.

A call and its result are progress if the run has not seen that pair before. Repeats are counted since the last
progress, which covers one call over and over as well as cycles (A, B, A, B).
"""

from typing import Any, NamedTuple

from budgets import fingerprints

_REMEMBERED = 48
"""Pairs that a run remembers, and so the longest cycle that it notices."""
_WIDTH = 9


class Repeat(NamedTuple):
    times: int
    tool: str = ""
    """Empty for an answer."""
    failed: bool = False


class LoopDetector:
    """`state` is what an earlier detector's `state()` returned."""

    def __init__(self, state: list[Any] | None = None) -> None:
        seen, counts, answer, answers = state or ("", {}, 0, 0)
        self._seen: str = seen
        self._counts: dict[str, int] = dict(counts)
        self._answer: int = answer
        self._answers: int = answers

    def state(self) -> list[Any]:
        return [self._seen, self._counts, self._answer, self._answers]

    def start_run(self) -> None:
        """A user may ask for the same work again. Only equal answers keep counting, as each ends a run."""
        self._seen, self._counts = "", {}

    def see_result(self, tool: str, call: int, result: str, is_error: bool = False) -> Repeat:
        """`call` is from `fingerprints.of_call`."""
        failed = is_error or fingerprints.looks_failed(result)
        pair = f"{fingerprints.of_outcome(call, result, failed):08x} "
        if pair not in self._seen:
            self._counts = {}
            self._seen = self._seen[-(_REMEMBERED - 1) * _WIDTH :] + pair
        self._counts[pair] = times = self._counts.get(pair, 0) + 1
        self._answer = self._answers = 0
        return Repeat(times, tool, failed)

    def see_answer(self, answer: str, prompt: str) -> Repeat:
        """An answer without tool calls, and the message that the client sent after it."""
        fingerprint = fingerprints.of_answer(answer, prompt)
        self._answers = self._answers + 1 if fingerprint == self._answer else 1
        self._answer = fingerprint
        return Repeat(self._answers)
