"""Users' own patterns, run by RE2 so that no pattern and no text can take more than linear time."""

import re
import warnings
from collections.abc import Iterator
from re import _parser  # type: ignore[attr-defined]
from typing import Any

import re2

from policies.pii.spans import END, Hit, undecided

_BLOCK = 512
_SURROGATE = re.compile("[\ud800-\udfff]")


def compile_linear(regex: str) -> Any:
    """Raises ValueError, with RE2's reason, if the pattern is not valid."""
    options = re2.Options()
    options.log_errors = False
    try:
        return re2.compile(regex, options)
    except re2.error as error:
        reason = error.args[0].decode(errors="replace")
        raise ValueError(f"{regex!r} is not an RE2 pattern: {reason}") from None


def encodable(text: str) -> str:
    return text if text.isascii() else _SURROGATE.sub("\ufffd", text)


class Pattern:
    """A type of the user's own. A group named `value`, if there is one, narrows the span to that part."""

    def __init__(self, type: str, regex: str, max_length: int = 128) -> None:
        self.type = type
        self._max_length = max_length
        self._regex = compile_linear(regex)
        if self._regex.fullmatch(""):
            raise ValueError(f"{regex!r} matches empty text")
        self._group = self._regex.groupindex.get("value", 0)
        self._beginning = compile_linear(f"(?is){_beginnings(regex)}$")

    def find(self, text: str, start: int, final: bool) -> Iterator[tuple[int, Hit]]:
        """Each place from `start` on where a match begins, and its hit."""
        stop = len(text)
        if not final:
            tail = max(start, stop - self._max_length)
            stop = tail + self._beginning.search(encodable(text[tail:])).start()
            yield stop, undecided(stop)
        while start < stop:
            left = min(start, 1)  # one character of context, for \b
            window = encodable(text[start - left : start + _BLOCK + self._max_length + 1]).removesuffix(END)
            found = self._regex.search(window, left)
            if not found or found.start() - left >= _BLOCK:
                start += _BLOCK
                continue
            origin = start - left + found.start()
            if found := self._regex.match(window, found.start(), found.start() + self._max_length):
                # A span that took in a quotation mark would break JSON.
                value = (found.group(self._group) or "").partition('"')[0]
                if value and origin < stop:
                    first = start - left + found.start(self._group)
                    yield origin, (first, first + len(value), self.type)
            start = origin + 1


def _beginnings(regex: str) -> str:
    """A pattern for every text that a match could begin with: each character may be the end of the text instead."""
    if "[:" in regex:  # Python reads POSIX classes differently
        return ".*"
    try:
        with warnings.catch_warnings(action="ignore"):
            return _relax(_parser.parse(regex))
    except re.error:  # syntax that only RE2 has
        return ".*"


def _relax(nodes: Any) -> str:
    pattern = ""
    for operator, argument in nodes:
        match operator.name:
            case "LITERAL":
                pattern += rf"(?:\x{{{argument:x}}}|$)"
            case "IN":
                pattern += f"(?:{'|'.join(_member(*member) for member in argument)}|$)"
            case "ANY" | "NOT_LITERAL":
                pattern += "(?:.|$)"
            case "BRANCH":
                pattern += f"(?:{'|'.join(map(_relax, argument[1]))})"
            case "SUBPATTERN":
                pattern += _relax(argument[3])
            case "MAX_REPEAT" | "MIN_REPEAT":
                pattern += f"(?:{_relax(argument[2])}){{0,{argument[1] if argument[1] <= 32 else ''}}}"
    return pattern


def _member(operator: Any, argument: Any) -> str:
    match operator.name:
        case "LITERAL":
            return rf"\x{{{argument:x}}}"
        case "RANGE":
            return rf"[\x{{{argument[0]:x}}}-\x{{{argument[1]:x}}}]"
        case "CATEGORY":
            return {"DIGIT": r"\d", "WORD": r"\w", "SPACE": r"\s"}.get(argument.name.removeprefix("CATEGORY_"), ".")
    return "."
