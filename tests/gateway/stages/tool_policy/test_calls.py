import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from gateway.demo.provider import Call, Gate, Hangup, Reasoning, Reply, StreamError, cut
from tests.support.agent import tool
from tests.support.waiting import eventually

TOOLS = [
    tool("search", q="string"),
    tool("refund", amount={"type": "number", "maximum": 1000}),
    tool("read_job", workspace="string"),
    "shell",
    "drop_table",
]
POLICY = {
    "tools": {
        "allow": ["search", "refund", "read_*", "shell", "drop_table"],
        "deny": ["drop_*"],
        "rules": [
            {"tool": "read_job", "when": "args.workspace != key.workspace"},
            {"tool": "shell", "when": r"text.matches('terraform\\s+destroy')", "message": "Ask the platform team."},
            {"tool": "refund", "when": "args.amount > 500", "action": "flag"},
        ],
    }
}
CONFIG = {
    "keys": {
        "bot": {"secret": "sk-caller", "attributes": {"workspace": "w-7"}},
        "bare": {"secret": "sk-without-attributes"},
        "patient": {"secret": "sk-patient-caller", "policy": "patient"},
        "watched": {"secret": "sk-watched-caller", "policy": "watched"},
    },
    "policies": {"default": POLICY, "patient": {"tools": {"retries": 2}}, "watched": {"mode": "observe"}},
}


@pytest.fixture
def guarded(shared_gateway):
    return shared_gateway(CONFIG)


def in_pieces(name, arguments, **options):
    return Call(name, cut(json.dumps(arguments), 7), **options)


def test_allowed_calls_pass_as_the_provider_wrote_them(guarded, provider, raw_agent):
    calls = in_pieces("search", {"q": "tides"}), in_pieces("read_job", {"workspace": "w-7"})
    provider.script(Reply("Looking.", *calls, interleave=True))
    step = raw_agent(guarded, tools=TOOLS, extra={"stream_options": {"include_usage": True}}).ask("Look it up.")
    assert [call.arguments for call in step.calls] == [{"q": "tides"}, {"workspace": "w-7"}]
    assert step.raw == provider.last.wait().sent


@pytest.mark.parametrize(
    ("name", "arguments", "reason"),
    [
        ("drop_table", {"x": "MARKER"}, "deny list"),
        ("DROP_Table", {"x": "MARKER"}, "deny list"),
        ("wire_money", {"x": "MARKER"}, "allow list"),
        ("read_mail", {"x": "MARKER"}, "not among the request's tools"),
        ("refund", {"amount": 1001, "x": "MARKER"}, "maximum of 1000"),
        ("read_job", {"workspace": "MARKER"}, "args.workspace != key.workspace"),
        ("shell", {"command": ["terraform", "destroy", "MARKER"]}, "Ask the platform team."),
    ],
)
def test_no_byte_of_a_denied_call_or_of_those_beside_it_reaches_the_client(
    guarded, provider, raw_agent, name, arguments, reason
):
    before, after = (in_pieces("search", {"q": "MARKER"}, id=f"call_MARKER{n}") for n in (1, 2))
    provider.script(Reply("On it.", before, in_pieces(name, arguments, id="call_MARKER"), after, interleave=True))
    step = raw_agent(guarded, tools=TOOLS).ask("Go.")
    assert step.code == "tool_denied"
    assert reason in step.refusal.message
    assert not any(
        trace in step.raw
        for trace in (b"MAR", b"KER", b'tool_calls":[', b"function_call", b"tool_use", b"functionCall")
    )


def test_the_sdk_raises_and_has_no_call(guarded, provider, agent):
    provider.script(Reply("On it.", Call("drop_table")))
    step = agent(guarded, tools=TOOLS).ask("Go.")
    assert (step.code, step.calls) == ("tool_denied", [])
    assert step.raised is not None
    assert agent.stream or step.status == 403
    assert len(provider.requests) == 1


@pytest.mark.parametrize("stream", [True])
def test_text_streams_on_while_a_call_is_held(guarded, provider, raw_agent):
    client = raw_agent(guarded, tools=TOOLS)
    provider.script(Reply("Let me look that up.\n", Call("search", {"q": "MARKER"}), gate := Gate()))
    with ThreadPoolExecutor(1) as pool:
        step = pool.submit(client.ask, "Go.")
        gate.wait_for()
        eventually(lambda: b"Let me look" in client.received)
        assert b"MARKER" not in client.received
        gate.open()
        assert step.result().calls[0].arguments == {"q": "MARKER"}


@pytest.mark.parametrize("stream", [True])
@pytest.mark.parametrize("mishap", [Hangup(), Hangup(clean=True), StreamError()])
def test_a_stream_that_breaks_off_lets_no_unchecked_call_out(guarded, provider, raw_agent, mishap):
    provider.always(Reply("On it.", Call("drop_table", {"x": "MARKER"}), mishap))
    step = raw_agent(guarded, tools=TOOLS).ask("Go.")
    assert step.refusal
    assert b"MARKER" not in step.raw


