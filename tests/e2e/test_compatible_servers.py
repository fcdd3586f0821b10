"""How servers other than OpenAI's count tokens, and what they refuse in a request."""

import json

import pytest

from gateway.config.providers import Provider
from gateway.demo.provider import Reasoning, Reply
from tests.support.money import Meter
from tests.support.raw_replies import raw
from tests.support.routing import deployment

PRICES = {"prices": {"*": {"input": 1, "output": 4, "cache_read": 1}}}
COUNTED = {"prompt_tokens": 100, "completion_tokens": 10}
USAGES = {
    "openai": ({"total_tokens": 110, "completion_tokens_details": {"reasoning_tokens": 8}}, 10),
    "xai": ({"total_tokens": 610, "completion_tokens_details": {"reasoning_tokens": 500}}, 510),
    "gemini": ({"total_tokens": 610}, 510),
    "cache-only-in-the-total": ({"total_tokens": 610, "cache_read_input_tokens": 500}, 10),
    "no-total": ({}, 10),
}


@pytest.fixture
def behind(provider, shared_gateway):
    def start(model="m", policy=None, **options):
        providers = {"a": deployment(provider, dialects=["chat"], **options)}
        return shared_gateway(
            {"providers": providers, **PRICES}, policy={"routes": [{"to": [f"a/{model}"]}], **(policy or {})}
        )

    return start


def saying(message, stream, **fields):
    body = {
        "id": "c",
        "choices": [{"index": 0, "delta" if stream else "message": message, "finish_reason": "stop"}],
        **fields,
    }
    return raw([body] if stream else body, stream)


@pytest.mark.parametrize("dialect", ["chat", "messages", "responses"])
@pytest.mark.parametrize(("usage", "output"), USAGES.values(), ids=USAGES)
def test_reasoning_that_only_the_total_shows_is_billed(provider, behind, raw_agent, usage, output):
    provider.script(saying({"content": "Yes."}, raw_agent.stream, usage=COUNTED | usage))
    meter = Meter(behind())
    raw_agent(behind()).ask("Go")
    assert meter.reaches((100 + 4 * output) / 1e6)


def test_so_it_is_on_responses(provider, shared_gateway, one_agent):
    usage = {"input_tokens": 100, "output_tokens": 10, "total_tokens": 610}
    provider.script(raw({"id": "resp_1", "status": "completed", "output": [], "usage": usage}, False))
    step = one_agent(shared_gateway(PRICES), dialect="responses").ask("Go")
    assert float(step.headers["x-tidegate-cost-usd"]) == 0.00214


@pytest.mark.parametrize(
    ("model", "name"),
    [("mistral-large", "max_tokens"), ("gpt-5", "max_completion_tokens"), ("ft:o4-mini:acme", "max_completion_tokens")],
)
def test_a_limit_that_the_gateway_adds_has_the_name_that_the_model_knows(provider, behind, one_agent, model, name):
    one_agent(behind(model, {"budgets": {"request": {"max_output_tokens": 300}}})).ask("Go")
    assert {field: value for field, value in provider.last.json.items() if "max" in field} == {name: 300}


@pytest.mark.parametrize("dialect", ["messages", "responses"])
@pytest.mark.parametrize("refuses", [[], ["reasoning_content"], ["stream_options"]], ids=repr)
def test_a_field_that_a_server_refuses_is_not_added(provider, behind, one_agent, dialect, refuses):
    provider.always(Reply(Reasoning("Hm."), "Yes."))
    agent = one_agent(behind(refuses=refuses), dialect=dialect, stream=True)
    _, second = agent.ask("Go"), agent.ask("More")
    assert [
        each for each in ("reasoning_content", "stream_options") if each.encode() not in provider.last.body
    ] == refuses
    assert ("reasoning_content" in second.headers.get("x-tidegate-dropped", "")) == ("reasoning_content" in refuses)
    assert (second.text, second.prefix) == ("Yes.", "append")


def test_a_known_host_needs_no_such_setting():
    mistral = {"api": "openai", "base_url": "https://API.mistral.ai/v1"}
    assert Provider(**mistral).refused_fields == {"reasoning_content", "stream_options"}
    assert Provider(**mistral, refuses=[]).refused_fields == set()


def test_a_correction_keeps_geminis_signature_on_its_call(provider, behind, one_agent, stream):
    signed = {"extra_content": {"google": {"thought_signature": "c2ln"}}}
    call = {
        "id": "a",
        "type": "function",
        "function": {"name": "wipe", "arguments": json.dumps({"all": True})},
        **signed,
    }
    provider.script(saying({"tool_calls": [call]}, stream), "I cannot.")
    one_agent(behind(policy={"tools": {"deny": "wipe", "retries": 1}}), stream=stream, tools=["wipe"]).ask("Go")
    assert provider.last.json["messages"][1]["tool_calls"] == [call]
