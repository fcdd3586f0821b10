"""Reasoning in the shapes that Mistral, Databricks, OpenRouter, MiniMax and LiteLLM give it on Chat."""

import json
from itertools import takewhile

import pytest

from gateway.demo.provider import Gate, Pause, Raw
from tests.support.dialects import parse_sse
from tests.support.raw_replies import raw, stream_of
from tests.support.routing import deployment

PIECES = ["Ask maria.", "keller@", "posteo.de", " first."]
REDACTED = "Ask [REDACTED_EMAIL] first."
GO = {"role": "user", "content": "Go"}


def in_blocks(text):
    return {"content": [{"type": "thinking", "thinking": [{"type": "text", "text": text}]}]}


def in_summaries(text, **more):
    return {"content": [{"type": "reasoning", "summary": [{"type": "summary_text", "text": text, **more}]}]}


def in_details(text, field="text", **more):
    return {"reasoning_details": [{"type": f"reasoning.{field}", field: text, "format": "unknown", **more}]}


SHAPES = {
    "blocks": in_blocks,
    "summary-blocks": in_summaries,
    "details": in_details,
    "details-beside-reasoning": lambda text: {"reasoning": text, **in_details(text)},
    "details-beside-reasoning-content": lambda text: {"reasoning_content": text, **in_details(text)},
    "litellms-copy": lambda text: {"reasoning_content": text, "provider_specific_fields": {"reasoning": text}},
    "text-and-summary": lambda text: {
        "reasoning_details": [*in_details(text)["reasoning_details"], *in_details(text, "summary")["reasoning_details"]]
    },
    "summary-beside-reasoning": lambda text: {"reasoning": text, **in_details(text, "summary")},
}


def reply_of(shape, stream):
    if stream:
        choices = [
            *({"delta": shape(piece)} for piece in PIECES),
            {"delta": {"content": "Yes."}, "finish_reason": "stop"},
        ]
        return [{"id": "c", "choices": [choice]} for choice in choices]
    message = shape("".join(PIECES))
    content = [*message["content"], {"type": "text", "text": "Yes."}] if "content" in message else "Yes."
    return {
        "id": "c",
        "choices": [{"message": {"role": "assistant", **message, "content": content}, "finish_reason": "stop"}],
    }


def send(served, stream, *messages):
    body = {"model": "m", "messages": messages or [GO], "stream": stream}
    return served.post("/v1/chat/completions", json=body, headers={"authorization": "Bearer sk-caller"})


def texts_by_place(value, place=()):
    if isinstance(value, str):
        return {place: value}
    items = value.items() if isinstance(value, dict) else enumerate(value)
    return {at: text for key, item in items for at, text in texts_by_place(item, (*place, key)).items()}


@pytest.mark.parametrize("shape", SHAPES.values(), ids=SHAPES)
def test_every_copy_of_it_is_redacted(provider, shared_gateway, stream, shape):
    provider.script(raw(reply_of(shape, stream), stream))
    response = send(shared_gateway(), stream)
    choices = [event["choices"][0] for event in (parse_sse(response.content) if stream else [response.json()])]
    texts = [texts_by_place(choice["delta" if stream else "message"]) for choice in choices]
    places = [place for place, text in texts_by_place(shape("?")).items() if text == "?"]
    assert ["".join(each.get(place, "") for each in texts) for place in places] == [REDACTED] * len(places)


@pytest.mark.parametrize("signed", [{"format": "anthropic-claude-v1"}, {"signature": "sig"}])
def test_a_signed_copy_stays_as_it_is(provider, shared_gateway, signed):
    provider.script(raw(reply_of(lambda text: {"reasoning": text, **in_details(text, **signed)}, False), False))
    message = send(shared_gateway(), False).json()["choices"][0]["message"]
    assert (message["reasoning"], message["reasoning_details"][0]["text"]) == (REDACTED, "".join(PIECES))


def test_so_does_a_signed_block(provider, shared_gateway, stream):
    provider.script(raw(reply_of(lambda text: in_summaries(text, signature=""), stream), stream))
    assert send(shared_gateway(), stream).content == provider.last.sent


