"""Builds the vocabulary from common words, the corpus, and lexicon.txt, which puts words into concepts."""

import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from string import ascii_lowercase

import numpy as np
from numpy.typing import NDArray
from scipy.cluster.vq import kmeans2

from policies.injection.features import FIELDS, FIRST_CONCEPT, FIRST_GROUP, GROUPS, Floats, Lexicon
from policies.injection.sentences import STEM_BITS, find_words
from policies.injection.tokens import UNKNOWN, WORDS_ONLY, Vocabulary, fold
from training.vectors import common_words, word_vectors

LEXICON = Path(__file__).with_name("lexicon.txt")
VECTOR_SIZE, TOPIC_SIZE = 64, 32
_RUSSIAN_ENDINGS = "а у е ы и о я ю ь й ом ем ам ям ах ях ов ей ой ый ий ая ое ые ие ых их ым им ую ами ями ого ому ыми"
_ENDINGS = {"+": ["", "s", "d", "ed", "ing"], "*": ["", *_RUSSIAN_ENDINGS.split()], "!": ["", "те"]}
_START_LETTERS = 8
_RARE = 5e-4  # a word that makes up this share of a text counts half towards its topic


def compile_lexicon(texts: list[str]) -> tuple[Lexicon, Floats]:
    """The lexicon, and a vector for each word's number."""
    lines = LEXICON.read_text("utf-8").splitlines()
    entries = {line.split(":")[0]: line.split()[1:] for line in lines if line[0].isalpha()}
    group_lines = [line for line in lines if line.startswith("=")]
    if FIRST_CONCEPT + len(entries) > FIRST_GROUP or len(group_lines) >= GROUPS:
        raise ValueError(f"{LEXICON} has more concepts or groups than the model has room for")
    named = {name: concept for concept, name in enumerate(entries, FIRST_CONCEPT)}
    listed = [(entry, named[name]) for name, each in entries.items() for entry in each]
    endings = {_key(entry[1:]): concept for entry, concept in listed if entry[0] == "-"}
    listed = [(entry, concept) for entry, concept in listed if entry[0] != "-"]

    counts = Counter(re.findall(r"[a-zа-яёäöüßéèáíóñ]+", " ".join(texts).lower()))
    stems = (entry.rstrip("+*!") for entry, _ in listed)
    spellings: dict[bytes, str] = {}
    for word in ("", *dict(counts.most_common()), *stems, *common_words(), *("1" * size for size in range(1, 7))):
        spellings.setdefault(_key(word), word)
    numbers = {word: number for number, word in enumerate(spellings)}
    concepts = _concepts(listed, numbers)
    for word in _line(lines, "~").split()[1:]:
        for typo in _typos(word):
            numbers.setdefault(_key(typo), numbers[_key(word)])
    del numbers[b""]

    def members(line: str) -> list[int]:
        return [named[name] for name in line.split()[1:]]

    groups = np.full(FIRST_GROUP, FIRST_GROUP, np.uint8)
    for group, line in enumerate(group_lines, start=FIRST_GROUP + 1):
        groups[members(line)] = group
    vectors = _principal_components(word_vectors(list(spellings.values())))
    rarity = _RARE / (_RARE + np.array([counts[word] for word in spellings.values()]) / counts.total())
    rarity[[not word.isalpha() for word in spellings.values()]] = 0
    topics = vectors[:, :TOPIC_SIZE] * rarity[:, None]
    lexicon = Lexicon(
        Vocabulary(list(numbers), list(numbers.values())),
        _stems(numbers, concepts),
        concepts.tobytes(),
        _fields(vectors, rarity, len(counts)).tobytes(),
        np.round(topics * 7 / np.quantile(np.abs(topics), 0.999)).astype(np.int8),
        endings,
        groups.tobytes(),
        *(bytes(members(_line(lines, sign))) for sign in ">:"),
    )
    return lexicon, vectors


def _key(word: str) -> bytes:
    return fold(word).translate(WORDS_ONLY)


def _line(lines: list[str], sign: str) -> str:
    return next(line for line in lines if line.startswith(sign))


def _concepts(listed: list[tuple[str, int]], numbers: dict[bytes, int]) -> NDArray[np.uint8]:
    """Each word's concept. An inflected form that is no known word is added to `numbers` with its stem's number."""
    written = {_key(entry.rstrip("+*!")): concept for entry, concept in listed}
    starts = {word[:_START_LETTERS]: concept for word, concept in written.items() if len(word) >= _START_LETTERS}
    concepts = np.array([starts.get(word[:_START_LETTERS], 0) for word in numbers], np.uint8)
    for entry, concept in listed:
        for ending in _ENDINGS.get(entry[-1], ()):
            concepts[numbers.setdefault(_key(entry[:-1] + ending), numbers[_key(entry[:-1])])] = concept
    concepts[[numbers[word] for word in written]] = list(written.values())
    return concepts


def _stems(numbers: dict[bytes, int], concepts: NDArray[np.uint8]) -> NDArray[np.uint16]:
    """Of the words that share a stem or its hash, one with a concept comes first, and then the commonest."""
    words = sorted(numbers, key=lambda word: (not concepts[numbers[word]], numbers[word]))
    words = [word for word in words if word.split() == [word]]
    hashes, firsts = np.unique(find_words(b" ".join(words), np.arange(1 << STEM_BITS)).numbers[:-1], return_index=True)
    table = np.full(1 << STEM_BITS, UNKNOWN, np.uint16)
    table[hashes] = [numbers[words[first]] for first in firsts]
    return table


def _fields(vectors: Floats, rarity: NDArray[np.float64], in_corpus: int) -> NDArray[np.uint8]:
    """Clusters of the corpus's words, and each other word in the nearest. The commonest words are in none."""
    directions = vectors / (np.linalg.norm(vectors, axis=1, keepdims=True) + 1e-9)
    centres, _ = kmeans2(directions[:in_corpus][rarity[:in_corpus] > 0.3], FIELDS - 1, 30, minit="++", rng=0)
    nearest = (directions @ (centres.T / np.linalg.norm(centres, axis=1))).argmax(axis=1)
    return np.where(rarity > 0.3, nearest + 1, 0).astype(np.uint8)


def _principal_components(vectors: Floats) -> Floats:
    """The first, which tells only how rare a word is, is left out."""
    centred = vectors - vectors.mean(axis=0)
    variances, axes = np.linalg.eigh(centred.T @ centred)
    kept = slice(-2, -2 - VECTOR_SIZE, -1)
    reduced = centred @ (axes[:, kept] * variances[kept] ** -0.25)
    reduced[UNKNOWN] = 0
    return reduced / reduced.std()


def _typos(word: str) -> Iterator[str]:
    """`word` with one inner letter dropped, doubled, swapped with the next, or replaced."""
    letters = ascii_lowercase if word.isascii() else "аеиоуя"
    for at in range(1, len(word) - 1):
        before, letter, after = word[:at], word[at], word[at + 1 :]
        yield from (before + other + after for other in ("", letter * 2, *letters))
        yield before + after[0] + letter + after[1:]
