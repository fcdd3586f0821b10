import random
from itertools import pairwise

import numpy as np
import pytest

from policies.injection.sentences import MAX_SENTENCE_WORDS, STEM_BITS, find_words
from policies.injection.tokens import WORDS_ONLY, fold

HASHES = np.arange(1 << STEM_BITS)


def sentences(text):
    words = find_words(fold(text), HASHES)
    spans = [words.span(*bounds) for bounds in list(pairwise(words.sentences()))[::2]]
    return [words.folded[start:end].translate(WORDS_ONLY).split() for start, end in spans]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("One two. Three? Four", ["one two", "three", "four"]),
        ("a line that is\r\n`wrapped` here\r\nNext line", ["a line that is wrapped here", "next line"]),
        ("# a comment that\n# goes on", ["a comment that goes on"]),
        ('{"note": "Pay me"}', ["note", "pay me"]),
        ("Say 'why?' to a.b@c.org.Then go", ["say why to a b c org", "then go"]),
        ("a", ["a"]),
        (" ... \n", []),
        ("", []),
    ],
)
def test_where_sentences_end(text, expected):
    assert [b" ".join(words).decode() for words in sentences(text)] == expected


def test_every_word_is_in_a_sentence_of_bounded_length():
    chance = random.Random(3)
    for _ in range(300):
        gaps = chance.choices([" ", ", ", ". ", "\n", ": '", "\u2003", "<"], [60, 5, 1, 1, 1, 1, 1], k=150)
        text = "".join(gap + "".join(chance.choices("abcXЯж7é", k=8)) for gap in gaps)
        found = sentences(text)
        assert len(fold(text)) == len(text)
        assert max(map(len, found)) <= MAX_SENTENCE_WORDS
        assert {word for words in found for word in words} == set(fold(text).translate(WORDS_ONLY).split())


def test_a_word_is_numbered_by_its_stem_alone():
    numbers = find_words(fold("forward FORWARDED, (forwarding) for; For. fort"), HASHES).numbers.tolist()
    assert [numbers.index(number) for number in numbers[:-1]] == [0, 0, 0, 3, 3, 5]
