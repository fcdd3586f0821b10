import json
import random
import uuid

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from budgets import fingerprints
from budgets.loops import LoopDetector


def repeats(steps):
    """The count at each step, with the state passing through JSON as it does between requests."""
    state, counts = None, []
    for tool, arguments, result in steps:
        detector = LoopDetector(state)
        counts.append(detector.see_result(tool, fingerprints.of_call(tool, arguments), result).times)
        state = json.loads(json.dumps(detector.state()))
    return counts


def test_case_spaces_and_key_order_do_not_make_a_call_new():
    spellings = [
        '{"query": "Müller refund", "limit": 5}',
        '{"limit":5,"query":"MÜLLER  refund "}',
        '{"Limit": 5, "query": "m\\u00dcller\\trefund"}',
        '{ "query": "müller\u00a0Refund",\n "limit": 5 }',
    ]
    assert repeats(("search", each, "Error: no index") for each in spellings) == [1, 2, 3, 4]


def test_case_and_spaces_beyond_ascii_do_not_make_a_result_new():
    results = ["“Straße” — ПУСТО", "“STRASSE”\u2003—\u00a0пусто", "“strasse” — пусто", "“Strasse”—пусто"]
    assert repeats(("search", "{}", each) for each in results) == [1, 2, 3, 4]


@pytest.mark.parametrize(
    "template",
    [
        "Error 503 (request id: {word}{n}) after {n}ms",
        '{{"error": "busy", "request_id": "{word}", "elapsed_ms": {n}}}',
        '{{"items": [], "requestId": "{id}", "took": {n}, "timestamp": 17000{n}}}',
        "no rows; x-request-id={id}; trace_id={word}",
        "Error\nRequest  ID:\t{word}\nElapsed:          {n}",
        "“Error”\nRequest ID:\n{word}\x1cTry again\nin {n}s",
        "Error: Ошибка\nRequest ID:\t{word}\u2003Elapsed:\n{n}",
        "upstream said no, req_{n}{word}",
        "2026-03-01T10:00:{n}.{n}Z still waiting",
        "[10:{n}:07] 1 failed, 3 passed in 0.{n}s",
        "Timed out after {n} seconds",
        "Error: down. timestamp=10:00:{n}, duration: 00:00:{n}",
        "Error: failed after 1m{n}s",
        '{{"error": "down", "responseTime": {n}}}',
        "Gave up after {n} attempts; cf-ray-id: {word}; spanId={word}",
        '{{"status": "queued", "Retry-After": {n}, "awsRequestId": "{word}"}}',
        "Error: lookup failed, reference {id}",
        "Error: the service is down (attempt {n}/50)",
        "429 Too Many Requests. Try again in {n}s",
        '{{"error": "down", "ts": 17982732{n}, "retries": {n}}}',
        "Chunk ID: {word}\nWall time: 0.0{n} seconds\nProcess exited with code 1\nOutput:\nno such file",
        'Script completed\nWall time {n} seconds\n{{"chunk_id":"{word}","wall_time_seconds":{n}e-06,"output":"x"}}',
        '{{"text": "{{\\"chunk_id\\":\\"{word}\\",\\"wall_time_seconds\\":0.{n},\\"output\\":\\"x\\"}}"}}',
    ],
)
def test_request_ids_and_timings_do_not_make_a_result_new(template):
    results = [template.format(n=10 + n, id=uuid.uuid4(), word=word) for n, word in enumerate(["ab", "cdef", "f0"])]
    assert repeats(("run", "{}", result) for result in results) == [1, 2, 3]