def test_a_signed_detail_can_be_blocked(provider, shared_gateway, stream):
    provider.script(raw(reply_of(lambda text: in_details(text, format="anthropic-claude-v1"), stream), stream))
    received = send(shared_gateway(policy={"pii": {"action": "block"}}), stream).text
    assert "pii_blocked" in received and "maria" not in received


def test_two_summaries_are_read_apart(provider, shared_gateway):
    details = [{"summary": text, "index": 0} for text in ("Ask maria.keller@posteo.de.", "Next I check.")]
    provider.script(raw(reply_of(lambda _: {"reasoning_details": details}, False), False))
    shown = send(shared_gateway(), False).json()["choices"][0]["message"]["reasoning_details"]
    assert [each["summary"] for each in shown] == ["Ask [REDACTED_EMAIL].", "Next I check."]


def test_an_estimate_counts_a_copy_once(provider, shared_gateway):
    costs = []
    for shape in (in_details, SHAPES["details-beside-reasoning-content"]):
        provider.script(raw(reply_of(shape, False), False))
        costs.append(send(shared_gateway(), False).headers["x-tidegate-cost-usd"])
    assert costs[0] == costs[1]


@pytest.mark.parametrize("shape", [in_blocks, in_details])
def test_it_counts_as_the_first_content(provider, gateway, shape):
    *thoughts, answer = (f"data: {json.dumps(event)}\n\n".encode() for event in reply_of(shape, True))
    provider.script(Raw([*thoughts, Pause(1.5), answer]))
    served = gateway({"providers": {"a": deployment(provider, retries=0, timeouts={"first_content_seconds": 1})}})
    assert b"Yes." in send(served, True).content


def test_an_answer_that_comes_back_in_blocks_continues_its_conversation(provider, shared_gateway):
    provider.script(raw(reply_of(in_blocks, False), False), "Fine.")
    said = send(shared_gateway(), False).json()["choices"][0]["message"]
    assert send(shared_gateway(), False, GO, said, GO).headers["x-tidegate-prefix"] == "append"


@pytest.mark.parametrize("dialect", ["messages", "responses"])
def test_thinking_in_blocks_is_translated(provider, gateway, one_agent, dialect, stream):
    provider.script(raw(reply_of(in_blocks, stream), stream))
    served = gateway(
        {"providers": {"a": deployment(provider, dialects=["chat"])}}, policy={"routes": [{"to": ["a/m"]}]}
    )
    step = one_agent(served, dialect=dialect, stream=stream).ask("Go")
    assert (step.text, b"[REDACTED_EMAIL]" in step.raw, b"keller" in step.raw) == ("Yes.", True, False)


def stream_of_deltas(*deltas):
    return stream_of(*({"delta": each} for each in deltas), {"delta": {}, "finish_reason": "stop"})


@pytest.mark.parametrize("shape", [in_details, lambda text: {"reasoning_content": text}], ids=["details", "field"])
def test_reasoning_in_mid_answer_does_not_hold_up_the_rest(provider, shared_gateway, one_agent, shape):
    texts = ({"content": each} for each in ("\n\n", "Found it. ", "That is all. " * 20))
    *events, finish, done = stream_of_deltas({"content": "Looking. "}, shape("Try again"), *texts).body
    provider.script(Raw([*events, gate := Gate(), finish, done]))
    agent = one_agent(shared_gateway(), stream=True)
    with agent.open(agent.body("Go")) as response:
        assert any(
            "Found it." in line for line in takewhile(lambda line: "keep-alive" not in line, response.iter_lines())
        )
        gate.open()


@pytest.mark.parametrize("shape", [in_details, lambda text: {"reasoning_content": text}], ids=["details", "field"])
def test_a_value_in_such_reasoning_is_still_found_whole(provider, shared_gateway, shape):
    deltas = [each for piece in PIECES for each in (shape(piece), {"content": "So. "})]
    provider.script(stream_of_deltas({"content": "Looking. "}, *deltas))
    received = send(shared_gateway(), True).text
    assert "[REDACTED_EMAIL]" in received and "maria" not in received
