"""What healthy clients do raises no alarm."""

import copy
import json
from pathlib import Path

import pytest

from gateway.demo.provider import Call, Raw
from tests.support.gateways import ROOT

RECORDINGS = sorted(Path(ROOT, "tests/e2e/recorded").glob("*.jsonl"))
HANDBOOK = "\n".join(f"Rule {n}: keep the deck clear of line number {n}." for n in range(120))
MARKER = {"cache_control": {"type": "ephemeral"}}
STRICT = {"cache": {"on_mutation": "block"}}


@pytest.fixture
def strict(provider, shared_gateway):
    provider.always(lambda request: Call("read", {"path": str(len(provider.requests))}))
    return shared_gateway(policy=STRICT)


@pytest.mark.parametrize("named", [False, True], ids=["no header", "one run header"])
@pytest.mark.parametrize("recording", RECORDINGS, ids=lambda path: path.stem)
def test_recorded_framework_runs(provider, strict, recording, named):
    prefixes = []
    for row in map(json.loads, recording.read_text().splitlines()):
        kind = "application/json" if row["reply"].startswith("{") else "text/event-stream"
        provider.script(Raw(row["reply"].encode(), headers={"content-type": kind}))
        headers = {"authorization": f"Bearer {recording.stem}-{named}"} | ({"x-tidegate-run": "r"} if named else {})
        response = strict.post(row["url"], json=row["body"], headers=headers)
        prefixes.append(response.headers["x-tidegate-prefix"])
    assert prefixes == ["new", "append", "append", "new", "append", "append", "append", "append"]


@pytest.mark.parametrize("stream", [True])
@pytest.mark.parametrize("named", [False, True], ids=["no header", "one run header"])
def test_sub_agents_that_interleave_and_share_a_task(strict, raw_agent, dialect, named):
    options = {"tools": ["read"], "key": f"{dialect}{named}", "headers": {"x-tidegate-run": "team"} if named else {}}
    agents = [
        raw_agent(strict, system=f"You review {what}.\n{HANDBOOK}", **options) for what in ("style", "speed", "bugs")
    ]
    assert [agent.ask("Review the patch.").prefix for agent in agents] == ["new"] * 3
    for result in ("one", "two"):
        assert [agent.send_results(result).prefix for agent in agents] == ["append"] * 3


@pytest.mark.parametrize("stream", [False])
@pytest.mark.parametrize("named", [False, True], ids=["no header", "one run header"])
def test_regenerated_answers_and_reworded_questions(provider, strict, raw_agent, dialect, named):
    provider.always(lambda _: f"Answer {len(provider.requests)} on {dialect}, {named}.")
    agent = raw_agent(strict, system="Be brief.", headers={"x-tidegate-run": f"again-{dialect}"} if named else {})
    for question in ("One?", "Two?", "Three?"):
        agent.ask(question)
    del agent.history[-1:]
    assert agent.step().prefix == "append"
    del agent.history[-4:]
    assert agent.ask("Two, in other words?").prefix == "append"
    assert agent.ask("Four?").prefix == "append"


@pytest.mark.parametrize("stream", [False])
@pytest.mark.parametrize("kept", [0, 2], ids=["summary alone", "summary and the last step"])
def test_compaction(strict, raw_agent, dialect, kept):
    agent = raw_agent(strict, tools=["read"], headers={"x-tidegate-run": f"long-{dialect}-{kept}"})
    agent.run("Read everything.", results=lambda call: call.text, max_steps=6)
    agent.history = [agent.wire.user("Summary: five files read."), *agent.history[len(agent.history) - 3 : -1][:kept]]
    assert agent.step().prefix == "compacted"
    assert agent.send_results("more").prefix == "append"


def test_the_habits_of_claude_code(strict, one_agent):
    agent = one_agent(strict, dialect="messages", tools=["read"], headers={"x-claude-code-session-id": "s-1"})

    def send(billing):
        body = copy.deepcopy(agent.body())
        line = f"x-anthropic-billing-header: cc_version=2.1.358.{billing}; cc_entrypoint=sdk-cli;"
        body["system"] = [{"type": "text", "text": line}, {"type": "text", "text": HANDBOOK, **MARKER}]
        last = body["messages"][-1]
        if isinstance(last["content"], str):
            last["content"] = [{"type": "text", "text": last["content"]}]
        last["content"][-1] |= MARKER
        step = agent.post(body)
        agent.history += [
            *agent.wire.results([(step.calls[0], "text")], False),
            {"role": "system", "content": "Go on."},
        ]
        return step.prefix

    agent.history = [agent.wire.user("Fix the bug.")]
    assert [send(billing) for billing in ("a1f", "a1f", "07c", "07c")] == ["new", "append", "append", "append"]
    agent.history = [agent.wire.user("This session continues from a summary.")]
    assert [send("9e2"), send("9e2")] == ["compacted", "append"]


@pytest.mark.parametrize("extra", [0, 3], ids=["shorter", "longer"])
def test_a_compaction_that_keeps_the_opening_is_told_by_its_summary(strict, one_agent, extra):
    agent = one_agent(strict, dialect="responses", tools=["read"], headers={"session-id": f"s-summary-{extra}"})
    opening = [agent.wire.user(text) for text in ("The folder is /app.", "The shell is bash.", "Fix the bug.")]
    agent.history = [*opening]
    agent.step()
    for part in ("one", "two"):
        assert agent.send_results("text").prefix == "append"
        notes = [agent.wire.user(f"Note {part} {number}") for number in range(extra)]
        summary = agent.wire.user(f"Another language model started to solve this problem. It did part {part}.")
        agent.history = [*opening, *notes, summary]
        assert agent.step().prefix == "compacted"


def test_the_habits_of_codex(strict, one_agent):
    main = one_agent(strict, dialect="responses", headers={"session-id": "s-2", "thread-id": "s-2"})
    tools = [{"type": "namespace", "name": "functions", "tools": [{"type": "custom", "name": "exec"}]}]

    def preamble(window):
        rules = {"type": "message", "id": f"msg_{window}", "role": "developer", "content": HANDBOOK}
        task = {"type": "message", "id": f"msg_u{window}", "role": "user", "content": "Fix the bug."}
        return [{"type": "additional_tools", "id": f"at_{window}", "tools": tools}, rules, task]

    main.history = preamble(0)
    assert [main.step().prefix, *(main.send_results(n).prefix for n in "abc")] == ["new", "append", "append", "append"]
    child_headers = {"session-id": "s-2", "thread-id": "t-9", "x-openai-subagent": "collab_spawn"}
    child = one_agent(strict, dialect="responses", headers=child_headers)
    child.history = main.history[:-1]
    assert child.ask("Look at the tests.").prefix == "append"
    assert [main.send_results("d").prefix, child.send_results("e").prefix] == ["append", "append"]
    main.history = [*preamble(1), main.wire.user("Summary of the work so far.")]
    assert main.step().prefix == "compacted"


def test_history_held_by_the_provider_is_opaque_and_its_tools_are_still_repaired(provider, strict, one_agent):
    agent = one_agent(strict, dialect="responses", tools=["read", "write"])
    first = agent.ask("Go.")
    agent.history, agent.extra = [], {"previous_response_id": first.events[0]["id"]}
    agent.tools.reverse()
    assert agent.send_results("one").prefix == "opaque"
    assert provider.last.tool_names == ["read", "write"]
