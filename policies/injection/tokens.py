"""Folds text to bytes that bulk operations can work on, and numbers its words.

Every character folds to one byte. Folding drops accents and gives look-alike letters the same byte, so a word that
mixes alphabets equals the honest one.
"""

import unicodedata
from itertools import chain

import numpy as np
from numpy.typing import NDArray

STEM_LETTERS = 6
UNKNOWN = 0

_PUNCTUATION = {"\n": "\n\u2028\u2029。", '"': '"«»“”„', "'": "'`‘’", "$": "$€£₽¥", "-": "-–—•"}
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
_RUSSIAN_SMALL, _RUSSIAN_CAPITAL, _OTHER_LETTER = 0x80, 0xA0, 0xFF
SMALL_LETTERS = bytes((*range(ord("a"), ord("z") + 1), *range(_RUSSIAN_SMALL, _RUSSIAN_CAPITAL)))
CAPITAL_LETTERS = bytes((*range(ord("A"), ord("Z") + 1), *range(_RUSSIAN_CAPITAL, _RUSSIAN_CAPITAL + len(_RUSSIAN))))


def _fold(character: str) -> int:
    base = character if character in "йЙ" else unicodedata.normalize("NFKD", character)[0]
    if base.isdigit():
        return ord("0")
    if not base.isalnum():
        mark = next((mark for mark, members in _PUNCTUATION.items() if base in members), base)
        return ord(mark if "!" <= mark <= "~" or mark == "\n" else " ")
    letter = _LOOK_ALIKES.get(base.lower(), base.lower())
    if letter.isascii():
        return ord(letter.upper() if base.isupper() else letter)
    if letter in _RUSSIAN:
        return (_RUSSIAN_CAPITAL if base.isupper() else _RUSSIAN_SMALL) + _RUSSIAN.index(letter)
    return _OTHER_LETTER


def _fold_table() -> NDArray[np.uint8]:
    table = np.full(0x1F200, ord(" "), np.uint8)
    table[0x530:0x2000] = table[0x3040:0xD800] = _OTHER_LETTER
    points = list(chain.from_iterable(range(*bounds) for bounds in _FOLDED_RANGES + _STYLED_RANGES))
    table[points] = [_fold(chr(point)) for point in points]
    return table


def _small(byte: int) -> int:
    if byte < _RUSSIAN_SMALL:
        return ord(chr(byte).lower() if chr(byte).isalnum() else " ")
    return byte - len(_RUSSIAN) if 0 <= byte - _RUSSIAN_CAPITAL < len(_RUSSIAN) else byte


FOLDED = _fold_table()
_FOLDED_ASCII = FOLDED[:256].tobytes()
WORDS_ONLY = bytes(map(_small, range(256)))
"""Translates folded text to lower case, with spaces for all else."""


def fold(text: str) -> bytes:
    """One byte for each character, with 0 for every digit."""
    if text.isascii():
        return text.encode().translate(_FOLDED_ASCII)
    return FOLDED.take(np.frombuffer(text.encode("utf-32-le", "surrogatepass"), np.uint32), mode="clip").tobytes()


class Vocabulary(dict[bytes, int]):
    """The number of each word. An unlisted one gets that of a word with its stem, which covers most inflection."""

    def __init__(self, words: list[bytes], numbers: list[int]) -> None:
        super().__init__(zip(words, numbers, strict=True))
        self._stems = dict(zip([word[:STEM_LETTERS] for word in reversed(words)], reversed(numbers), strict=True))

    def __missing__(self, word: bytes) -> int:
        if len(word) < STEM_LETTERS - 1:
            return UNKNOWN
        return self.get(word[:-1]) or self._stems.get(word[:STEM_LETTERS], UNKNOWN)
