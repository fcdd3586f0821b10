"""Many conversations under one key open with the same words. None may get what was added to another."""

import json
import sqlite3
import time
from contextlib import closing
from itertools import pairwise
from types import SimpleNamespace

import pytest

from gateway.demo.provider import Call, Raw
from gateway.state import memory

ANN, BOB = "0b1c7e52-6c1d-4b0e-9a57-3f2d8c4e6a10", "9d4f3a21-7b8e-4c55-8e02-5a6b7c8d9e0f"
FREEZE = {"cache": {"freeze_volatile": True}}
whole = pytest.mark.parametrize("stream", [False], ids=["whole"])


@pytest.fixture
def with_notes(gateway, new_provider, provider):
    """A gateway whose context source answers with one field of its question."""

    def start(field):
        source = new_provider()
        source.side_calls["/notes"] = lambda got: Raw(json.dumps(f"Notes on {json.loads(got.body)[field]}.").encode())
        provider.always("Hello! How can I help?")
        return gateway(
            policy={"context": {"sources": {"notes": {"url": f"{source.url}/notes", "timeout_seconds": 30}}}}
        )

    return start


@whole
@pytest.mark.parametrize("field", ["user", "run"])
@pytest.mark.parametrize("timed", [False, True])
def test_each_person_keeps_their_own_notes(with_notes, provider, raw_agent, field, timed):
    served = with_notes(field)
    agents = {name: raw_agent(served, headers={f"x-tidegate-{field}": name}) for name in (ANN, BOB)}
    for turn, text in enumerate(["Hi", "Yes", "What is my address?"]):
        for (name, agent), other in zip(agents.items(), (BOB, ANN), strict=True):
            agent.system = f"It is 10:0{turn * timed}."
            step = agent.ask(text)
            assert f"Notes on {name}" in provider.last.user_texts[1] and other not in provider.last.prompt
            assert step.flags == ({"prefix_mutated"} if timed and turn else set())


def test_a_transcript_that_is_passed_on_brings_no_note_along(with_notes, provider, one_agent):
    served = with_notes("user")
    provider.script(Call("look"), "Here is a plan.")
    ann, bob = (one_agent(served, tools=["look"], headers={"x-tidegate-user": name}) for name in (ANN, BOB))
    ann.run("Plan a trip")
    for length in (3, 4):  # up to the call's result, and the whole of it
        bob.history = ann.history[:length]
        bob.ask("Adapt it for me")
        assert BOB in provider.last.prompt and ANN not in provider.last.prompt
    bob.headers, bob.history = {}, list(ann.history)
    bob.ask("And for a stranger")
    assert ANN not in provider.last.prompt
    assert ann.ask("Book it").prefix == "append"


@pytest.mark.parametrize("header", ["x-tidegate-run", "session-id"])
def test_users_under_one_run_or_session_name_keep_their_own_notes(with_notes, provider, one_agent, header):
    served = with_notes("user")
    agents = {name: one_agent(served, headers={"x-tidegate-user": name, header: "1"}) for name in (ANN, BOB)}
    for text in ("Hi", "Yes", "What is my address?"):
        for (name, agent), other in zip(agents.items(), (BOB, ANN), strict=True):
            agent.ask(text)
            assert f"Notes on {name}" in provider.last.prompt and other not in provider.last.prompt


def test_a_batch_under_one_run_freezes_no_other_customers_id(shared_gateway, provider, one_agent):
    provider.always(Call("look", id="call_0"))
    served = shared_gateway(policy=FREEZE)
    names = {name: {"x-tidegate-user": name, "x-tidegate-run": "nightly"} for name in (ANN, BOB)}
    agents = {name: one_agent(served, tools=["look"], headers=names[name]) for name in names}
    for name, agent in agents.items():
        agent.system = f"It is 10:00. Customer id: {name}"
        agent.ask("Review this account")
    for (name, agent), other in zip(agents.items(), (BOB, ANN), strict=True):
        agent.system = f"It is 10:01. Customer id: {name}"
        agent.send_results("ok")
        assert name in provider.last.system and other not in provider.last.prompt


