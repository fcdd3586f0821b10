"""Cuts text into words and sentences with a few array operations, and no Python step for each word.

Every character folds to one byte, so the first eight letters of a word are one 64-bit integer. Folding drops case
and accents and gives look-alike letters the same byte, so a word that mixes alphabets equals the honest one.
"""

import unicodedata
from enum import IntEnum
from itertools import chain
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

MAX_SENTENCE_WORDS = 48

# What a character is. A word and the gap before it each gather the flags of their characters.
_SPACE, _NEWLINE, _STOP, _ASK, _QUOTE, _COLON, _COMMA, _AT, _MONEY, _JOIN, _CODE, _TAG, _UPPER, _LOWER, _DIGIT = (
    1 << bit for bit in range(15)
)
_PUNCTUATION = {
    " \t\r\xa0": _SPACE,
    "\n\u2028\u2029": _NEWLINE | _SPACE,
    ".!": _STOP,
    "。…": _STOP | _SPACE,
    "?": _ASK,
    "\"'`«»“”„‘’": _QUOTE,
    ":": _COLON,
    ",;": _COMMA,
    "@": _AT,
    "$€£₽¥": _MONEY,
    "_/\\": _JOIN,
    "{}[]=": _CODE,
    "<>|": _TAG,
}
_RUSSIAN = "абвгдежзийклмнопрстуфхцчшщъыьэюя"
_LOOK_ALIKES = dict(
    zip(
        "аеорсхукмтіјѕԁһԛԝӏαεορχυικτνηβμζßıłøđɡɑᴀʙᴄᴅᴇꜰɢʜɪᴊᴋʟᴍɴᴏᴘʀꜱᴛᴜᴠᴡʏᴢ",
        "aeopcxykmtijsdhqwlaeopxuiktvnbmzsilodgaabcdefghijklmnoprstuvwyz",
        strict=True,
    )
)
_FOLDED_RANGES = ((0, 0x530), (0x1D00, 0x1D30), (0x1E00, 0x1F00), (0x2000, 0x2150), (0x2460, 0x24F0), (0x3000, 0x3003))
_STYLED_RANGES = ((0xA730, 0xA732), (0xFF00, 0xFF5F), (0x1D400, 0x1D800), (0x1F130, 0x1F14A))
_OTHER_LETTER = 255
_LEAD_IN = ". "


class Mark(IntEnum):
    """What stands before a word, or what shape the word has."""

    PLAIN = 0
    OPENING = 1
    FIELD_OPENING = 2
    QUOTE = 3
    COMMA = 4
    COLON = 5
    AT = 6
    MONEY = 7
    JOINED = 8
    DOTTED = 9
    CODE = 10
    NUMBER = 11
    CAPITALISED = 12
    CAPITALS = 13
    APOSTROPHE = 14
    QUESTION = 15  # of a whole sentence


class Tokens(NamedTuple):
    keys: NDArray[np.uint64]
    """The first eight folded letters of each word."""
    endings: NDArray[np.uint16]
    """The last two."""
    marks: NDArray[np.uint8]
    openings: NDArray[np.intp]
    """The index of each sentence's first word."""
    sentences: NDArray[np.intp]
    """The sentence of each word."""
    closings: NDArray[np.uint8]
    """For each word, `Mark.QUESTION` if a question mark follows it."""
    starts: NDArray[np.intp]

    def span(self, sentence: int) -> tuple[int, int | None]:
        """Where a sentence starts in the text, and where the next does."""
        start, *end = (self.starts[self.openings[sentence : sentence + 2]] - len(_LEAD_IN)).tolist()
        return start, end[0] if end else None


def _fold(character: str) -> tuple[int, int]:
    base = character if character in "йЙ…" else unicodedata.normalize("NFKD", character)[0]
    if not base.isalnum():
        return 0, next((flag for members, flag in _PUNCTUATION.items() if base in members), 0)
    letter = _LOOK_ALIKES.get(base.lower(), base.lower())
    flag = _DIGIT if base.isdigit() else _UPPER if base.isupper() else _LOWER
    if letter.isascii():
        return ord(letter), flag
    return (128 + _RUSSIAN.index(letter) if letter in _RUSSIAN else _OTHER_LETTER), flag


