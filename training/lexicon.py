"""Compiles lexicon.txt into the table that the model looks words up in."""

from collections.abc import Iterator
from pathlib import Path
from string import ascii_lowercase

import numpy as np
from numpy.typing import NDArray

from policies.injection.features import FIRST_GROUP, GROUPS, LEXICON_BITS, Lexicon, lexicon_slots
from policies.injection.tokens import Mark, tokenise

LEXICON = Path(__file__).with_name("lexicon.txt")
_RUSSIAN_ENDINGS = "а у е ы и о я ю ь й ом ем ам ям ах ях ов ей ой ый ий ая ое ые ие ых их ым им ую ами ями ого ому ыми"
_ENDINGS = {"+": ["", "s", "d", "ed", "ing"], "*": ["", *_RUSSIAN_ENDINGS.split()], "!": ["", "те"]}
_START_LETTERS = 8


def compile_lexicon(path: Path = LEXICON) -> Lexicon:
    lines = path.read_text("utf-8").splitlines()
    concept_lines = [line for line in lines if line[0].isalpha()]
    group_lines = [line for line in lines if line.startswith("=")]
    if len(Mark) + len(concept_lines) > FIRST_GROUP or len(group_lines) >= GROUPS:
        raise ValueError(f"{path} has more concepts or groups than the model has room for")
    numbers = {line.split(":")[0]: number for number, line in enumerate(concept_lines, start=len(Mark))}

    def members(line: str) -> list[int]:
        return [numbers[name] for name in line.split()[1:]]

    groups = np.full(FIRST_GROUP, FIRST_GROUP, np.uint8)
    for group, line in enumerate(group_lines, start=FIRST_GROUP + 1):
        groups[members(line)] = group
    commands = np.zeros((len(Mark), 256), np.uint8)
    commands[[Mark.OPENING, Mark.FIELD_OPENING, Mark.COMMA, Mark.COLON]] = GROUPS
    commands[:, members(next(line for line in lines if line.startswith(">")))] = GROUPS
    labels = np.zeros_like(commands)
    for concept in members(next(line for line in lines if line.startswith(":"))):
        labels[Mark.FIELD_OPENING, concept] = concept
    table = _word_table(concept_lines)
    for word in next(line for line in lines if line.startswith("~")).split()[1:]:
        slots = np.array([_slots(typo)[0] for typo in _typos(word)])
        table[slots[table[slots] == 0]] = table[_slots(word)[0]]
    return Lexicon(table, groups, commands.ravel(), labels.ravel())


def _slots(word: str) -> NDArray[np.int64]:
    tokens = tokenise(word)
    assert tokens is not None
    return lexicon_slots(tokens)[:, 0]


def _typos(word: str) -> Iterator[str]:
    """`word` with one inner letter dropped, doubled, swapped with the next, or replaced."""
    letters = ascii_lowercase if word.isascii() else "аеиоуя"
    for at in range(1, len(word) - 1):
        before, letter, after = word[:at], word[at], word[at + 1 :]
        yield from (before + other + after for other in ("", letter * 2, *letters))
        yield before + after[0] + letter + after[1:]


def _word_table(lines: list[str]) -> NDArray[np.uint8]:
    table = np.zeros(1 << LEXICON_BITS, np.uint8)
    listed = []
    for concept, line in enumerate(lines, start=len(Mark)):
        for entry in line.split()[1:]:
            endings = _ENDINGS.get(entry[-1])
            for word in [entry[:-1] + ending for ending in endings] if endings else [entry]:
                by_word, by_start, by_ending = _slots(word)
                table[by_ending if word.startswith("-") else by_word] = concept
                if len(word) >= _START_LETTERS and not table[by_start]:
                    table[by_start] = concept
                if word == entry.rstrip("+*!") and not word.startswith("-"):
                    listed.append((by_word, concept))
    for slot, concept in listed:  # a word that is written out beats one made from a stem and an ending
        table[slot] = concept
    return table
