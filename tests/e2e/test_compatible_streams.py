"""Chat streams as servers other than OpenAI's write them."""

import pytest

from gateway.demo.provider import Raw
from tests.support.raw_replies import stream_of
from tests.support.routing import deployment


def test_a_message_beside_the_deltas_is_scrubbed_too(provider, shared_gateway, one_agent):
    pieces = ["Write to maria.", "keller@posteo.de", " today."]
    choices = [
        {"delta": {"content": each}, "message": {"content": "".join(pieces[:n])}} for n, each in enumerate(pieces, 1)
    ]
    provider.script(stream_of(*choices, {"delta": {}, "message": choices[-1]["message"], "finish_reason": "stop"}))
    step = one_agent(shared_gateway(), stream=True).ask("Whom do I ask?")
    assert step.text == step.events[-1]["choices"][0]["message"]["content"] == "Write to [REDACTED_EMAIL] today."
    assert b"maria" not in step.raw and b"keller" not in step.raw


def test_a_call_in_such_a_message_is_judged_and_counts_once(provider, shared_gateway, one_agent):
    served = shared_gateway(policy={"tools": {"deny": "wipe"}})
    for hidden, code in (("look", None), ("wipe", "tool_denied")):
        calls = [
            [{"index": 0, "id": "call_1", "function": {"name": name, "arguments": "{}"}}] for name in ("look", hidden)
        ]
        last = {"delta": {}, "message": {"tool_calls": calls[1]}, "finish_reason": "tool_calls"}
        provider.script(stream_of({"delta": {"tool_calls": calls[0]}}, last))
        assert one_agent(served, stream=True, tools=["look", "wipe"]).ask("Go").code == code


def test_so_is_a_custom_call_in_such_a_message(provider, shared_gateway, one_agent):
    call = {"index": 0, "id": "call_1", "type": "custom", "custom": {"name": "wipe", "input": "everything"}}
    last = {"delta": {}, "message": {"tool_calls": [call]}, "finish_reason": "tool_calls"}
    provider.script(stream_of({"delta": {"content": "On it."}}, last))
    step = one_agent(shared_gateway(policy={"tools": {"deny": "wipe"}}), stream=True, tools=["wipe"]).ask("Go")
    assert step.code == "tool_denied"


@pytest.mark.parametrize("index", [None, "0"])
def test_a_choice_whose_index_is_no_number_is_known_by_its_place(provider, shared_gateway, one_agent, index):
    provider.script(stream_of({"index": index, "delta": {"content": "Hello."}, "finish_reason": "stop"}))
    step = one_agent(shared_gateway(), stream=True).ask("Hi")
    assert (step.refusal, b"Hello." in step.raw) == (None, True)


def test_a_choice_that_finishes_twice_does_not_end_the_other(provider, shared_gateway, one_agent):
    finish = {"delta": {}, "finish_reason": "stop"}
    frames = stream_of({"delta": {"content": "One."}}, finish, finish, {"index": 1, "delta": {"content": "Tw"}}).body
    provider.script(Raw(frames[:-1]))
    assert one_agent(shared_gateway(), stream=True, extra={"n": 2}).ask("Hi").code == "upstream_error"


@pytest.mark.parametrize("field", ["content", "reasoning_content"])
def test_a_message_that_repeats_each_delta_is_edited_like_it(provider, shared_gateway, one_agent, field):
    pieces = [{field: each} for each in ("Write ", "to maria.", "keller@posteo.de", " today.")]
    end = {"delta": {}, "finish_reason": "stop"}
    provider.script(stream_of(*({"delta": each, "message": each} for each in pieces), end))
    step = one_agent(shared_gateway(), stream=True).ask("Whom do I ask?")
    choices = [event["choices"][0] for event in step.events[:-1]]
    for holder in ("delta", "message"):
        assert "".join(choice[holder][field] for choice in choices) == "Write to [REDACTED_EMAIL] today."


