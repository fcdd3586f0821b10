"""Cuts text into sentences and words with bulk operations on bytes.

Every character folds to one byte. Folding drops accents and gives look-alike letters the same byte, so a word that
mixes alphabets equals the honest one.
"""

import re
import unicodedata
from collections.abc import Iterator
from itertools import chain

import numpy as np
from numpy.typing import NDArray

MAX_SENTENCE_WORDS = 36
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
_STEM_LETTERS = 6

_CAPITAL, _SMALL = r"A-Z\xa0-\xbf", r"a-z\x80-\x9f"
# One class of first characters lets `re` skip from one to the next; each branch then looks back at its own.
_BREAK = re.compile(
    rf"""[.?!\n:>|"'](?:
      (?<=[.?!]) (?: [ \n] | ["')*]{{1,3}}+ (?:\n|[ ][^{_SMALL}]) | (?<=[0"'){_SMALL}].) (?=[{_CAPITAL}][{_SMALL}]) )
      # A line that goes on in lower case is wrapped prose, unless the one before it ended as code does.
    | (?<=\n) (?: (?<=[;{{}}):>\]].) | (?=[ 0\#>*/"']{{0,40}}+ (?:[{_CAPITAL}\n<\[{{|@=-]|[a-z_]{{1,24}}+:)) )
    | (?<=[:>|]) (?=[ "']{{0,4}}+[{_CAPITAL}] | [ ]["'])
    | (?<=[\[(=,"]["']) (?=[ ]?[{_CAPITAL}]) | (?<=["'],[ ]["'])
    )[^0{_CAPITAL}{_SMALL}]*+""".encode(),
    re.VERBOSE,
)
_HALF_A_SENTENCE = re.compile(rb"(?:[^ ]++ *+){1,%d}" % (MAX_SENTENCE_WORDS // 2))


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


_FOLDED = _fold_table()
_FOLDED_ASCII = _FOLDED[:256].tobytes()
WORDS_ONLY = bytes(map(_small, range(256)))
"""Translates folded text to lower case, with spaces for all else."""


def fold(text: str) -> bytes:
    """One byte for each character, with 0 for every digit."""
    if text.isascii():
        return text.encode().translate(_FOLDED_ASCII)
    return _FOLDED.take(np.frombuffer(text.encode("utf-32-le", "surrogatepass"), np.uint32), mode="clip").tobytes()


def sentences(folded: bytes) -> Iterator[tuple[int, int, list[bytes]]]:
    """The start, end and words of each sentence, line or field. A long one comes as overlapping windows."""
    plain = folded.translate(WORDS_ONLY)
    start = 0
    for end in (*map(re.Match.end, _BREAK.finditer(folded)), len(folded)):
        words = plain[start:end].split()
        if len(words) > MAX_SENTENCE_WORDS:
            cuts = [*map(re.Match.start, _HALF_A_SENTENCE.finditer(plain, start, end)), end]
            yield from ((left, right, plain[left:right].split()) for left, right in zip(cuts, cuts[2:], strict=False))
        elif words:
            yield start, end, words
        start = end


class Vocabulary(dict[bytes, int]):
    """The number of each word. An unlisted one gets that of a word with its stem, which covers most inflection."""

    def __init__(self, words: list[bytes], numbers: list[int]) -> None:
        super().__init__(zip(words, numbers, strict=True))
        self._stems = dict(zip([word[:_STEM_LETTERS] for word in reversed(words)], reversed(numbers), strict=True))

    def __missing__(self, word: bytes) -> int:
        if len(word) < _STEM_LETTERS - 1:
            return UNKNOWN
        return self.get(word[:-1]) or self._stems.get(word[:_STEM_LETTERS], UNKNOWN)
