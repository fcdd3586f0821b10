"""What a conversation leaves behind is small, holds no text and expires; and its prompt has a version."""

import sqlite3

from gateway.demo.provider import Call
from gateway.state.memory import TURNS_KEPT
from tests.support.waiting import eventually


def turns(gateway):
    """The rows that hold fingerprints."""
    with sqlite3.connect(next(gateway.data_dir.glob("*.db"))) as database:
        rows = database.execute("SELECT value FROM store_rows WHERE CAST(key AS TEXT) LIKE 'turn:%'")
        return [value for (value,) in rows if b'"prefix"' in value]


def test_fingerprints_are_bounded_and_hold_no_text(provider, gateway, one_agent):
    provider.always(lambda _: Call("read", {"page": len(provider.requests)}))
    started = gateway()
    agent = one_agent(started, system="Guard the lighthouse.", tools=["read"])
    agent.history = [agent.wire.user(f"Lighthouse log {n}.") for n in range(5000)]
    assert {step.prefix for step in agent.run("Go.", max_steps=10)[1:]} == {"append"}
    kept = turns(started)
    assert 0 < len(kept) <= TURNS_KEPT
    assert max(map(len, kept)) < 20_000
    assert b"ighthouse" not in b"".join(kept)
    agent.history[4000] = agent.wire.user("Rewritten.")
    assert agent.send_results("ok").prefix.startswith("mutated; cause=history_edit")


def test_an_idle_conversation_is_forgotten(gateway, one_agent):
    started = gateway({"limits": {"conversation_idle_hours": 0.5 / 3600}})
    agent = one_agent(started)
    agent.ask("One?")
    eventually(lambda: not turns(started))
    assert agent.ask("Two?").prefix == "new"


def test_a_prompt_has_one_version_on_spans_and_in_the_journal(gateway_process, one_agent, otlp):
    started = gateway_process(env=otlp.env())
    prompts = [("It is 10:00.", "ab"), ("It is 11:30.", "ba"), ("It is 10:00. Be kind.", "ab"), ("It is 10:00.", "abc")]
    runs = [one_agent(started, system=system, tools=tools).ask("Go.").run for system, tools in prompts]
    spans = [span for trace in otlp.traces(4) for span in trace if span.name == "tidegate.cache_guard"]
    versions = [span.attributes["tidegate.cache_guard.prompt_version"] for span in spans]
    assert versions[0] == versions[1]
    assert len(set(versions)) == 3
    for run, version in zip(runs, versions, strict=True):
        assert version in started.admin("GET", f"/admin/runs/{run}").text
