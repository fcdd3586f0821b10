"""Messages as Ollama, llama.cpp and OpenRouter write it."""

import pytest

from gateway.demo.provider import Raw
from tests.support.raw_replies import raw
from tests.support.routing import deployment

THOUGHT, REDACTED = "Ask maria.keller@posteo.de", "Ask [REDACTED_EMAIL]"
START = {"type": "message_start", "message": {"id": "m", "content": []}}
END = [{"type": "message_delta", "delta": {"stop_reason": "end_turn"}}, {"type": "message_stop"}]


def block(index, kind, text):
    return [
        {"type": "content_block_start", "index": index, "content_block": {"type": kind, kind: ""}},
        {"type": "content_block_delta", "index": index, "delta": {"type": f"{kind}_delta", kind: text}},
        {"type": "content_block_stop", "index": index},
    ]


@pytest.fixture
def served(provider, shared_gateway):
    return shared_gateway(
        {"providers": {"a": deployment(provider, "anthropic")}},
        policy={"routes": [{"to": ["a/m"]}], "tools": {"deny": "wipe"}},
    )


def send(served, path, stream, *history):
    body = {"model": "m", "max_tokens": 99, "messages": [{"role": "user", "content": "Go"}, *history], "stream": stream}
    return served.post(path, json=body)


def test_a_done_line_after_the_last_event_is_no_fault_in_a_translation(provider, served, one_agent):
    provider.script(Raw([raw([START, *block(0, "text", "Yes."), *END], True).body, b"event: data\ndata: [DONE]\n\n"]))
    step = one_agent(served, stream=True).ask("Go")
    assert (step.text, step.refusal) == ("Yes.", None)


def test_unsigned_thinking_is_redacted_for_a_chat_client(provider, served):
    provider.script(raw([START, *block(0, "thinking", THOUGHT), *block(1, "text", "Yes."), *END], True))
    assert send(served, "/v1/chat/completions", True).text.count(REDACTED) == 2


def test_and_the_model_gets_it_back(provider, served):
    blocks = [{"type": "thinking", "thinking": THOUGHT}, {"type": "text", "text": "Yes."}]
    provider.script(raw({"id": "m", "content": blocks, "stop_reason": "end_turn"}, False), "Fine.")
    said = send(served, "/v1/chat/completions", False).json()["choices"][0]["message"]
    send(served, "/v1/chat/completions", False, said, {"role": "user", "content": "More"})
    assert said["reasoning_details"][0]["text"] == REDACTED
    assert provider.last.json["messages"][1]["content"][0]["thinking"] == REDACTED


def test_text_is_redacted_though_thinking_takes_its_index(provider, served):
    provider.script(raw([START, *block(0, "text", THOUGHT)[:2], *block(0, "thinking", " Hm."), *END], True))
    assert REDACTED in send(served, "/v1/messages", True).text


def test_a_call_that_takes_an_open_blocks_index_is_judged(provider, served):
    call = {"type": "tool_use", "id": "a", "name": "wipe", "input": {}}
    start = {"type": "content_block_start", "index": 0, "content_block": call}
    provider.script(raw([START, *block(0, "text", "On it.")[:2], start, *END], True))
    received = send(served, "/v1/messages", True).text
    assert "tool_denied" in received and "tool_use" not in received
