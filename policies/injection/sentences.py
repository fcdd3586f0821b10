"""Finds the words and sentences of folded text. It works on arrays, so that no word takes a step in Python."""

from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from policies.injection.tokens import CAPITAL_LETTERS, SMALL_LETTERS, STEM_LETTERS, WORDS_ONLY

MAX_SENTENCE_WORDS = 36
STEM_BITS = 20
SIGN_BITS = 16

# Signs: what is seen in a word and in the gap after it.
(STOP, NEWLINE, INTRODUCES, CAPITAL_NEXT, TIGHT_STOP, TITLE, MARKUP, KEY, NUMBER, COLON, QUOTE_OPENS) = (
    1 << bit for bit in range(11)
)
ITEM_ENDS, COMMA, CODE, QUESTION, _EDGE = (1 << bit for bit in range(11, SIGN_BITS))

_LETTERS = b"0" + CAPITAL_LETTERS + SMALL_LETTERS + b"\xff"
_GAP = bytes(set(range(256)) - set(_LETTERS))
_PAIRS = (  # a sign, and the two neighbouring characters that give it
    (STOP, b".?!", b" \n"),
    (STOP, b"\n", b"\n<[{|@=-"),
    (NEWLINE, b"\n", _GAP + _LETTERS),
    (INTRODUCES, b"\n", _GAP + _LETTERS),  # one that goes on in lower case is wrapped prose
    (INTRODUCES, b":>|", b" \"'" + CAPITAL_LETTERS),
    (INTRODUCES, b".?!", b"\"')*"),
    (INTRODUCES, b'[(=,"', b"\"'"),
    (CAPITAL_NEXT, _GAP, CAPITAL_LETTERS),
    (TIGHT_STOP, b".?!", CAPITAL_LETTERS),
    (TITLE, CAPITAL_LETTERS, SMALL_LETTERS),
    (MARKUP, b" ", b"<[|@-"),
    (MARKUP, b".?!", b"\"')*"),
    (KEY, SMALL_LETTERS, b":_"),
    (NUMBER, b"0", b" "),
    (COLON, b":>|", b" "),
    (QUOTE_OPENS, b" ", b"\"'"),
    (ITEM_ENDS, b"\"'", b","),
    (COMMA, b",;", b" \n"),
    (CODE, b"{}[]=<>|_/\\.", _LETTERS),
    (QUESTION, b"?", _GAP),
    (_EDGE, _GAP, _LETTERS),
    (_EDGE, _LETTERS, _GAP),
)
_BREAKS = (  # a sentence ends between two words that have all of these signs
    (STOP, 0),
    (INTRODUCES | CAPITAL_NEXT, 0),
    (TIGHT_STOP, TITLE),
    (NEWLINE | MARKUP, 0),
    (NEWLINE, KEY),
    (NEWLINE, NUMBER | CAPITAL_NEXT),  # a listing with line numbers
    (COLON | QUOTE_OPENS, 0),
    (ITEM_ENDS | QUOTE_OPENS, 0),
)
_PAIR, _EIGHT_BYTES = np.dtype("<u2"), np.dtype("<u8")
_STEP = MAX_SENTENCE_WORDS // 2
_LAST_WORD = b" 0" + b" " * 8  # so that every real word has a next one, and eight bytes can be read at each


def _signs_by_pair() -> NDArray[np.uint16]:
    table = np.zeros((256, 256), np.uint16)
    for sign, firsts, seconds in _PAIRS:
        table[np.ix_(list(seconds), list(firsts))] |= sign
    return table.ravel()


def _rules_met(side: int) -> NDArray[np.uint8]:
    """For each set of signs, a bit for each of the `_BREAKS` whose `side` it meets."""
    needed = np.array(_BREAKS, np.uint16)[:, side]
    return np.packbits(np.arange(1 << SIGN_BITS, dtype=np.uint16)[:, None] & needed == needed)


SIGNS, ENDS, OPENS = _signs_by_pair(), _rules_met(0), _rules_met(1)
# Overflow drops the bytes that lie beyond a word or its stem.
STEM_HASH = np.array([(0x9E3779B97F4A7C15 << 64 - 8 * size) % 2**64 for size in range(STEM_LETTERS + 1)], np.uint64)
_STEM_SHIFT = np.array(64 - STEM_BITS, np.uint64)


class Words(NamedTuple):
    """The arrays have one word more than the text, which stands beyond its end."""

    folded: bytes
    starts: NDArray[np.intp]
    numbers: NDArray[Any]
    signs: NDArray[np.uint16]

    def sentences(self) -> list[int]:
        """For each sentence, line or field in turn, its first word and the one after its last.

        A long one comes as overlapping windows.
        """
        breaks = (ENDS.take(self.signs[:-2]) & OPENS.take(self.signs[1:-1])).nonzero()[0]
        bounds: list[int] = []
        for before, last in pairwise((-1, *breaks.tolist(), len(self.signs) - 2)):
            first, end = before + 1, last + 1
            while end - first > MAX_SENTENCE_WORDS:
                bounds += (first, first + MAX_SENTENCE_WORDS)
                first += _STEP
            bounds += (first, end)
        return bounds if len(self.signs) > 1 else []

    def span(self, first: int, end: int) -> tuple[int, int]:
        """Where these words stand, with the gap after them."""
        return self.starts.item(first) if first else 0, min(self.starts.item(end), len(self.folded))


def find_words(folded: bytes, numbers: NDArray[Any]) -> Words:
    """`numbers` has a place for each hash of a word's stem, which has `STEM_BITS`."""
    padded = b" %b%b" % (folded, _LAST_WORD)
    size = len(padded) - 8
    signs = SIGNS.take(np.ndarray(size, _PAIR, padded, 0, (1,)))
    edges = (signs >= _EDGE).nonzero()[0]
    starts = edges[::2]
    stems = np.ndarray(size, _EIGHT_BYTES, padded.translate(WORDS_ONLY), 1, (1,))[starts]
    stems *= STEM_HASH.take(edges[1::2] - starts, mode="clip")
    stems >>= _STEM_SHIFT
    return Words(folded, starts, numbers.take(stems.view(np.int64)), np.bitwise_or.reduceat(signs[1:], starts))
