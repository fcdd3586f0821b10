import json

import pytest

from cache_guard.fingerprint import MAX_RECORDS
from cache_guard.guard import Guard
from tests.cache_guard.prompts import GLOSSARY, anatomy, history, inspect, prompt, user

TASK = [user("Find the invoice.")]


def verdict(first, second, **options):
    return str(inspect(first, second, **options).diagnosis)


@pytest.mark.parametrize(
    ("then", "now", "cause"),
    [
        ("2026-03-01T10:00:00Z", "2026-03-01T10:00:07Z", "timestamp"),
        ("2026-03-01 10:00:00.123456+00:00", "2026-03-02 09:00:00.000001+00:00", "timestamp"),
        ("Monday, March 2, 2026 at 9:59 AM", "Tuesday, March 10, 2026 at 10:00 PM", "timestamp"),
        ("Mon Mar  2 09:59:01 2026", "Mon Mar  2 09:59:30 2026", "timestamp"),
        ("2 марта 2026", "3 апреля 2026", "timestamp"),
        ("1772359200.25", "1772359207.5", "timestamp"),
        ("0b9e4c1a-7f52-4c1e-9d3b-5a6f8e2d1c70", "c3d2a1f0-1b2c-4d5e-8f90-a1b2c3d4e5f6", "random_id"),
        ("req_9fKq2LxB71", "req_Zp04mWc8Yt", "random_id"),
        ("a3f9c2d1", "77be01fa", "random_id"),
        ("version 2", "version 3", "system_edit"),
        ("getElementsByTagName", "getElementsByClassName", "system_edit"),
    ],
)
def test_a_change_in_the_system_prompt_is_named(then, now, cause):
    first, second = prompt(TASK, f"Note: {then}. Be brief."), prompt(TASK + history(1), f"Note: {now}. Be brief.")
    assert verdict(first, second) == f"mutated; cause={cause}; at=system"


def test_only_what_follows_a_timestamp_is_lost_unless_the_cache_keeps_whole_blocks():
    first, second = (prompt(TASK + history(n), f"{GLOSSARY} Time: 10:0{n}") for n in (1, 2))
    assert inspect(first, second).diagnosis.mutation.lost_size < 100
    assert inspect(first, second, blockwise=True).diagnosis.mutation.lost_size > len(GLOSSARY)


@pytest.mark.parametrize(
    ("after", "expected"),
    [
        (TASK + history(7), "append"),
        (TASK + history(6), "append"),
        (TASK + history(3), "append"),
        ([*TASK, *history(3), user("Try another way.")], "append"),
        (TASK + history(6, start=1), "mutated; cause=history_dropped; at=messages[1]"),
        (history(6, start=1), "mutated; cause=history_dropped; at=messages[0]"),
        ([user("Find the order."), *history(7)], "mutated; cause=history_edit; at=messages[0].content"),
        ([user("Summary: nothing yet.")], "compacted"),
        ([user("Summary: nothing yet."), *history(2, start=5)], "compacted"),
        ([*TASK, user("Summary: nothing yet."), *history(2, start=5)], "compacted"),
    ],
)
def test_what_became_of_the_history_is_named(after, expected):
    assert verdict(prompt(TASK + history(6)), prompt(after)) == expected


def test_another_agent_is_new_rather_than_a_mutation():
    assert verdict(prompt(TASK + history(2)), prompt([user("List files.")], "You explore.")) == "new"


def test_a_very_long_history_is_still_checked_and_its_fingerprint_stays_bounded():
    long = TASK + history(MAX_RECORDS * 2)
    edited = [*long[:-9], user("changed"), *long[-8:], *history(1)]
    assert verdict(prompt(long), prompt(long + history(1))) == "append"
    assert verdict(prompt(long), prompt(edited)).startswith("mutated; cause=history_edit")
    assert len(json.dumps(Guard(anatomy).read(prompt(long)).fingerprint().dump())) < 30_000


def test_a_fingerprint_holds_no_text():
    tools = [{"name": "payroll", "schema": {"salary": 1, "employee": 2}}]
    stored = json.dumps(Guard(anatomy).read(prompt(TASK, "Secret plan.", tools)).fingerprint().dump())
    assert not [word for word in ("invoice", "Secret", "payroll", "salary") if word in stored]


def test_a_prompt_version_ignores_volatile_values_and_order_but_not_wording():
    a, b = {"name": "a", "schema": {"x": 1, "y": 2}}, {"name": "b"}

    def version(system, tools):
        return Guard(anatomy).read(prompt(TASK, system, tools)).version()

    original = version("It is 10:00. Be brief.", [a, b])
    assert version("It is 11:30. Be brief.", [b, {"name": "a", "schema": {"y": 2, "x": 1}}]) == original
    assert version("It is 10:00. Be kind.", [a, b]) != original
    assert version("It is 10:00. Be brief.", [a]) != original
