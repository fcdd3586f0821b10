"""Resolves JSON escapes as text arrives, and remembers the way back to offsets in the text as written.

This runs on all text, because JSON also turns up in prose, in code fences and inside other JSON's strings.
"""

import re
from bisect import bisect_left

# An escaped quote or line break differs from a bare one, which ends a JSON string.
QUOTE, NEWLINE = "＂", "\x85"

_ESCAPE = re.compile(
    r'\\(?:(?P<cut>\\{0,3}(?:u[0-9a-fA-F]{0,3})?\Z)|\\?u(?P<code>[0-9a-fA-F]{4})|\\{0,3}[nrt]|\\\\"|["\\/bf])'
)
_SHORT = {"n": NEWLINE, "r": "\r", "t": "\t", "b": " ", "f": " ", '"': QUOTE, "\\": "\\", "/": "/"}
_STAND_INS = {'"': QUOTE, "\n": NEWLINE, "\0": " "}
_RESTORED = str.maketrans({QUOTE: '"', NEWLINE: "\n"})


def plain(resolved: str) -> str:
    return resolved if resolved.isascii() else resolved.translate(_RESTORED)


def unescaped(text: str) -> str:
    return plain(Unescaper().resolve(text, 0, final=True)) if "\\" in text else text


def _character(escape: re.Match[str]) -> str:
    if code := escape["code"]:
        character = chr(int(code, 16))
        return _STAND_INS.get(character, character)
    return _SHORT[escape[0][-1]] if escape["cut"] is None else escape[0]


class Unescaper:
    def __init__(self) -> None:
        self.cut = ""
        """The start of an escape whose end has not arrived."""
        self._places: list[int] = []
        self._shifts = [0]
        self._unmapped = ""

    def resolve(self, chunk: str, offset: int, final: bool) -> str:
        """`offset` is the length of all that was resolved before."""
        if final and not (offset or self.cut or "\\\\" in chunk):
            self._unmapped = chunk  # most texts hold no value, and so need no way back
            return _ESCAPE.sub(_character, chunk.replace("\\n", NEWLINE).replace('\\"', QUOTE))
        return self._resolve_and_map(chunk, offset, final)

    def _resolve_and_map(self, chunk: str, offset: int, final: bool) -> str:
        chunk, self.cut = self.cut + chunk, ""
        base = offset + self._shifts[-1]

        def replace(escape: re.Match[str]) -> str:
            if escape["cut"] is not None:
                self.cut = "" if final else escape[0]
                return escape[0] if final else ""
            start, end = escape.span()
            self._places.append(base + start - self._shifts[-1])
            self._shifts.append(self._shifts[-1] + end - start - 1)
            return _character(escape)

        return _ESCAPE.sub(replace, chunk)

    def written_offset(self, offset: int) -> int:
        if self._unmapped:
            self._resolve_and_map(self._unmapped, 0, final=True)
            self._unmapped = ""
        return offset + self._shifts[bisect_left(self._places, offset)]
