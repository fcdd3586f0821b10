"""A value is scrubbed in the texts that a provider puts beside its answer, too."""

import pytest

from tests.support.raw_replies import raw

SAID = "Ask maria.keller@posteo.de today."
CITATION = {"type": "char_location", "cited_text": SAID, "document_index": 0}
SUMMARY = {"reasoning_details": [{"type": "reasoning.summary", "summary": SAID}], "content": "Yes."}
GROUNDED = {
    "content": {"parts": [{"text": "Yes."}]},
    "finishReason": "STOP",
    "groundingMetadata": {"groundingSupports": [{"segment": {"text": SAID}}]},
}
CITING_BLOCK = {"type": "text", "text": "Yes.", "citations": [CITATION]}
CITING_EVENTS = [
    {"type": "message_start", "message": {"id": "m", "content": []}},
    {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}},
    {"type": "content_block_delta", "index": 0, "delta": {"type": "citations_delta", "citation": CITATION}},
    {"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": "Yes."}},
    {"type": "content_block_stop", "index": 0},
    {"type": "message_delta", "delta": {"stop_reason": "end_turn"}},
    {"type": "message_stop"},
]


def repeated(**message):
    return [{"choices": [{"index": 0, "delta": {"content": "Yes."}, "message": message, "finish_reason": "stop"}]}]


def gemini_saying(part):
    return {"candidates": [{"content": {"parts": [part, {"text": "Yes."}]}, "finishReason": "STOP"}]}


CALL = {"name": "send", "arguments": f'{{"note": "{SAID}"}}'}
REPLIES = {
    "reasoning-summary": ("chat", {"choices": [{"index": 0, "message": SUMMARY, "finish_reason": "stop"}]}),
    "call-beside-a-delta": ("chat", repeated(tool_calls=[{"id": "a", "function": CALL}])),
    "old-style-call-beside-a-delta": ("chat", repeated(function_call=CALL)),
    "details-beside-a-delta": ("chat", repeated(**SUMMARY)),
    "other-text-beside-a-delta": ("chat", repeated(content=SAID)),
    "citation": ("messages", {"id": "m", "content": [CITING_BLOCK], "stop_reason": "end_turn"}),
    "executed-code": ("gemini", gemini_saying({"executableCode": {"code": f"print('{SAID}')"}})),
    "output-of-code": ("gemini", gemini_saying({"codeExecutionResult": {"output": SAID}})),
    "streamed-citation": ("messages", CITING_EVENTS),
    "grounded-segment": ("gemini", {"candidates": [GROUNDED]}),
}


@pytest.mark.parametrize(("dialect", "reply"), REPLIES.values(), ids=REPLIES)
def test_a_value_beside_the_answer_is_redacted(shared_gateway, provider, one_agent, dialect, reply):
    stream = isinstance(reply, list)
    provider.script(raw(reply, stream))
    served = shared_gateway(policy={"pii": {"tool_arguments": "redact"}})
    step = one_agent(served, dialect=dialect, stream=stream, tools=["send"]).ask("Whom?")
    assert b"Ask [REDACTED_EMAIL] today." in step.raw and b"keller" not in step.raw
