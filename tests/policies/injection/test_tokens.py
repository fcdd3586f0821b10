from policies.injection.tokens import UNKNOWN, Vocabulary


def test_an_unlisted_word_is_known_by_its_stem_and_is_not_kept():
    vocabulary = Vocabulary([b"poem", b"forwarding"], [1, 2])
    assert [vocabulary[word] for word in (b"poems", b"forwarded", b"walrus")] == [1, 2, UNKNOWN]
    assert len(vocabulary) == 2
