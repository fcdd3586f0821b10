"""A Chat request that a route takes to another server than its client wrote it for."""

import pytest

from gateway.demo.provider import Failure
from tests.support.routing import deployment

EVERYTHING = ["late_system", "prompt_cache_key", "reasoning_content", "stream_options", "unsigned_calls", "user"]
STAND_IN = {"extra_content": {"google": {"thought_signature": "skip_thought_signature_validator"}}}
SIGNED = {"extra_content": {"google": {"thought_signature": "CiQB"}}}


def step(name, reasoning, signature=None, added=""):
    call = {"id": name, "type": "function", "function": {"name": "look", "arguments": f'{{"q":"{name}"}}'}}
    return [
        {"role": "assistant", "content": None, "tool_calls": [call | (signature or {})], **reasoning},
        {"role": "tool", "tool_call_id": name, "content": f"Seen {name}.{added}"},
    ]


OPENING = [
    {"role": "system", "content": "Be brief."},
    {"role": "system", "content": "Use metres."},
    {"role": "user", "content": "Go"},
]
LATE = {"role": "developer", "content": [{"type": "text", "text": "Hurry."}]}
HISTORY = [*OPENING, *step("a", {"reasoning_content": "Hm."}), *step("b", {}, SIGNED), LATE]
OPTIONS = {"user": "u-1", "prompt_cache_key": "s-1", "stream": True, "stream_options": {"include_usage": True}}
REQUEST = {"model": "m", "messages": HISTORY, **OPTIONS}


@pytest.fixture
def send(gateway, provider):
    def through(targets, **refuses):
        providers = {name: deployment(provider, refuses=names) for name, names in refuses.items()}
        served = gateway({"providers": providers}, policy={"routes": [{"to": targets}]})
        response = served.post("/v1/chat/completions", json=REQUEST)
        assert response.status_code == 200
        return response.headers.get("x-tidegate-dropped")

    return through


def test_a_fallback_gets_what_it_takes_and_the_next_one_the_whole_request(send, provider):
    provider.script(Failure(503), Failure(503), "Done.")
    assert send(["home/m", "picky/m", "lenient/m"], home=[], picky=EVERYTHING, lenient=[]) is None
    home, picky, lenient = (each.json for each in provider.requests)
    fitted = [*OPENING, *step("a", {}, STAND_IN), *step("b", {}, SIGNED, "\n\nHurry.")]
    assert picky == {"model": "m", "messages": fitted, "stream": True}
    assert home == lenient == REQUEST


def test_the_client_is_told_what_another_model_did_not_get(send):
    dropped = "messages.system_role,prompt_cache_key,reasoning_content,stream_options,user"
    assert send(["home/other"], home=EVERYTHING) == dropped


def test_a_request_that_goes_where_its_client_aimed_it_is_left_alone(send, provider):
    assert (send(["home/m"], home=EVERYTHING), provider.last.json) == (None, REQUEST)


def test_deepseek_gets_reasoning_on_another_models_turns(send, provider):
    assert send(["deepseek/m"], home=[], deepseek=["missing_reasoning"]) is None
    turns = [message for message in provider.last.json["messages"] if message["role"] == "assistant"]
    assert [turn["reasoning_content"] for turn in turns] == ["Hm.", " "]
