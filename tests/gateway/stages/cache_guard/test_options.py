"""Order across conversations, frozen values, breakpoints, and what a miss cost."""

import json

import pytest

from gateway.demo.provider import Call, Reply, Usage
from tests.support.agent import tool
from tests.support.waiting import eventually

HANDBOOK = "\n".join(f"Rule {n}: keep the deck clear of line number {n}." for n in range(300))
FREEZE = {"cache": {"freeze_volatile": True}}
BREAKPOINTS = {"cache": {"breakpoints": "auto"}}
PRICES = {"prices": {"m": {"input": 10, "output": 0, "cache_read": 1, "cache_write": 12.5}}}
whole = pytest.mark.parametrize("stream", [False])


def schema(*names):
    return {"name": "plot", "description": "Plots.", "parameters": {"properties": {name: {} for name in names}}}


@whole
@pytest.mark.parametrize(("canonicalize", "properties"), [(True, '"x": {}, "y"'), ("key", '"y": {}, "x"')])
def test_a_keys_conversations_share_a_tool_order(provider, shared_gateway, raw_agent, canonicalize, properties):
    gateway, key = shared_gateway(policy={"cache": {"canonicalize": canonicalize}}), f"key-{raw_agent.dialect}"
    assert raw_agent(gateway, key=key, tools=[tool("zoom"), schema("y", "x")]).ask("One").prefix == "new"
    assert raw_agent(gateway, key=key, tools=[schema("x", "y"), tool("zoom")]).ask("Two").prefix == "repaired"
    assert provider.last.tool_names == ["zoom", "plot"]
    assert properties in provider.last.prompt
    step = raw_agent(gateway, key=f"other-{key}", tools=[schema("x", "y"), tool("zoom")]).ask("Three")
    assert provider.last.body == step.sent


def test_replicas_agree_on_tool_order_and_a_repair_outlives_its_policy(provider, gateway, one_agent):
    provider.always(Call("a"))
    first = gateway()
    second = gateway(data_dir=first.data_dir)
    one_agent(first, tools=["b", "a"]).ask("One")
    agent = one_agent(second, tools=["a", "b"])
    agent.ask("Two")
    agent.move_to(gateway(policy={"cache": {"canonicalize": False}}, data_dir=first.data_dir))
    agent.send_results("ok")
    assert [request.tool_names for request in provider.requests] == [["b", "a"]] * 3


def test_frozen_values_stay_and_the_model_is_told_of_each_change_once(provider, shared_gateway, raw_agent):
    provider.always(lambda _: Call("read", {"page": len(provider.requests)}))
    agent = raw_agent(shared_gateway(policy=FREEZE), system="It is 10:00. Be brief.", tools=["read"])
    agent.ask("Go.")
    for time in ("10:05", "10:05", "10:09"):
        agent.system = f"It is {time}. Be brief."
        assert agent.send_results("ok").prefix == "repaired"
        assert provider.last.prompt.startswith(provider.requests[-2].prompt)
    assert provider.last.system == "It is 10:00. Be brief."
    _, first_note, second_note = provider.last.user_texts
    assert '"10:00" is now "10:05"' in first_note
    assert '"10:00" is now "10:09"' in second_note
    assert second_note in json.dumps(provider.last.history[-1]).replace('\\"', '"')


def test_a_regenerated_turn_is_told_again_and_another_conversation_is_not_frozen(provider, shared_gateway, one_agent):
    agent = one_agent(shared_gateway(policy=FREEZE), system="It is 11:00.")
    agent.ask("One?")
    agent.system = "It is 11:05."
    agent.ask("Two?")
    del agent.history[-1]
    agent.step()
    assert provider.last.body == provider.requests[-2].body
    agent.system = "It is 11:00."
    agent.ask("Three?")
    assert "current as written" in provider.last.user_texts[-1]
    one_agent(shared_gateway(policy=FREEZE), system="It is 11:30.").ask("Other?")
    assert (provider.last.system, provider.last.user_texts) == ("It is 11:30.", ["Other?"])


def test_a_prefill_stays_last(provider, shared_gateway, one_agent):
    agent = one_agent(shared_gateway(policy=FREEZE), dialect="messages", system="It is 12:00.")
    agent.ask("Name a colour.")
    agent.system = "It is 12:05."
    agent.history += [agent.wire.user("Another."), {"role": "assistant", "content": "The colour is"}]
    assert agent.step().sent == provider.last.body


def marked(request):
    body = request.json
    places = {"system": body.get("system"), **dict(enumerate(body["messages"]))}
    return [name for name, value in places.items() if "cache_control" in json.dumps(value)]


