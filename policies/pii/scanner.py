"""Finds personal data and secrets in a text that arrives in pieces. Any way of cutting it gives the same spans."""

import re
from collections.abc import Sequence

from policies.pii.addresses import EMAILS, HEX_ADDRESSES, MAILBOX, MAILBOX_LENGTH
from policies.pii.anchors import Clues
from policies.pii.commands import COMMANDS
from policies.pii.custom import Pattern
from policies.pii.escapes import Unescaper, plain
from policies.pii.iban import IBANS
from policies.pii.keys import KEYS, MAX_PRIVATE_KEY, PRIVATE_KEYS, URL_PASSWORDS
from policies.pii.named import NAMED
from policies.pii.numbers import NUMBERS
from policies.pii.spans import END, Hit, Span

# Of two values in the same place, the longer wins, then the one listed first.
_OF_SECRETS = (PRIVATE_KEYS, KEYS, URL_PASSWORDS, COMMANDS, NAMED)
_DETECTORS = (*_OF_SECRETS, EMAILS, IBANS, HEX_ADDRESSES, NUMBERS)
_ALL_CLUES, _SECRETS_CLUES = Clues(_DETECTORS), Clues(_OF_SECRETS)
_ANY_SIGN = re.compile("|".join(detector.sign.pattern for detector in _DETECTORS)).search

# The last word is always held: it may turn out to be a mailbox, or the start of any anchor.
_LAST_WORD_BACKWARDS = re.compile(rf"{MAILBOX}{{0,{MAILBOX_LENGTH}}}").match
_CONTEXT = 160
_LONG_HOLD = 64
_EXCERPT_MARGIN = 320
_LONG_TOKEN = re.compile(r"[A-Za-z0-9+=_-]{40,}")


def scan(text: str, patterns: Sequence[Pattern] = ()) -> list[Span]:
    """Every value in a whole text, in order, before any policy's exemptions."""
    return Scanner(patterns).feed(text, final=True)


def find_secrets(text: str) -> list[Span]:
    """The secrets alone, which is cheaper."""
    spans = Scanner(clues=_SECRETS_CLUES).feed(text, final=True)
    return [span for span in spans if span.type == "SECRET"] if spans else []


def excerpt(text: str, start: int = 0, length: int = 120) -> str:
    """One printable line of about `length` characters from `start` on, with every value taken out."""
    first, end = max(0, start - _EXCERPT_MARGIN), start + length
    if (key := text.rfind("-----BEGIN", max(0, start - MAX_PRIVATE_KEY), first + 9)) >= 0:
        first = key
    pieces, position = [], start
    for span in scan(text[first : end + _EXCERPT_MARGIN]):
        if first + span.end > start and first + span.start < end:
            pieces += [text[position : first + span.start], f"[{span.type}]"]
            position = first + span.end
    line = " ".join("".join([*pieces, text[position:end]]).split())
    # A token may have lost its label, or the prefix that tells what it is, to the margin.
    line = _LONG_TOKEN.sub("[…]", line)
    return "".join(filter(str.isprintable, line)) + ("…" if max(end, position) < len(text) else "")


def _lower(text: str) -> str:
    return text.replace("İ", "i").lower()  # the one letter whose small form is longer


class Scanner:
    """Give `feed` each piece, and call `close` after the last. Each returns the spans that have become certain."""

    __slots__ = (
        "_clues",
        "_cursor",
        "_dropped",
        "_escapes",
        "_patterns",
        "_retry",
        "_settled",
        "_taken",
        "_text",
        "_waiting",
    )

    def __init__(self, patterns: Sequence[Pattern] = (), clues: Clues = _ALL_CLUES) -> None:
        self._patterns = patterns
        self._clues = clues
        self._settled = 0
        self._escapes: Unescaper | None = None
        self._text = ""  # some context, then what is undecided, with escapes resolved
        self._cursor = 0  # where in it the undecided part starts
        self._retry = 0  # how long it must be for another look
        self._dropped = 0  # how much came before it
        self._taken = 0  # the end of the last span
        self._waiting: list[tuple[int, int, int, str]] = []  # start, -end, rank, type

    @property
    def settled(self) -> int:
        """No span that is still to come starts before this offset."""
        return self._escapes.written_offset(self._settled) if self._escapes else self._settled

    def feed(self, piece: str, final: bool = False) -> list[Span]:
        escapes = self._escapes
        if "\\" in piece or (escapes and escapes.cut):
            escapes = self._escapes = escapes or Unescaper()
            piece = escapes.resolve(piece, self._dropped + len(self._text), final)
        text = self._text = self._text + piece
        limit = len(text)
        if not final:
            if limit < self._retry:
                return []
            limit -= _LAST_WORD_BACKWARDS(text[: -MAILBOX_LENGTH - 1 : -1]).end()  # type: ignore[union-attr]
            if limit <= self._cursor:
                return []
        is_long = len(text) - self._cursor >= MAILBOX_LENGTH
        if is_long or self._waiting or self._patterns or _ANY_SIGN(_lower(text[self._cursor : limit])):
            limit = self._detect(text + END if final else text, limit, final)
            spans = self._release(limit) if self._waiting else []
        else:
            spans = []
        if limit > self._cursor:
            self._cursor = limit
            self._settled = max(self._dropped + limit, self._taken)
            if limit > 2 * _CONTEXT:
                excess = limit - _CONTEXT
                self._text, self._cursor = text[excess:], _CONTEXT
                self._dropped += excess
                self._retry -= excess
        return spans

    def close(self) -> list[Span]:
        return self.feed("", final=True)

    def _detect(self, text: str, limit: int, final: bool) -> int:
        """Queues the hits that nothing can change any more, and returns where the undecided text begins."""
        cursor = self._cursor
        lower = _lower(text)
        found: list[tuple[int, int, Hit]] = []
        for rank, anchors, read in self._clues.searches(lower, cursor):
            for match in anchors(lower, cursor):
                if hit := read(text, lower, match):
                    found.append((min(match.start(), hit[0]), rank, hit))
        for pattern in self._patterns:
            found += [(origin, -1, hit) for origin, hit in pattern.find(text, cursor, final)]
        for origin, _, hit in found:
            if not hit[2] and origin < limit:
                limit = origin
        limit = max(limit, cursor)
        for origin, rank, (start, end, kind) in found:
            if cursor <= origin < limit:
                self._waiting.append((self._dropped + start, -self._dropped - end, rank, kind))
        # Reading a long undecided value again for every piece would take quadratic time.
        held = len(text) - limit
        self._retry = len(text) + held // 8 if held > _LONG_HOLD else 0
        return limit

    def _release(self, limit: int) -> list[Span]:
        spans, dropped = [], self._dropped
        waiting, self._waiting = sorted(self._waiting), []
        for entry in waiting:
            start, end, kind = entry[0], -entry[1], entry[3]
            if start >= dropped + limit:
                self._waiting.append(entry)
            elif start >= self._taken:
                self._taken = end
                value = plain(self._text[start - dropped : end - dropped])
                if self._escapes:
                    start, end = self._escapes.written_offset(start), self._escapes.written_offset(end)
                spans.append(Span(start, end, kind, value))
        return spans
