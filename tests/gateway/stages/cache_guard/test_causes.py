"""Each cause on each dialect, with no run header."""

import json

import pytest

from gateway.demo.provider import Call, Reasoning, Reply
from tests.support.agent import tool

pytestmark = pytest.mark.parametrize("stream", [False])

SEARCH, READ = tool("search", query="string", page="integer"), tool("read", path="string")
FLIPPED_SEARCH = tool("search", page="integer", query="string")
FLIPPED_SEARCH["parameters"]["required"] = SEARCH["parameters"]["required"]
SYSTEM = "Today is 2026-03-01 10:00. Session 0b9e4c1a-7f52-4c1e-9d3b-5a6f8e2d1c70. Be brief."
NO_REPAIR = {"cache": {"canonicalize": False}}
OTHER_MODELS = {"messages": "claude-opus-4-5", "gemini": "gemini-2.5-pro"}
THINKING = {
    "chat": ({"reasoning_effort": "high"}, "reasoning_effort"),
    "responses": ({"reasoning": {"effort": "high"}}, "reasoning.effort"),
    "messages": ({"thinking": {"type": "enabled", "budget_tokens": 1024}}, "thinking"),
    "gemini": ({"generationConfig": {"thinkingConfig": {"thinking_budget": 9}}}, "generationConfig.thinkingConfig"),
}


def place(dialect, **paths):
    return paths[dialect]


def system_path(dialect):
    return place(
        dialect,
        chat="messages[0].content",
        responses="instructions",
        messages="system",
        gemini="systemInstruction.parts[0].text",
    )


def tool_path(dialect, index):
    return f"tools[0].functionDeclarations[{index}]" if dialect == "gemini" else f"tools[{index}]"


def message_path(dialect, index):
    holder = place(dialect, chat="messages", responses="input", messages="messages", gemini="contents")
    return f"{holder}[{index + (dialect == 'chat')}]"


def flip_past_arguments(agent):
    text = json.dumps(agent.history)
    for first, second in (('"query": "tides"', '"page": 1'), ('\\"query\\": \\"tides\\"', '\\"page\\": 1')):
        text = text.replace(f"{first}, {second}", f"{second}, {first}")
    assert text != json.dumps(agent.history)
    agent.history = json.loads(text)


@pytest.fixture
def started(provider, shared_gateway, raw_agent):
    """An agent three healthy steps into a run."""

    def start(policy=None, **options):
        provider.always(lambda request: Call("read", {"path": str(len(request.history))}))
        provider.script(Call("search", '{"query": "tides", "page": 1}'))
        agent = raw_agent(shared_gateway(policy=policy), system=SYSTEM, tools=[SEARCH, READ], **options)
        steps = [agent.ask("When is high tide?"), agent.send_results("one"), agent.send_results("two")]
        assert [step.prefix for step in steps] == ["new", "append", "append"]
        return agent

    return start


def test_an_append_goes_upstream_byte_for_byte(started, provider):
    step = started().send_results("three")
    assert (step.prefix, step.flags, provider.last.body) == ("append", set(), step.sent)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [("10:00", "10:07", "timestamp"), ("0b9e4c1a", "c3d2a1f0", "random_id"), ("brief", "kind", "system_edit")],
)
def test_a_changed_system_prompt_is_named_once(started, dialect, old, new, cause):
    agent = started()
    agent.system = SYSTEM.replace(old, new)
    step = agent.send_results("three")
    assert step.prefix == f"mutated; cause={cause}; at={system_path(dialect)}"
    assert step.flags == {"prefix_mutated"}
    assert agent.send_results("four").prefix == "append"


def test_an_added_tool_is_named(started, dialect):
    agent = started()
    agent.tools = [SEARCH, tool("write"), READ]
    assert agent.send_results("three").prefix == f"mutated; cause=tool_set; at={tool_path(dialect, 1)}"


def test_a_removed_tool_is_named(started):
    agent = started()
    agent.tools = [SEARCH]
    assert agent.send_results("three").prefix.startswith("mutated; cause=tool_set; at=tools")


def test_tool_order_is_named(started, dialect):
    agent = started(NO_REPAIR)
    agent.tools = [READ, SEARCH]
    assert agent.send_results("three").prefix == f"mutated; cause=tool_order; at={tool_path(dialect, 0)}"


