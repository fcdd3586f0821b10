import pytest

from cache_guard.causes import Cause, Diagnosis, Mutation, Status
from cache_guard.expectation import Terms, compare, minimum_tokens

APPEND = Diagnosis(Status.APPEND, 36_000)
MUTATED = Diagnosis(Status.MUTATED, 0, Mutation(Cause.TIMESTAMP, ("system",), 36_000))


@pytest.mark.parametrize(
    ("diagnosis", "terms", "cached", "idle", "outcome", "expected"),
    [
        (APPEND, Terms(), 8960, 5, "hit", 9000),
        (APPEND, Terms(), 8960, 900, "hit", 9000),
        (APPEND, Terms(), 0, 900, "expired", 9000),
        (APPEND, Terms(lifetime_seconds=3600), 0, 900, "provider_miss", 9000),
        (APPEND, Terms(), 1024, 5, "provider_miss", 9000),
        (APPEND, Terms(marked_share=0.1), 1000, 5, "no_breakpoint", 9000),
        (Diagnosis(Status.APPEND, 2000), Terms(), 0, 5, "below_minimum", 0),
        (Diagnosis(Status.NEW), Terms(), 0, 0, "cold", 0),
        (MUTATED, Terms(), 0, 5, "mutation", 0),
    ],
)
def test_each_kind_of_miss_is_told_apart(diagnosis, terms, cached, idle, outcome, expected):
    found = compare(diagnosis, lambda: terms, size=40_000, input_tokens=10_000, cached_tokens=cached, idle_seconds=idle)
    assert found[:3] == (outcome, expected, cached)
    assert found.lost_tokens == (0 if outcome in ("hit", "cold", "below_minimum") else 9000 - cached)


def test_minimums_follow_the_model():
    models = ["gpt-5-mini", "claude-sonnet-4-5", "claude-haiku-4-5-20251001", "claude-opus-5-5", "gemini-2.5-flash"]
    assert [minimum_tokens(model) for model in models] == [1024, 1024, 4096, 512, 2048]
