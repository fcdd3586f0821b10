"""Quick ways to find the places worth a look. `re` runs ten times as fast to a literal as to a character class."""

import re
from collections.abc import Callable, Iterator
from itertools import chain

Anchors = Callable[[str, int], Iterator[re.Match[str]]]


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


def any_of(*searches: Anchors) -> Anchors:
    return lambda lower, start: chain(*[search(lower, start) for search in searches])