@pytest.mark.parametrize(
    "template",
    [
        '{{"status": "running", "progress": {n}, "request_id": "r{n}"}}',
        '{{"items": ["{id}"]}}',
        '{{"order_id": "{id}"}}',
        '{{"id": 12345678901234567890123{n}}}',
        "Job running, {n} seconds left",
        "balance after: {n}",
        '{{"pull_request_id": {n}, "mergeRequestId": 7}}',
        '{{"mergeRequestId": {n}}}',
        '{{"array_id": "vol-{n}"}}',
        '{{"lifespan_id": {n}}}',
        "firewall 10.0.0.{n} is up",
        "tuned to freq_{n}0khz",
        "{n} failed, 3 passed in 0.52s",
        "Chunk ID: ab\nWall time: 0.1 seconds\nOutput:\n{n} files copied",
    ],
)
def test_a_poll_whose_result_changes_is_progress(template):
    assert set(repeats(("poll", "{}", template.format(n=n, id=uuid.uuid4())) for n in range(10, 30))) == {1}


def test_paging_is_progress_even_if_the_pages_look_alike():
    assert set(repeats(("list", f'{{"page": {page}}}', "20 rows") for page in range(40))) == {1}


def test_edit_then_test_is_progress_even_if_the_test_keeps_failing():
    edits = [("edit", f'{{"line": {line}}}', "ok") for line in range(100)]
    assert set(repeats(step for edit in edits for step in (edit, ("test", "{}", "Error: 1 failed")))) == {1}


@pytest.mark.parametrize("length", [2, 3, 7, 48])
def test_a_cycle_is_a_loop(length):
    cycle = [("open", f'{{"door": {door}}}', "locked") for door in range(length)]
    assert repeats(cycle * 4)[-1] == 4


def test_the_state_stops_growing():
    detector, dice = LoopDetector(), random.Random(1)
    for step in range(1000):
        detector.see_result("read", dice.randrange(1, 60) if step > 500 else step, "text")
        assert len(json.dumps(detector.state())) < 1400


def test_a_new_run_may_do_the_same_work_again():
    detector = LoopDetector()
    for _ in range(5):
        detector.start_run()
        assert detector.see_result("test", 1, "3 passed").times == 1
        assert detector.see_answer("All three tests pass.", "Run them again").times == 1


def test_the_same_answer_counts_across_runs_until_the_user_says_something_new():
    detector, answer = LoopDetector(), "I could not find the order."
    assert [detector.see_answer(answer, f"Attempt {n}: try again").times for n in range(4)] == [1, 2, 3, 4]
    assert detector.see_answer(answer, "Look in the archive").times == 1


def test_equal_labels_for_different_items_are_not_repeats():
    detector = LoopDetector()
    assert {detector.see_answer("positive", f"Review {n}").times for n in range(9)} == {1}


@pytest.mark.parametrize(
    ("result", "failed"),
    [
        ("Error: connection refused", True),
        ("ValueError: bad id", True),
        ("An error occurred while running the tool. Please try again.", True),
        ("No such order\n\nFix the errors and try again.", True),
        ("Traceback (most recent call last):", True),
        ("503 Service Unavailable", True),
        ('{"error": {"code": 7}}', True),
        ("{'error': 'timeout'}", True),
        ('{"ok": false}', True),
        ("Wall time: 1 seconds\nProcess exited with code 2", True),
        ("Process exited with code 0", False),
        ('{"error": null, "status": "pending"}', False),
        ('{"error": "", "failed": 0}', False),
        ('{"failed": 0, "running": 3}', False),
        ("Errors: 0, still building", False),
        ("The chapter on error handling", False),
        ("404 rows copied", False),
    ],
)
def test_failures_are_told_from_other_results(result, failed):
    assert fingerprints.looks_failed(result) is failed


@settings(derandomize=True, max_examples=60, deadline=None, database=None)
@given(st.dictionaries(st.text("abcdef", min_size=1), st.text("abc 12\n") | st.integers(0, 2**62)), st.text())
def test_any_spelling_of_the_same_arguments_has_one_fingerprint(arguments, result):
    shouted = {key.upper(): value.upper() if isinstance(value, str) else value for key, value in arguments.items()}
    respelled = json.dumps(dict(reversed(shouted.items())), indent=2)
    assert repeats([("f", json.dumps(arguments), result), ("F", respelled, result)]) == [1, 2]
