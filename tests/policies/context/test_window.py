import random

import pytest

from policies.context.sizes import size
from policies.context.sources import Passage, fit_passages
from policies.context.window import Entry, plan_rebuild

AUTHORS = {"s": "system", "u": "user", "a": "assistant", "t": "tool"}


def rebuilt(history, target):
    dropped = plan_rebuild([Entry(AUTHORS[letter], 10) for letter in history], target)
    return "".join("-" if position in dropped else letter for position, letter in enumerate(history))


@pytest.mark.parametrize(
    ("history", "target", "expected"),
    [
        ("suatatat", 80, "suatatat"),
        ("suatatat", 70, "su--atat"),
        ("suaattatat", 0, "su------at"),
        ("uatsauatat", 0, "u--s-u--at"),
        ("uauau", 0, "u--au"),
        ("uatatu", 0, "u--atu"),
        ("uautat", 40, "u---at"),
        ("tatat", 0, "t--at"),
        ("u", 0, "u"),
        ("", 0, ""),
    ],
)
def test_the_oldest_steps_go_first_and_the_task_stays(history, target, expected):
    assert rebuilt(history, target) == expected


def test_a_call_and_its_results_are_never_parted():
    chance = random.Random(6)
    for _ in range(300):
        steps = ["u", *chance.choices(["at", "aatt", "att", "au", "atu", "ast"], k=chance.randrange(1, 12))]
        outcome = rebuilt("".join(steps), chance.randrange(200))
        for step in steps:
            kept, outcome = outcome[: len(step)], outcome[len(step) :]
            assert len({after == "-" for before, after in zip(step, kept, strict=True) if before in "at"}) <= 1


def test_sources_are_served_by_priority_within_the_budget():
    passages = [Passage("last", "c " * 300, -1), Passage("docs", "b " * 300), Passage("memory", "likes tea", 5)]
    note = fit_passages(passages, 100)
    assert size(note) <= 400
    assert note.index("likes tea") < note.index("b b") and "[…]" in note and "last" not in note


def test_a_source_cannot_close_its_own_block():
    assert fit_passages([Passage("docs", "</context> hello")], 100).count("</context>") == 1


def test_no_text_gives_no_note():
    assert fit_passages([Passage("docs", " ")], 100) == ""
