"""Errors that compatible servers send with the status 200."""

import json

import pytest

from gateway.demo.provider import Raw
from tests.support.money import Meter, cost_header
from tests.support.raw_replies import raw
from tests.support.routing import deployment

TOO_LONG = {
    "sglang": {"message": "Longer than the model's context length.", "type": "BadRequestError", "code": 400},
    "openai": {"message": "Shorten it.", "type": "invalid_request_error", "code": "context_length_exceeded"},
}
PASSING = {
    "server": {"message": "Oops.", "type": "InternalServerError", "code": 500},
    "groq": {"message": "Failed to call a function.", "type": "invalid_request_error", "code": "tool_use_failed"},
    "vllm": {"message": "The engine is dead.", "type": "BadRequestError", "code": 400},
    "llama.cpp": {"message": "Context size has been exceeded.", "type": "server_error", "code": 500},
}
UNTYPED = {
    "z.ai": {"error": {"code": "1302", "message": "Too busy."}},
    "llama.cpp": {"code": 500, "message": "Too busy."},
}


@pytest.mark.parametrize("dialect", ["chat", "messages", "responses"])
@pytest.mark.parametrize("name", TOO_LONG | PASSING)
def test_one_callers_oversized_prompt_is_not_retried_and_sends_nobody_else_away(
    provider, new_provider, gateway, one_agent, dialect, name
):
    failure, spare = raw([{"error": (TOO_LONG | PASSING)[name]}], True), new_provider()
    provider.always(lambda request: failure if b"Long" in request.body else "First.")
    spare.always("Spare.")
    first = deployment(provider, dialects=["chat"], retries=1, breaker={"failures": 2})
    served = gateway({"providers": {"a": first, "b": deployment(spare)}}, policy={"routes": [{"to": ["a/m", "b/m"]}]})
    texts = [one_agent(served, dialect=dialect, stream=True).ask(text).text for text in ("Long", "Longer", "Hi")]
    expected = ("First.", 3) if name in TOO_LONG else ("Spare.", 2)
    assert (*texts, len(provider.requests)) == ("Spare.", "Spare.", *expected)


@pytest.mark.parametrize("dialect", ["chat", "messages"])
@pytest.mark.parametrize("error", UNTYPED.values(), ids=UNTYPED)
def test_an_error_event_with_no_type_keeps_its_words_and_is_free(provider, gateway, one_agent, dialect, error):
    provider.script(Raw([f"event: error\ndata: {json.dumps(error)}\n\n".encode(), b"data: [DONE]\n\n"]), "Yes.")
    served = gateway({"providers": {"a": deployment(provider, "anthropic")}}, policy={"routes": [{"to": ["a/m"]}]})
    meter = Meter(served)
    agent = one_agent(served, dialect=dialect, stream=True)
    with agent.open(agent.body("Go")) as response:
        assert b"Too busy." in response.read()
    assert meter.reaches(cost_header(one_agent(served, dialect=dialect).ask("Again")))


def test_a_body_with_no_place_for_an_answer_is_free(provider, gateway, one_agent, dialect):
    provider.script(raw({"code": 500, "msg": "404 NOT_FOUND", "success": False}, False), "Yes.")
    meter = Meter(served := gateway())
    assert one_agent(served, dialect=dialect).ask("Go").code == "upstream_error"
    assert meter.reaches(cost_header(one_agent(served, dialect=dialect).ask("Again")))
