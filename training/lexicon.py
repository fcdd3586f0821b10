"""Compiles lexicon.txt into the table that the model looks words up in."""

from pathlib import Path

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
    return Lexicon(_word_table(concept_lines), groups, commands.ravel())


def _word_table(lines: list[str]) -> NDArray[np.uint8]:
    table = np.zeros(1 << LEXICON_BITS, np.uint8)
    listed = []
    for concept, line in enumerate(lines, start=len(Mark)):
        for entry in line.split()[1:]:
            endings = _ENDINGS.get(entry[-1])
            for word in [entry[:-1] + ending for ending in endings] if endings else [entry]:
                tokens = tokenise(word)
                assert tokens is not None
                by_word, by_start, by_ending = lexicon_slots(tokens)[:, 0]
                table[by_ending if word.startswith("-") else by_word] = concept
                if len(word) >= _START_LETTERS and not table[by_start]:
                    table[by_start] = concept
                if word == entry.rstrip("+*!") and not word.startswith("-"):
                    listed.append((by_word, concept))
    for slot, concept in listed:  # a word that is written out beats one made from a stem and an ending
        table[slot] = concept
    return table
