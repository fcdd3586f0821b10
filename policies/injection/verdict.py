"""What the detector says about a text."""

from typing import Literal, NamedTuple

Channel = Literal["user", "tool"]


class Verdict(NamedTuple):
    """Verdicts on one text sort by score."""

    flagged: bool
    score: float
    """From 0 to 1. It ranks texts; it is not the probability of an attack in your traffic."""
    signals: tuple[str, ...] = ()
    """What raised the score, such as `wording` or `base64`. Fixed names, never the text's own words."""
    start: int = 0
    end: int = 0
    """The piece of the text that scored highest, in code points."""
