import pytest

from cache_guard.guard import Guard
from tests.cache_guard.prompts import GLOSSARY, anatomy, history, prompt, user

WORDS = ["apple", "harbour", "winter", "candle", "meadow", "copper"]


def verdicts(prompts, guard=None, scope=""):
    guard = guard or Guard(anatomy)
    return [guard.first_turn(guard.read(each), scope=scope) for each in prompts]


@pytest.mark.parametrize("glossary", [GLOSSARY, GLOSSARY.replace("\n", ", "), GLOSSARY.replace("\n", " ")])
def test_a_changing_head_before_a_shared_glossary_is_found(glossary):
    found = verdicts(prompt([user(f"Translate {word} with this glossary: {glossary}")]) for word in WORDS)
    assert [str(each) for each in found] == ["new"] * 2 + ["mutated; cause=history_edit; at=messages[0].content"] * 4
    assert found[-1].mutation.lost_size == pytest.approx(len(glossary.encode()), rel=0.05)


@pytest.mark.parametrize(
    ("head", "cause"), [("Sent 2026-03-01T10:00:0{}.5Z.", "timestamp"), ("Job 7f52c1e9d3b{}.", "random_id")]
)
def test_a_volatile_head_is_found_at_the_second_call(head, cause):
    found = verdicts(prompt([user(WORDS[n])], f"{head.format(n)} {GLOSSARY}") for n in range(2))
    assert str(found[1]) == f"mutated; cause={cause}; at=system"


def test_a_shared_glossary_that_comes_first_is_healthy():
    found = verdicts(prompt([user(word)], GLOSSARY) for word in WORDS)
    assert {str(each) for each in found} == {"new"}
    assert found[-1].kept_size >= len(GLOSSARY)


def test_a_new_release_of_a_prompt_is_no_changing_head():
    releases = ["Be brief."] * 3 + ["Be kind."] * 3
    found = verdicts(prompt([user(word)], f"{head} {GLOSSARY}") for head, word in zip(releases, WORDS, strict=True))
    assert {str(each) for each in found} == {"new"}


def test_unrelated_documents_of_one_shape_are_not_a_shared_prompt():
    documents = ["".join(f'{{"kind": "row",\n"name": "{word}{n}"}},\n' for n in range(300)) for word in WORDS]
    assert {str(each) for each in verdicts(prompt([user(text)]) for text in documents)} == {"new"}


def test_callers_are_not_compared_with_each_other():
    guard = Guard(anatomy)
    calls = [verdicts([prompt([user("Hi")], f"10:0{n} {GLOSSARY}")], guard, f"key-{n}")[0] for n in range(3)]
    assert {str(each) for each in calls} == {"new"}


def test_calls_that_became_conversations_are_not_one_shots():
    guard = Guard(anatomy)
    for word in WORDS:
        opening = [user(f"Branch {word}.\n{GLOSSARY}")]
        reading = guard.read(prompt(opening))
        assert str(guard.first_turn(reading)) == "new"
        guard.next_turn(guard.read(prompt(opening + history(1))), reading.fingerprint())