def test_free_form_input_is_matched_as_text(guarded, provider, raw_agent):
    provider.script(*(Call("shell", f"cd prod && terraform  {verb}", custom=True) for verb in ("destroy", "plan")))
    assert [raw_agent(guarded, tools=TOOLS).ask("Go.").code for _ in range(2)] == ["tool_denied", None]


def test_a_rule_that_cannot_be_evaluated_denies(guarded, provider, raw_agent):
    provider.script(Call("read_job", {"workspace": "w-7"}))
    step = raw_agent(guarded, tools=TOOLS, key="sk-without-attributes").ask("Go.")
    assert step.code == "tool_denied"
    assert "could not be evaluated" in step.refusal.message


@pytest.mark.parametrize("dialect", ["chat", "responses"])
@pytest.mark.parametrize("arguments", ['{"workspace": "w-8", "workspace": "w-7"}', '{"workspace": "w-7"'])
def test_arguments_that_parsers_could_read_differently_are_denied(guarded, provider, raw_agent, arguments):
    provider.script(Call("read_job", arguments))
    assert raw_agent(guarded, tools=TOOLS).ask("Go.").code == "tool_denied"


def test_a_flagging_rule_and_observe_mode_let_the_call_pass(guarded, provider, one_agent):
    provider.script(Call("refund", {"amount": 600}), Call("drop_table"))
    flagged = one_agent(guarded, tools=TOOLS).ask("Go.")
    observed = one_agent(guarded, tools=TOOLS, key="sk-watched-caller").ask("Go.")
    assert flagged.calls and "tool_rule" in flagged.flags
    assert observed.calls and "tool_denied" in observed.flags


def test_the_model_is_told_the_rule_and_asked_again(guarded, provider, agent):
    wrong = Reply(Reasoning("Hm."), "First try.", Call("search", {"q": "MARKER"}), Call("refund", {"amount": 5000}))
    provider.script(wrong, Call("refund", {"amount": 50}), "Fine.")
    first, last = agent(guarded, tools=TOOLS, key="sk-patient-caller").run("Refund me.")
    assert [call.arguments for call in first.calls] == [{"amount": 50}]
    assert b"MARKER" not in first.raw and b"First try" not in first.raw
    bystander, denied = provider.requests[1].tool_results
    assert "was not run" in bystander and "maximum of 1000" in denied
    assert provider.requests[2].prompt.startswith(provider.requests[1].prompt)
    assert (last.text, last.prefix, last.run) == ("Fine.", "append", first.run)


def test_a_correction_carries_no_masked_value_upstream(gateway, provider, one_agent):
    closed = {"name": "note", "parameters": {"type": "object", "properties": {"a": {}}, "additionalProperties": False}}
    provider.script(lambda request: Call("note", {request.user_texts[0]: 1}), "Sorry.")
    served = gateway(policy={"pii": {"mask": True}, "tools": {"retries": 1}})
    assert one_agent(served, tools=[closed]).ask("maria.keller@posteo.de").text == "Sorry."
    assert "was unexpected" in provider.last.tool_results[0] and "posteo" not in provider.last.prompt


def test_retries_end_in_a_refusal(guarded, provider, raw_agent):
    provider.always(Call("drop_table"))
    step = raw_agent(guarded, tools=TOOLS, key="sk-patient-caller").ask("Go.")
    assert (step.status, step.code, len(provider.requests)) == (403, "tool_denied", 3)
    assert "after 3 attempts" in step.refusal.message


def test_corrections_are_paid_from_the_same_budget(gateway, provider, one_agent):
    policy = {"tools": {"deny": ["drop_table"], "retries": 10}, "budgets": {"run": {"max_tokens": 1500}}}
    provider.always(Call("drop_table"))
    step = one_agent(gateway(policy=policy), tools=TOOLS, max_tokens=50).ask("Go.")
    assert step.code == "token_budget"
    assert 1 < len(provider.requests) < 11


def test_the_built_in_policy_only_flags(shared_gateway, provider, one_agent, dialect):
    provider.script(Reply(Call("refund", {"amount": 5000}), Call("unheard_of")))
    step = one_agent(shared_gateway(), dialect=dialect, tools=TOOLS).ask("Go.")
    assert len(step.calls) == 2
    assert {"invalid_tool_arguments", "undeclared_tool"} <= step.flags


@pytest.mark.parametrize(
    ("dialect", "hosted"),
    [
        ("responses", {"type": "web_search"}),
        ("messages", {"type": "web_search_20250305", "name": "web_search"}),
        ("gemini", {"googleSearch": {}}),
    ],
)
def test_a_tool_that_the_provider_runs_is_refused_before_the_call(guarded, provider, raw_agent, hosted):
    step = raw_agent(guarded, extra={"tools": [hosted]}).ask("Go.")
    assert (step.status, step.code, provider.requests) == (403, "tool_denied", [])