def test_key_order_in_a_schema_is_named(started, dialect):
    agent = started(NO_REPAIR)
    agent.tools = [FLIPPED_SEARCH, READ]
    schema = place(
        dialect,
        chat="function.parameters",
        responses="parameters",
        messages="input_schema",
        gemini="parametersJsonSchema",
    )
    assert (
        agent.send_results("three").prefix
        == f"mutated; cause=key_order; at={tool_path(dialect, 0)}.{schema}.properties"
    )


def test_key_order_in_a_past_call_is_named(started, dialect):
    agent = started(NO_REPAIR)
    flip_past_arguments(agent)
    assert agent.send_results("three").prefix.startswith(f"mutated; cause=key_order; at={message_path(dialect, 1)}.")


def test_an_edited_result_is_named(started, dialect):
    agent = started()
    agent.history = json.loads(json.dumps(agent.history).replace('"one"', '"[trimmed]"'))
    assert agent.send_results("three").prefix.startswith(f"mutated; cause=history_edit; at={message_path(dialect, 2)}")


def test_a_sliding_window_is_named(started, dialect):
    agent = started()
    del agent.history[1:3]
    assert agent.send_results("three").prefix == f"mutated; cause=history_dropped; at={message_path(dialect, 1)}"


def test_a_change_of_model_is_named(started, dialect):
    agent = started()
    agent.model = OTHER_MODELS.get(dialect, "gpt-5")
    assert agent.send_results("three").prefix == "mutated; cause=model; at=model"


def test_a_change_of_parameters_is_named(started, dialect):
    agent = started()
    agent.extra, path = THINKING[dialect]
    assert agent.send_results("three").prefix == f"mutated; cause=params; at={path}"


def test_parameters_outside_the_caches_key_may_change(started):
    agent = started()
    agent.max_tokens = 77
    assert agent.send_results("three").prefix == "append"


def test_tools_and_keys_go_upstream_as_first_seen(started, provider):
    agent = started()
    agent.tools = [READ, FLIPPED_SEARCH]
    flip_past_arguments(agent)
    for result in ("three", "four"):
        assert agent.send_results(result).prefix == "repaired"
        assert provider.last.prompt.startswith(provider.requests[-2].prompt)


def test_observing_reports_what_it_does_not_repair(started, provider):
    agent = started({"mode": "observe", "cache": {"on_mutation": "block", "breakpoints": "auto"}})
    agent.tools = [READ, SEARCH]
    step = agent.send_results("three")
    assert (step.status, provider.last.body) == (200, step.sent)
    assert step.prefix.startswith("mutated; cause=tool_order")


def test_signed_blocks_survive_a_repair(provider, shared_gateway, raw_agent, dialect):
    provider.always(Call("read", {"path": "a"}))
    provider.script(Reply(Reasoning("Hm.", signature="c2lnbmVk"), Call("search", '{"query": "tides", "page": 1}')))
    agent = raw_agent(shared_gateway(), tools=[SEARCH, READ])
    agent.ask("When is high tide?")
    agent.send_results("one")
    agent.tools = [READ, SEARCH]
    flip_past_arguments(agent)
    step = agent.send_results("two")
    # Gemini signs the call itself; the others sign a block beside it.
    expected = json.loads(step.sent)["contents"] if dialect == "gemini" else provider.requests[-2].history
    assert json.dumps(provider.last.history[: len(expected)]) == json.dumps(expected)
    assert provider.last.tool_names == ["search", "read"]


def test_block_refuses_a_mutation_but_not_what_it_can_repair(started, provider):
    agent = started({"cache": {"on_mutation": "block"}})
    agent.tools = [READ, SEARCH]
    assert agent.send_results("three").prefix == "repaired"
    agent.system, sent = SYSTEM.replace("10:00", "10:07"), len(provider.requests)
    step = agent.send_results("four")
    assert (step.status, step.code, len(provider.requests)) == (400, "prefix_mutated", sent)
    assert "timestamp" in step.refusal.message
    assert "freeze_volatile" in step.refusal.message
    agent.system = SYSTEM
    assert agent.step().prefix == "repaired"


def test_one_shot_calls_behind_a_changing_head_are_found(provider, shared_gateway, raw_agent, dialect):
    glossary = "\n".join(f"term {n} is mot numéro {n}" for n in range(200))
    agents = [raw_agent(shared_gateway(), key=dialect, system=f"Job of 10:0{n}.\n{glossary}") for n in range(3)]
    prefixes = [agent.ask(f"Translate line {n}.").prefix for n, agent in enumerate(agents)]
    assert prefixes == ["new"] + [f"mutated; cause=timestamp; at={system_path(dialect)}"] * 2
