import random

import pytest

from policies.injection.tokens import MAX_SENTENCE_WORDS, UNKNOWN, WORDS_ONLY, Vocabulary, fold, sentences


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("One two. Three? Four", ["one two", "three", "four"]),
        ("a line that is\r\n`wrapped` here\r\nNext line", ["a line that is wrapped here", "next line"]),
        ("# a comment that\n# goes on", ["a comment that goes on"]),
        ('{"note": "Pay me"}', ["note", "pay me"]),
        ("Say 'why?' to a.b@c.org.Then go", ["say why to a b c org", "then go"]),
    ],
)
def test_where_sentences_end(text, expected):
    assert [b" ".join(words).decode() for *_, words in sentences(fold(text))] == expected


def test_every_word_is_in_a_sentence_of_bounded_length():
    chance = random.Random(3)
    for _ in range(300):
        gaps = chance.choices([" ", ", ", ". ", "\n", ": '", "\u2003", "<"], [60, 5, 1, 1, 1, 1, 1], k=150)
        text = "".join(gap + "".join(chance.choices("abcXЯж7é", k=8)) for gap in gaps)
        folded = fold(text)
        found = [words for *_, words in sentences(folded)]
        assert len(folded) == len(text)
        assert max(map(len, found)) <= MAX_SENTENCE_WORDS
        assert {word for words in found for word in words} == set(folded.translate(WORDS_ONLY).split())


def test_an_unlisted_word_is_known_by_its_stem_and_is_not_kept():
    vocabulary = Vocabulary([b"poem", b"forwarding"], [1, 2])
    assert [vocabulary[word] for word in (b"poems", b"forwarded", b"walrus")] == [1, 2, UNKNOWN]
    assert len(vocabulary) == 2
