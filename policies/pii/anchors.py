"""Quick ways to find the places worth a look. `re` runs ten times as fast to a literal as to a character class."""

import re
from collections.abc import Callable, Iterable, Sequence

import re2

from policies.pii.spans import Anchors, Detector, Read

_CLUE_REACH = 4  # how far before its anchor a clue may start


def marker(classes: dict[str, str]) -> Callable[[str], bytes]:
    """Writes each character as the mark of the first class that it is in, or as a space. Beyond ASCII all are `?`."""
    table = bytes(
        ord(next((mark for mark, members in classes.items() if re.match(members, chr(code))), " "))
        for code in range(256)
    )
    return lambda text: text.encode("ascii", "replace").translate(table)


def hinted(marks: Callable[[str], bytes], hint: bytes, anchor: re.Pattern[str]) -> Anchors:
    """Tries `anchor` only where `hint` is found among the text's marks."""
    hints = re.compile(hint).finditer
    return lambda lower, start: filter(None, [anchor.match(lower, each.start()) for each in hints(marks(lower), start)])


class Clues:
    """One pass over a text says which searches can find anything in it."""

    def __init__(self, detectors: Sequence[Detector]) -> None:
        self._set = re2.Set.SearchSet()
        self._searches = []
        for rank, detector in enumerate(detectors):
            for clue, anchors in detector.searches.items():
                self._set.Add(clue)
                self._searches.append((rank, anchors, detector.read))
        self._set.Compile()

    def searches(self, lower: str, start: int) -> Iterable[tuple[int, Anchors, Read]]:
        """Each with its detector's rank and reader."""
        text = lower[start - _CLUE_REACH :] if start > _CLUE_REACH else lower
        return map(self._searches.__getitem__, self._set.Match(text.encode("ascii", "replace")) or ())
