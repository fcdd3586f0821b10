import json
from types import SimpleNamespace

import pytest

from gateway.cli.main import main
from tests.support.agent import tool
from tests.support.dialects import DIALECTS, ToolCall
from tests.support.gateways import ROOT

HANDBOOK = " ".join(f"Rule {n}: keep the deck clear." for n in range(200))
CALLS = {
    "chat": lambda n: {"role": "assistant", "tool_calls": [{"id": n, "function": {"name": "a", "arguments": "{}"}}]},
    "responses": lambda n: {"type": "function_call", "call_id": n, "name": "a", "arguments": "{}"},
    "messages": lambda n: {"role": "assistant", "content": [{"type": "tool_use", "id": n, "name": "a", "input": {}}]},
    "gemini": lambda n: {"role": "model", "parts": [{"functionCall": {"id": n, "name": "a"}}]},
}


def body(dialect, steps, system="Be brief.", tools="ab", result="ok", first=0):
    wire = DIALECTS[dialect]
    history = [wire.user("Go.")]
    for n in map(str, range(first, steps)):
        history += [CALLS[dialect](n), *wire.results([(ToolCall(n, "a", "{}"), result)], False)]
    plain = {"schema": None, "max_tokens": None, "stream": False, "model": wire.model}
    return wire.body(SimpleNamespace(system=system, history=history, tools=[tool(name) for name in tools], **plain))


@pytest.fixture
def check(tmp_path, capsys):
    def run(content, *options):
        path = tmp_path / "requests.jsonl"
        path.write_bytes(content if isinstance(content, bytes) else "\n".join(map(json.dumps, content)).encode())
        status = main(["check", "--requests", str(path), *options])
        return status, "".join(capsys.readouterr())

    return run


def test_a_timestamp_is_shown_with_its_diff_its_cost_and_a_fix(check, dialect):
    bodies = [body(dialect, n, f"It is 10:0{n}. {HANDBOOK}") for n in range(2)]
    status, report = check(bodies)
    assert status == 1
    assert "line 2: mutated; cause=timestamp" in report
    assert "  - It is 10:00." in report
    assert "  + It is 10:01." in report
    assert "freeze_volatile" in report
    row = json.loads(check(bodies, "--json")[1])["requests"][1]
    assert row["lost_tokens"] == pytest.approx(len(HANDBOOK) / 4, rel=0.05)
    assert row["lost_usd"] > 0


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"system": "Be kind."}, "system_edit"),
        ({"tools": "ba"}, "tool_order"),
        ({"tools": "abc"}, "tool_set"),
        ({"result": "cut"}, "history_edit"),
        ({"first": 1}, "history_dropped"),
    ],
)
def test_other_causes_are_named(check, dialect, change, cause):
    _, report = check([*(body(dialect, n) for n in range(4)), body(dialect, 4, **change)], "--json")
    *healthy, last = json.loads(report)["requests"]
    assert [row["prefix"] for row in healthy] == ["new", "append", "append", "append"]
    assert (last["cause"], last["compared_with"]) == (cause, 4)
    assert last["was"] != last["now"]


@pytest.mark.parametrize("recording", sorted((ROOT / "tests/e2e/recorded").glob("*.jsonl")), ids=lambda path: path.stem)
def test_recorded_framework_runs_pass(check, recording):
    status, report = check(recording.read_bytes())
    assert (status, report.count(": append")) == (0, 6)


def test_a_file_saved_on_windows_reads_like_a_clean_one(check):
    lines = [json.dumps(body("chat", n)) for n in range(2)]
    status, report = check(("\ufeff" + "\r\n\r\n".join(lines) + "\r\n").encode())
    assert status == 0
    assert report.startswith("line 1: new\nline 3: append\n")


def test_advice_on_tools_is_printed_once_and_fails_nothing(check):
    status, report = check([body("chat", n, result="Error") for n in range(3)])
    assert (status, report.count("uninformative_error")) == (0, 1)


def test_control_characters_in_a_prompt_do_not_reach_the_terminal(check):
    _, report = check([body("chat", 0, "Be \x1b[31mred."), body("chat", 1, "Be \x1b[32mgreen.\ud800")])
    assert "  + Be \\x1b[32mgreen.\\ud800" in report


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        (b"", "holds no requests"),
        (b"\n{not json", "line 2: it is not valid JSON"),
        (b"[1]", "line 1: it must be a JSON object"),
        (b'{"model": "m", "messages": 3}', "line 1: `messages` must be a list"),
        (b"\xff\xfe{\x00", "is not UTF-8"),
    ],
)
def test_a_bad_file_is_named_with_its_fault(check, content, complaint):
    status, report = check(content)
    assert status == 1
    assert complaint in report


def test_a_one_shot_call_is_compared_with_its_own_kind(check):
    first, second = (body("chat", 0, f"It is 10:0{n}. {HANDBOOK}", tools="") for n in range(2))
    _, report = check([first, body("chat", 0, tools=""), body("chat", 0, HANDBOOK), second])
    assert "(against line 1)\n  - It is 10:00." in report
