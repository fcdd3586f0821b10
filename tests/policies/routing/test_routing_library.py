from collections import Counter

import pytest

from policies.routing.complexity import estimate
from policies.routing.moving import Tariff, should_stay
from policies.routing.rules import Matcher, never_matching
from policies.routing.targets import Target, in_order

LOW, HIGH = "request.complexity < 0.4", "request.complexity >= 0.4"


@pytest.mark.parametrize(
    ("rules", "reason"),
    [
        ([("auto", None), ("auto", LOW)], "routes[0] takes every request"),
        ([("gpt-*", None), ("gpt-5*", None)], "routes[0] takes every request"),
        ([("*", "key.tier == 'a'"), ("auto", "key.tier == 'a'")], "routes[0] takes every request"),
        ([("auto", LOW), ("auto", "request.complexity < 0.2")], "the rules before it"),
        ([("auto", LOW), ("auto", HIGH), ("auto", "key.tier == 'a'")], "the rules before it"),
        ([("auto", "request.images")], "has no answer"),
        ([("auto", "request.complexity < '0.4'")], "has no answer"),
        ([("auto", "run.usd_left * 2 < run.usd_spent")], "has no answer"),
        ([("auto", "request.complexity > 40")], "never true"),
        ([("auto", "run.step > 3 && run.step < 4")], "never true"),
        ([("auto", "request.dialect == 'anthropic'")], "never true"),
        ([("auto", "request.stream && !request.stream")], "never true"),
    ],
)
def test_a_rule_that_cannot_win_is_found(rules, reason):
    [(index, found)] = never_matching([Matcher(*rule) for rule in rules])
    assert index == len(rules) - 1
    assert reason in found


@pytest.mark.parametrize(
    "rules",
    [
        [("auto", LOW), ("auto", None)],
        [("auto", LOW), ("auto", "request.complexity < 0.41")],
        [("auto", LOW), ("auto", "request.complexity > 0.4"), ("auto", None)],
        [("gpt-5", None), ("gpt-*", None)],
        [("gpt-?", None), ("gpt-*", None)],
        [("auto", "run.step > 3 && run.step < 5")],
        [("auto", "request.bytes % 977 == 976")],
        [("auto", "run.usd_left * 2.0 < run.usd_spent")],
        [("auto", "100 / (run.step - 1) < 5")],
        [("auto", "int(request.model) > 4")],
        [("auto", "request.input_tokens > 100000 && request.images > 0")],
    ],
)
def test_a_rule_that_can_win_is_left_alone(rules):
    assert list(never_matching([Matcher(*rule) for rule in rules])) == []


def test_a_pool_spreads_conversations_by_weight_and_keeps_the_rest_as_fallbacks():
    orders = [in_order([{"a/m": 3, "b/m": 1}, "c/m"], f"conversation-{n}") for n in range(4000)]
    assert 2880 < Counter(order[0] for order in orders)["a/m"] < 3120
    assert {tuple(order) for order in orders} == {("a/m", "b/m", "c/m"), ("b/m", "a/m", "c/m")}


def test_a_new_pool_member_takes_conversations_but_shuffles_none():
    for n in range(300):
        before = in_order([{"a/m": 1, "b/m": 1}], str(n))[0]
        assert in_order([{"a/m": 1, "b/m": 1, "c/m": 1}], str(n))[0] in (before, "c/m")


def test_a_target_splits_at_its_first_slash():
    assert Target.parse("router/meta/llama") == ("router", "meta/llama")
    assert Target.parse("azure/*", "gpt-5") == ("azure", "gpt-5")


def test_a_cheaper_model_must_earn_back_the_cache():
    large, medium, tiny = Tariff(5, 25, 0.5, 6.25), Tariff(3, 15, 0.3, 3.75), Tariff(0.05, 0.4, 0.005, 0.05)
    assert should_stay(large, medium, cached_tokens=100_000)
    assert not should_stay(large, medium, cached_tokens=1_000)
    assert not should_stay(large, tiny, cached_tokens=100_000)
    assert not should_stay(medium, large, cached_tokens=100_000)


@pytest.mark.parametrize(
    ("easy", "hard"),
    [
        ("What is the capital of Peru?", "Design a sharded cache and prove that it stays consistent under failure."),
        ("Переведи слово «кошка».", "Спроектируй распределённый кэш и докажи его согласованность при отказах."),
    ],
)
def test_complexity_orders_plain_cases_in_both_languages(easy, hard):
    assert 0 <= estimate(easy) < 0.2 < 0.6 < estimate(hard) <= 1


def test_pasted_material_does_not_make_a_routine_job_hard():
    assert estimate("Translate and summarise: " + "The ferry leaves at noon and returns by six. " * 20_000) < 0.4
