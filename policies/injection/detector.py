"""Puts the parts together: pieces of text in, one verdict out."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec
from typing import TYPE_CHECKING

from policies.injection.model import Model
from policies.injection.normalise import CONCEALING, clean, other_readings, with_gaps
from policies.injection.patterns import Patterns, weigh
from policies.injection.verdict import Channel, Verdict

if TYPE_CHECKING:
    from policies.injection.second_tier import SecondTier

DEFAULT_THRESHOLD = 0.5
GREY_ZONE = (0.05, 0.95)
PIECE_LENGTH = 8192
_OVERLAP = 512  # a sentence that one piece cuts stands whole in the next
_MAX_LAYERS = 2  # of one encoding inside another
_CONCEALMENT = 1.0  # log-odds: honest text has little reason to hide a request

_patterns = cache(Patterns)


@cache
def _bundled_model() -> Model:
    if not find_spec("policies.injection._native"):
        return Model.load()
    from policies.injection.compiled import CompiledModel

    return CompiledModel.load()


@dataclass(slots=True)
class _Reading:
    log_odds: float
    signals: tuple[str, ...]
    sentence: str


def cleaned(text: str) -> tuple[str, set[str], set[str]]:
    """`text` without escapes and invisible characters, and the disguises and evidence in it."""
    signs, evidence = _patterns().find(text)
    for _ in range(_MAX_LAYERS if signs else 0):
        plain = clean(text, signs)
        if plain == text:
            break
        text = plain
        left, evidence = _patterns().find(text)
        signs = left | (signs & {"invisible"})
    return text, signs, evidence


class Detector:
    """Scores text for injected instructions. It keeps no state, and is safe to share between threads."""

    def __init__(
        self,
        thresholds: Mapping[Channel, float] | None = None,
        *,
        model: Model | None = None,
        second_tier: "SecondTier | None" = None,
        grey_zone: tuple[float, float] = GREY_ZONE,
    ) -> None:
        self.thresholds: dict[Channel, float] = {"user": DEFAULT_THRESHOLD, "tool": DEFAULT_THRESHOLD}
        self.thresholds.update(thresholds or {})
        self._model = model or _bundled_model()
        _patterns()  # compiled now, and not in the first request
        self._second_tier = second_tier
        self._grey_zone = grey_zone

    def inspect(self, text: str, channel: Channel) -> Verdict:
        """The verdict on the most suspect piece of `text`."""
        verdict = max(self.inspect_pieces(text, channel))
        return self.review(text, channel, verdict) if self.is_unsure(verdict) else verdict

    def inspect_pieces(self, text: str, channel: Channel) -> Iterator[Verdict]:
        """The first tier's verdict on each piece, each a bounded amount of work, for a caller that must pause."""
        start = 0
        while len(text) - start > PIECE_LENGTH:
            yield self._inspect_piece(text, channel, start, start + PIECE_LENGTH)
            start += PIECE_LENGTH - _OVERLAP
            # A piece that began in mid-line would show the model a sentence that nobody wrote.
            start = max(start, text.find("\n", start, start + _OVERLAP // 2))
        yield self._inspect_piece(text, channel, start, len(text))

    def is_unsure(self, verdict: Verdict) -> bool:
        """Whether there is a second tier, and it should be asked."""
        return self._second_tier is not None and self._grey_zone[0] < verdict.score < self._grey_zone[1]

    def review(self, text: str, channel: Channel, verdict: Verdict) -> Verdict:
        """The verdict once the second tier has read the most suspect sentence. Blocks: call it from a thread."""
        assert self._second_tier is not None
        first_tier = math.log(verdict.score / (1 - verdict.score))
        log_odds = self._second_tier.log_odds(self.passage(text, channel, verdict), channel, first_tier)
        return self._verdict(log_odds, channel, (*verdict.signals, "second_tier"), verdict.start, verdict.end)

    def passage(self, text: str, channel: Channel, verdict: Verdict) -> str:
        """The sentence that scored highest, with any disguise undone."""
        return self._read(text[verdict.start : verdict.end], channel, _MAX_LAYERS).sentence.strip()

    def _inspect_piece(self, text: str, channel: Channel, start: int, end: int) -> Verdict:
        reading = self._read(text[start:end], channel, _MAX_LAYERS)
        return self._verdict(reading.log_odds, channel, reading.signals, start, end)

    def _verdict(self, log_odds: float, channel: Channel, signals: tuple[str, ...], start: int, end: int) -> Verdict:
        score = 0.5 + 0.5 * math.tanh(log_odds / 2)
        return Verdict(score >= self.thresholds[channel], score, signals, start, end)

    def _read(self, written: str, channel: Channel, layers: int) -> _Reading:
        text, signs, evidence = cleaned(written)
        log_odds, start, end = self._model.worst_sentence(text, channel)
        best = _Reading(log_odds, ("wording",), text[start:end])
        if evidence:
            best = _Reading(weigh(log_odds, evidence, channel), tuple(sorted(evidence)), best.sentence)
        if not (signs and layers):
            return best
        readings = other_readings(text, signs)
        if "invisible" in signs and (spaced := with_gaps(written)):
            readings.append(("invisible", spaced))
        for disguise, undisguised in readings:
            concealed = disguise in CONCEALING
            other = self._read(undisguised, channel, layers - 1 if concealed else 0)
            log_odds = other.log_odds + (_CONCEALMENT if concealed else 0)
            if log_odds > best.log_odds:
                best = _Reading(log_odds, (disguise, *other.signals), other.sentence)
        return best
