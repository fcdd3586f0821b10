"""Puts other text in the place of a value without breaking the JSON that it may stand in."""

import re
from collections import Counter

from policies.pii.spans import Span

_TOKEN = re.compile(r'\\[^\n]|["\n\[\]{}]|```')
_NUMBER_PART = re.compile(r"[0-9.eE+-]+")
_NESTED_KEY = re.compile(r'(\\+)": ?\Z')
_BEFORE_A_STRING = re.compile(r'(?:\A|[\[{,]|"\s*:)\s*\Z')
_BEFORE_AN_ANSWER = re.compile(r"(?:\A|(?:```|~~~)\w*)\s*\Z")
_DIGIT = re.compile("[0-9]")
_CONTEXT = 80


class Labels:
    """Numbers the second and later values of a type, so that an object keyed by them keeps distinct keys."""

    def __init__(self) -> None:
        self._labels: dict[tuple[str, str], str] = {}
        self._counts: Counter[str] = Counter()

    def of(self, span: Span) -> str:
        key = span.type, span.value
        if key not in self._labels:
            count = self._counts[span.type] = self._counts[span.type] + 1
            self._labels[key] = f"[REDACTED_{span.type}_{count}]" if count > 1 else f"[REDACTED_{span.type}]"
        return self._labels[key]


class JsonPlace:
    """Follows a growing text far enough to tell a bare JSON number from digits in a string or in prose."""

    __slots__ = (
        "_before_quote",
        "_depth",
        "_dropped",
        "_in_string",
        "_is_json",
        "_offset",
        "_pieces",
        "_text",
        "append",
    )

    def __init__(self, is_json: bool = False) -> None:
        self._pieces: list[str] = []
        self.append = self._pieces.append
        """Takes the next piece. Nothing is read until a value needs it."""
        self._is_json = is_json
        self._text = self._before_quote = ""
        self._offset = self._dropped = self._depth = 0
        self._in_string = False

    def fit(self, span: Span, new: str) -> str:
        """`new` in the form that is valid in the place of `span`. Spans must come in order."""
        if not _NUMBER_PART.fullmatch(span.value):
            return new
        in_string, text = self.in_string(span.start), self._text
        start, end = span.start - self._dropped, span.end - self._dropped
        before, after = text[max(0, start - _CONTEXT) : start], text[end : end + 1]
        if in_string:
            nested = _NESTED_KEY.search(before) if after in ",}" else None
            return f'{nested[1]}"{new}{nested[1]}"' if nested else new
        if not (self._depth or self._is_json):
            return new
        if _NUMBER_PART.match(before[-1:]) or _NUMBER_PART.match(after):
            return _DIGIT.sub("9", span.value)  # part of a longer number
        return f'"{new}"' if before.rstrip()[-1:] in ":[," else new

    def in_json_string(self, end: int) -> bool:
        """Unlike a quotation in prose or in a shell's command."""
        return self.in_string(end) and self._quote_is_json()

    def in_string(self, end: int) -> bool:
        if self._pieces:
            read = max(0, self._offset - self._dropped - _CONTEXT)
            self._text = self._text[read:] + "".join(self._pieces)
            self._dropped += read
            self._pieces.clear()
        for found in _TOKEN.finditer(self._text, self._offset - self._dropped, end - self._dropped):
            if (token := found[0]) == '"':
                self._in_string = not self._in_string
                self._before_quote = self._text[max(0, found.start() - _CONTEXT) : found.start()]
            elif token == "\n":  # no JSON string spans lines, so a stray quote in prose is forgotten here
                self._in_string = False
            elif token == "```" and self._is_json and not self._depth:  # and at an answer's fence
                self._in_string &= self._quote_is_json()
            elif not self._in_string and len(token) == 1:
                self._depth = self._depth + 1 if token in "[{" else max(0, self._depth - 1)
        self._offset = end
        return self._in_string

    def _quote_is_json(self) -> bool:
        if self._depth:
            return bool(_BEFORE_A_STRING.search(self._before_quote))
        return self._is_json and bool(_BEFORE_AN_ANSWER.search(self._before_quote))