@pytest.mark.parametrize("users", [(ANN, BOB, ANN), (ANN, "", "")])
@pytest.mark.parametrize("session", [{}, {"session-id": "s", "x-codex-turn-metadata": '{"turn_id": "t"}'}])
def test_a_run_keeps_its_budget_when_its_user_changes(gateway, provider, one_agent, users, session):
    provider.always(lambda got: Call("look", {"page": len(got.tool_results)}))
    agent = one_agent(gateway(policy={"budgets": {"run": {"max_iterations": 2}}}), tools=["look"])
    for user in users:
        agent.headers = {**session, "x-tidegate-user": user}
        step = agent.send_results("More.") if agent.steps else agent.ask("Look")
    assert step.code == "iteration_limit"


def test_users_with_one_session_name_share_no_run(gateway, provider, one_agent):
    served = gateway()
    provider.script(Call("look"))
    ann, bob = ({"session-id": "1", "x-tidegate-user": name} for name in (ANN, BOB))
    assert one_agent(served, tools=["look"], headers=ann).ask("Hi").run != one_agent(served, headers=bob).ask("Hi").run


def test_a_stored_response_restores_nothing_for_another_user(gateway, provider, one_agent):
    served = gateway(policy={"pii": {"mask": True}})
    ann, bob = (one_agent(served, dialect="responses", headers={"x-tidegate-user": name}) for name in (ANN, BOB))
    stored = ann.ask("maria.keller@posteo.de").events[0]["id"]
    provider.always(provider.last.user_texts[0])
    question = {"model": ann.model, "input": "Which address?", "previous_response_id": stored}
    assert ["maria" in each.post(question).text for each in (bob, ann)] == [False, True]


def test_masking_holds_for_a_stored_response_that_goes_on_with_no_user(gateway, provider, one_agent):
    agent = one_agent(gateway(policy={"pii": {"mask": True}}), dialect="responses", headers={"x-tidegate-user": ANN})
    stored = agent.ask("password=Zx9!kq27Lm").events[0]["id"]
    agent.headers = {}
    agent.post({"model": agent.model, "input": "Try Zx9!kq27Lm again", "previous_response_id": stored})
    assert "Zx9!kq27Lm" not in provider.last.prompt


@pytest.mark.parametrize("named", ["parent", "child"])
def test_a_sub_agent_joins_its_parent_if_only_one_names_the_user(gateway, provider, one_agent, named):
    served, headers = gateway(), {"parent": {}, "child": {"x-claude-code-agent-id": "a"}}
    headers[named]["x-tidegate-user"] = ANN
    agents = [
        one_agent(served, tools=["look"], headers={"x-claude-code-session-id": "s", **own}) for own in headers.values()
    ]
    assert len({agent.ask(text).run for agent, text in zip(agents, ("Fix it", "Explore"), strict=True)}) == 1


def test_neither_a_tools_helper_nor_a_growing_message_asks_for_notes(with_notes, provider, one_agent):
    served = with_notes("run")
    provider.script(Call("look"))
    for run, texts in (("tools", ["Research", "Summarise page 1", "Summarise page 2"]), ("pad", ["Q.", "Q. Seen: 1"])):
        for text in texts:
            one_agent(served, tools=["look"], headers={"x-tidegate-run": run}).ask(text)
            assert ("Notes on" in provider.last.prompt) == (text == texts[0])


def test_a_guardrail_that_opens_each_run_leaves_the_chat_whole(with_notes, provider, one_agent):
    served = with_notes("run")
    chat = one_agent(served, system="You help.")
    for turn in range(3):
        chat.headers = {"x-tidegate-user": ANN, "x-tidegate-run": f"turn-{turn}"}
        one_agent(served, system="Is this safe?", headers=chat.headers).ask(f"Question {turn}")
        assert chat.ask(f"Question {turn}").prefix == ("append" if turn else "new")
        assert provider.last.prompt.count("Notes on turn-") == turn + 1


@pytest.mark.parametrize("header", ["x-tidegate-run", "x-claude-code-session-id"])
def test_a_regenerated_answer_stays_in_its_session(with_notes, provider, one_agent, header):
    served = with_notes("conversation")
    _, ann = agents = [one_agent(served, tools=["look"], headers={header: name}) for name in (BOB, ANN)]
    for agent in agents:
        agent.ask("Hi")
    ann.ask("What is my address?")
    del ann.history[-1]
    assert not ann.step().flags
    bobs, *anns = [each.user_texts[1] for each in provider.requests]
    assert len(set(anns)) == 1 and bobs not in anns


