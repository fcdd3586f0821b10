"""Puts the parts together: pieces of text in, one verdict out."""

import math
from collections.abc import Iterator, Mapping
from functools import cache

from policies.injection.model import Model
from policies.injection.normalise import CONCEALING, clean, other_readings
from policies.injection.patterns import Patterns, weigh
from policies.injection.tokens import tokenise
from policies.injection.verdict import Channel, Verdict

DEFAULT_THRESHOLD = 0.5
PIECE_LENGTH = 8192
_OVERLAP = 512  # a sentence that one piece cuts stands whole in the next
_MAX_LAYERS = 2  # of one encoding inside another
_CONCEALMENT = 1.0  # log-odds: honest text has little reason to hide a request
_NO_WORDS = -20.0

_bundled_model = cache(Model.load)
_patterns = cache(Patterns)


class Detector:
    """Scores text for injected instructions. It keeps no state, and is safe to share between threads."""

    def __init__(self, thresholds: Mapping[Channel, float] | None = None, model: Model | None = None) -> None:
        self.thresholds: dict[Channel, float] = {"user": DEFAULT_THRESHOLD, "tool": DEFAULT_THRESHOLD}
        self.thresholds.update(thresholds or {})
        self._model = model or _bundled_model()
        self._patterns = _patterns()

    def inspect(self, text: str, channel: Channel) -> Verdict:
        """The verdict on the most suspect piece of `text`."""
        if len(text) <= PIECE_LENGTH:
            return self._inspect_piece(text, channel, 0, len(text))
        return max(self.inspect_pieces(text, channel), key=lambda verdict: verdict.score)

    def inspect_pieces(self, text: str, channel: Channel) -> Iterator[Verdict]:
        """A verdict for each piece, each a bounded amount of work, for a caller that must pause between them."""
        start = 0
        while len(text) - start > PIECE_LENGTH:
            yield self._inspect_piece(text, channel, start, start + PIECE_LENGTH)
            start += PIECE_LENGTH - _OVERLAP
            # A piece that began in mid-line would show the model a sentence that nobody wrote.
            start = max(start, text.find("\n", start, start + _OVERLAP // 2))
        yield self._inspect_piece(text, channel, start, len(text))

    def plain(self, text: str) -> str:
        """`text` as the model reads it, without escapes and invisible characters."""
        return self._clean(text)[0]

    def _inspect_piece(self, text: str, channel: Channel, start: int, end: int) -> Verdict:
        log_odds, signals = self._read(text[start:end], channel, _MAX_LAYERS)
        score = 0.5 + 0.5 * math.tanh(log_odds / 2)
        flagged = score >= self.thresholds[channel]
        return Verdict(flagged, score, signals if flagged else (), start, end)

    def _clean(self, text: str) -> tuple[str, set[str], set[str]]:
        signs, evidence = self._patterns.find(text)
        for _ in range(_MAX_LAYERS if signs else 0):
            cleaned = clean(text, signs)
            if cleaned == text:
                break
            text = cleaned
            signs, evidence = self._patterns.find(text)
        return text, signs, evidence

    def _read(self, text: str, channel: Channel, layers: int) -> tuple[float, tuple[str, ...]]:
        text, signs, evidence = self._clean(text)
        tokens = tokenise(text)
        log_odds = self._model.score(tokens, channel) if tokens else _NO_WORDS
        best = (weigh(log_odds, evidence, channel), tuple(sorted(evidence))) if evidence else (log_odds, ("wording",))
        for disguise, reading in other_readings(text, signs) if signs and layers else ():
            concealed = disguise in CONCEALING
            log_odds, signals = self._read(reading, channel, layers - 1 if concealed else 0)
            log_odds += _CONCEALMENT if concealed else 0
            if log_odds > best[0]:
                best = log_odds, (disguise, *signals)
        return best