def test_breakpoints_follow_an_agents_history(provider, shared_gateway, one_agent):
    provider.always(lambda _: Call("read", {"page": len(provider.requests)}))
    agent = one_agent(shared_gateway(policy=BREAKPOINTS), dialect="messages", system=HANDBOOK, tools=["read"])
    steps = agent.run("Go.", max_steps=3)
    assert [marked(request) for request in provider.requests] == [["system", 0], ["system", 0, 2], ["system", 2, 4]]
    assert [step.prefix for step in steps] == ["new", "append", "append"]
    assert provider.last.system == HANDBOOK


def test_a_one_shot_call_gets_a_breakpoint_only_once_its_head_repeats(provider, shared_gateway, one_agent):
    for question in ("One?", "Two?"):
        one_agent(shared_gateway(policy=BREAKPOINTS), dialect="messages", system=f"{HANDBOOK}!").ask(question)
    assert [marked(request) for request in provider.requests] == [[], ["system"]]


@pytest.mark.parametrize(
    "options",
    [
        {"dialect": "messages", "system": "Too short to cache."},
        {"dialect": "messages", "system": HANDBOOK, "extra": {"cache_control": {"type": "ephemeral"}}},
        {"dialect": "messages", "system": [{"type": "text", "text": HANDBOOK, "cache_control": {"type": "ephemeral"}}]},
        {"dialect": "chat", "system": HANDBOOK},
    ],
    ids=["short", "top-level marker", "own marker", "automatic cache"],
)
def test_no_breakpoint_is_added_where_it_is_not_wanted(provider, shared_gateway, one_agent, options):
    step = one_agent(shared_gateway(policy=BREAKPOINTS), tools=["read"], **options).ask("Go.")
    assert provider.last.body == step.sent


def test_nothing_is_written_behind_a_timestamp_that_keeps_changing(provider, shared_gateway, one_agent):
    agent = one_agent(shared_gateway(policy=BREAKPOINTS), dialect="messages", system=f"10:00 {HANDBOOK}")
    agent.ask("One?")
    agent.system = f"10:05 {HANDBOOK}"
    agent.ask("Two?")
    assert marked(provider.last) == []


def test_a_mutation_is_priced_in_tokens_and_dollars(provider, gateway, one_agent):
    provider.always(Reply("Done.", usage=Usage(10_000, 5)))
    started = gateway(PRICES)
    agent = one_agent(started, model="m", system=f"10:00 {HANDBOOK}")
    agent.ask("One?")
    agent.system = f"10:05 {HANDBOOK}"
    agent.ask("Two?")
    tokens = eventually(lambda: started.metric("tidegate_cache_lost_tokens_total", reason="timestamp"))
    assert tokens == pytest.approx(10_000, rel=0.01)
    assert started.metric("tidegate_cache_lost_usd_total", reason="timestamp") == pytest.approx(tokens * 11.5e-6)


@pytest.mark.parametrize(
    ("outcome", "dialect", "usage"),
    [
        ("hit", "gemini", Usage(5000, 5, cache_read_tokens=4900)),
        ("provider_miss", "responses", Usage(5000, 5)),
        ("below_minimum", "chat", Usage(900, 5)),
        ("no_breakpoint", "messages", Usage(5000, 5)),
    ],
)
def test_reported_cache_reads_are_explained(provider, shared_gateway, one_agent, outcome, dialect, usage):
    provider.script("First.", Reply("Second.", usage=usage))
    gateway = shared_gateway(PRICES)
    agent = one_agent(gateway, dialect=dialect, model="m", system=HANDBOOK, key=outcome)
    agent.ask("One?")
    agent.ask("Two?")
    assert eventually(lambda: gateway.metric("tidegate_cache_outcomes_total", outcome=outcome)) == 1


def test_a_miss_after_a_pause_is_an_expired_cache(provider, gateway, one_agent, monkeypatch):
    monkeypatch.setattr("gateway.dialects.caching.DEFAULT_LIFETIME", 0)
    started = gateway()
    agent = one_agent(started, system=HANDBOOK)
    agent.ask("One?")
    agent.ask("Two?")
    assert eventually(lambda: started.metric("tidegate_cache_outcomes_total", outcome="expired")) == 1


def test_a_document_for_a_forced_tool_is_not_written_to_the_cache(provider, shared_gateway, one_agent):
    forced = {"tool_choice": {"type": "tool", "name": "read"}}
    one_agent(shared_gateway(policy=BREAKPOINTS), dialect="messages", tools=["read"], extra=forced).ask(HANDBOOK)
    assert marked(provider.last) == []