@pytest.mark.parametrize("changing", ["user", "run"])
def test_a_conversation_goes_on_while_its_user_or_its_run_stays(with_notes, provider, one_agent, changing):
    agent = one_agent(with_notes("conversation"), headers={"x-tidegate-user": ANN, "x-tidegate-run": "ticket"})
    steps = []
    for turn in range(5):
        agent.headers[f"x-tidegate-{changing}"] = f"another {turn % 3}"
        steps.append(agent.ask(f"Question {turn}"))
    assert [step.prefix for step in steps] == ["new", *["append"] * 4]
    assert all(later.prompt.startswith(earlier.prompt) for earlier, later in pairwise(provider.requests))


def test_a_reply_tells_conversations_with_one_history_apart(with_notes, provider, one_agent):
    served = with_notes("conversation")
    provider.script("Hello Ann!", "Hello Bob!")
    ann, bob = (one_agent(served, system=f"It is 10:00. Customer: {name}") for name in ("Ann", "Bob"))
    for agent in (ann, bob):
        agent.ask("Hi")
    ann.system = "It is 10:01. Customer: Ann"
    ann.ask("Go on")
    first, other, second = (each.user_texts[1] for each in provider.requests)
    assert first == second != other


def test_unnamed_conversations_that_open_alike_share_no_later_note(with_notes, provider, one_agent):
    served = with_notes("conversation")
    agents, notes = [one_agent(served), one_agent(served)], []
    for agent in agents:
        agent.ask("Hi")
    for agent, question in zip(agents, ["Where is my order?", "Close my account."], strict=True):
        assert not agent.ask(question).flags
        notes.append(provider.last.user_texts[-1])
    assert notes[0] != notes[1]


def test_look_alikes_that_nobody_continues_do_not_pile_up(with_notes, one_agent, monkeypatch):
    served = with_notes("conversation")
    for hours in range(-6, 1, 2):
        monkeypatch.setattr(memory, "time", SimpleNamespace(time=lambda hours=hours: time.time() + hours * 3600))
        one_agent(served).ask("Hi")
    with closing(sqlite3.connect(served.data_dir / "tidegate.db")) as state:
        kept = state.execute("SELECT collection FROM store_entries").fetchall()
    assert sum(name.startswith(b"turn:") for (name,) in kept) == 1


@whole
@pytest.mark.parametrize("named", [False, True])
@pytest.mark.parametrize("values", [(ANN, BOB), ("2026-03-04 14:30", "2026-11-20 09:15")], ids=["ids", "dates"])
def test_no_other_customers_value_is_frozen_into_a_prompt(shared_gateway, provider, raw_agent, named, values):
    provider.always("Hello! How can I help?")
    served, key = shared_gateway(policy=FREEZE), f"sk-{raw_agent.dialect}-{named}-{values[0][:4]}"
    agents = {name: raw_agent(served, key=key, headers={"x-tidegate-user": name} if named else {}) for name in values}
    for turn, text in enumerate(["Hi", "Close my account.", "Yes."]):
        for (name, agent), other in zip(agents.items(), values[::-1], strict=True):
            agent.system = f"It is 10:0{turn}. Customer id: {name}"
            agent.ask(text)
            assert name in provider.last.system and other not in provider.last.prompt
            assert "10:00" in provider.last.system or not named


def test_a_time_of_day_is_frozen_for_an_unnamed_chat_and_stays_so_after_a_reload(gateway, provider, one_agent):
    served = gateway(policy=FREEZE)
    agent, steps = one_agent(served), []
    for minute in range(4):
        if minute == 2:
            served.write_config()
            served.restart()
        agent.system = f"It is 10:0{minute}. Shop id: {ANN}"
        steps.append(agent.ask(f"Question {minute}"))
    assert [step.prefix for step in steps] == ["new", *["repaired"] * 3]
    assert {got.system for got in provider.requests} == {f"It is 10:00. Shop id: {ANN}"}


def test_an_id_is_frozen_once_a_call_id_has_made_the_history_unique(shared_gateway, provider, one_agent):
    provider.script(Call("look"), "Found.", "Yes.")
    agent = one_agent(shared_gateway(policy=FREEZE), tools=["look"], system=f"Request {ANN}")
    agent.run("Look it up")
    agent.system = f"Request {BOB}"
    assert (agent.ask("Sure?").prefix, provider.last.system) == ("repaired", f"Request {ANN}")