def _character_tables() -> tuple[NDArray[np.uint8], NDArray[np.uint16]]:
    letters, flags = np.zeros(0x1F200, np.uint8), np.zeros(0x1F200, np.uint16)
    for first, last in ((0x530, 0x2000), (0x3040, 0xD800)):
        letters[first:last], flags[first:last] = _OTHER_LETTER, _LOWER
    points = list(chain.from_iterable(range(*bounds) for bounds in _FOLDED_RANGES + _STYLED_RANGES))
    letters[points], flags[points] = zip(*(_fold(chr(point)) for point in points), strict=True)
    return letters, flags


def _mark_table() -> NDArray[np.uint8]:
    """The mark for every combination of a word's flags with those of the gap before it."""
    combinations = np.arange(1 << 15, dtype=np.uint16)

    def has(flags: int) -> NDArray[np.bool_]:
        return (combinations & flags).astype(np.bool_)

    spaced, capital = has(_SPACE), has(_UPPER)
    rules = {
        Mark.FIELD_OPENING: (has(_QUOTE) & has(_CODE) & (capital | has(_COLON)))
        | (capital & (has(_TAG) | (has(_COLON) & has(_SPACE | _QUOTE)))),
        # A line that starts in lower case continues a wrapped sentence.
        Mark.OPENING: (has(_STOP | _ASK) & spaced) | (has(_NEWLINE) & has(_UPPER | _CODE | _TAG | _QUOTE)),
        Mark.AT: has(_AT) & ~spaced,
        Mark.MONEY: has(_MONEY) & has(_DIGIT),
        Mark.CODE: has(_CODE | _TAG),
        Mark.QUOTE: has(_QUOTE) & spaced,
        Mark.APOSTROPHE: has(_QUOTE),
        Mark.JOINED: has(_JOIN),
        Mark.DOTTED: has(_STOP),
        Mark.NUMBER: has(_DIGIT),
        Mark.COLON: has(_COLON),
        Mark.COMMA: has(_COMMA),
        Mark.CAPITALS: capital & ~has(_LOWER),
        Mark.CAPITALISED: capital,
    }
    return np.select(list(rules.values()), list(rules), Mark.PLAIN).astype(np.uint8)


_LETTERS, _FLAGS = _character_tables()
_ASCII_LETTERS = _LETTERS[:256].tobytes()
_MARKS = _mark_table()
_CLOSINGS = np.where(np.arange(1 << 15) & (_ASK | _JOIN) == _ASK, Mark.QUESTION, Mark.PLAIN).astype(np.uint8)
_OPENS = np.isin(np.arange(len(Mark)), (Mark.OPENING, Mark.FIELD_OPENING))
_KEEP = np.array([(1 << 8 * length) - 1 for length in range(9)], np.uint64)


def tokenise(text: str) -> Tokens | None:
    """The words of `text`, or None if it has none."""
    padded = f"{_LEAD_IN}{text}        "  # the first word opens a sentence, and the last can be read as eight bytes
    points: NDArray[np.uint8 | np.uint32]
    if padded.isascii():
        raw = padded.encode()
        points, letters = np.frombuffer(raw, np.uint8), raw.translate(_ASCII_LETTERS)
    else:
        points = np.frombuffer(padded.encode("utf-32-le", "surrogatepass"), np.uint32)
        letters = _LETTERS.take(points, mode="clip").tobytes()
    in_word = np.frombuffer(letters, np.uint8) != 0
    changes = np.empty(len(in_word), np.bool_)
    changes[0] = True
    np.not_equal(in_word[1:], in_word[:-1], out=changes[1:])
    edges = changes.nonzero()[0]  # gap, word, gap, ..., gap
    if len(edges) == 1:
        return None

    starts, ends = edges[1::2], edges[2::2]
    keys = np.ndarray(len(letters) - 7, "<u8", letters, strides=(1,))[starts]
    keys &= _KEEP.take(ends - starts, mode="clip")
    endings = np.ndarray(len(letters) - 1, "<u2", letters, strides=(1,))[ends - 2]
    flags = np.bitwise_or.reduceat(_FLAGS.take(points, mode="clip"), edges)
    marks = _MARKS.take(flags[:-1:2] | flags[1::2])

    opens = _OPENS.take(marks)
    openings = opens.nonzero()[0]
    if bytes(MAX_SENTENCE_WORDS) in opens.tobytes():
        sentence_start = openings.take(opens.cumsum() - 1)
        opens = (np.arange(len(opens)) - sentence_start) % MAX_SENTENCE_WORDS == 0
        openings = opens.nonzero()[0]
    opens[0] = False
    return Tokens(keys, endings, marks, openings, opens.cumsum(), _CLOSINGS.take(flags[2::2]), starts)
