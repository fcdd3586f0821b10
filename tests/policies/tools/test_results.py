import json

import pytest

from policies.tools.results import reads_as_error

WRITERS = {
    "json": json.dumps,
    "python": str,
    "file": lambda value: "\ufeff" + json.dumps(value, indent=1).replace("\n", "\r\n"),
    "gemini": lambda value: json.dumps({"result": value}),
    "block": lambda value: json.dumps({"type": "text", "text": json.dumps(value)}),
    "blocks": lambda value: str([{"type": "text", "text": json.dumps(value)}]),
}


@pytest.mark.parametrize("write", WRITERS.values(), ids=WRITERS)
def test_a_failure_is_known_however_the_framework_writes_it(write):
    failures = [{"ok": False}, {"id": 1, "status": "Error"}, {"status_code": 503}, {"isError": True}]
    answers = [{"error": None, "id": 1}, {"ok": True}, {"status": 200}, {"rows": [{"error": "x"}]}, [{"ok": False}]]
    assert [each for each in failures + answers if reads_as_error(write(each))] == failures


@pytest.mark.parametrize("text", ["{'a': " * 5000, "[" * 50_000, "{'a': b}", "{'a', []}", "{'a': '\0\ud800'}"])
def test_what_only_looks_like_an_object_is_an_answer(text):
    assert not reads_as_error(text)