@pytest.mark.parametrize("numbering", [{}, {"index": 0}])
def test_calls_that_are_not_numbered_apart_are_judged_one_by_one(provider, shared_gateway, one_agent, numbering):
    served = shared_gateway(policy={"tools": {"deny": "wipe"}})
    for second, is_denied in (("look", False), ("wipe", True)):
        calls = [
            {"id": "a", "function": {"name": "look", "arguments": "{"}},
            {"function": {"arguments": "}"}},
            {"id": "b", "function": {"name": second, "arguments": "{}"}},
        ]
        deltas = ({"delta": {"tool_calls": [call | numbering]}} for call in calls)
        provider.script(stream_of(*deltas, {"delta": {}, "finish_reason": "tool_calls"}))
        agent = one_agent(served, stream=True, tools=["look", "wipe"])
        with agent.open(agent.body("Go")) as response:
            assert (response.status_code, b"`wipe`" in response.read()) == (403 if is_denied else 200, is_denied)


def test_a_last_event_with_no_blank_line_after_it_is_read(provider, shared_gateway, one_agent):
    first, last, _ = stream_of(
        {"delta": {"content": "Hello"}}, {"delta": {"content": "."}, "finish_reason": "stop"}
    ).body
    provider.script(Raw([first, last.rstrip()]))
    step = one_agent(shared_gateway(), stream=True).ask("Hi")
    assert (step.refusal, b'"."' in step.raw) == (None, True)


@pytest.mark.parametrize("field", ["content", "reasoning"])
def test_a_text_that_repeats_each_delta_is_edited_like_it(provider, shared_gateway, one_agent, field):
    choices = [
        {"text": each, "delta": {field: each}} for each in ("Write ", "to maria.", "keller@posteo.de", " today.")
    ]
    provider.script(stream_of(*choices, {"text": "", "delta": {}, "finish_reason": "stop"}))
    step = one_agent(shared_gateway(), stream=True).ask("Whom do I ask?")
    assert "".join(event["choices"][0]["text"] for event in step.events) == "Write to [REDACTED_EMAIL] today."


def without_ids(numbering, *calls):
    made = ({"id": "", "function": {"name": name, "arguments": arguments}, **numbering} for name, arguments in calls)
    return stream_of(*({"delta": {"tool_calls": [each]}} for each in made), {"delta": {}, "finish_reason": "stop"})


@pytest.mark.parametrize("numbering", [{}, {"index": 0}])
@pytest.mark.parametrize(
    ("calls", "denial"),
    [
        ([("look", "{}"), ("look", "{}")], None),
        ([("look", "{}"), ("wipe", "{}")], "`wipe`"),
        ([("look", '{"q": "\\\\frac{a}'), ("look", "{}"), ("look", '"}'), ("look", "")], None),
    ],
    ids=["twice", "another-tool", "one-call-named-in-each-piece"],
)
def test_so_are_calls_that_have_no_ids_either(provider, shared_gateway, one_agent, numbering, calls, denial):
    provider.script(without_ids(numbering, *calls))
    agent = one_agent(shared_gateway(policy={"tools": {"deny": "wipe"}}), stream=True, tools=["look", "wipe"])
    with agent.open(agent.body("Go")) as response:
        received = response.read().decode()
    assert denial in received if denial else received.encode() == provider.last.sent


@pytest.mark.parametrize("dialect", ["messages", "responses"])
@pytest.mark.parametrize("numbering", [{}, {"index": 0}])
def test_and_they_are_translated_apart(provider, gateway, one_agent, dialect, numbering):
    provider.script(without_ids(numbering, ("look", '{"q": 1}'), ("look", '{"q": 2}'), ("wipe", "{}")))
    providers = {"a": deployment(provider, dialects=["chat"])}
    served = gateway({"providers": providers}, policy={"routes": [{"to": ["a/m"]}]})
    calls = one_agent(served, dialect=dialect, stream=True, tools=["look", "wipe"]).ask("Go").calls
    assert [(call.name, call.arguments) for call in calls] == [("look", {"q": 1}), ("look", {"q": 2}), ("wipe", {})]
