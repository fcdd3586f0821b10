"""With no finding and no edit, each side gets the other's bytes; credentials go only where they belong."""

import json

import pytest

from gateway.demo.provider import Call, Failure, Reasoning, Reply, Rubbish
from tests.support.agent import tool
from tests.support.gateways import providers_at

streamed = pytest.mark.parametrize("stream", [True], ids=["streamed"])
KEY = "tg-support-0123456789abcdef0123"
KEYED = {"providers": providers_at("${PROVIDER_URL}", api_key="sk-held-by-gateway"), "keys": {"bot": {"secret": KEY}}}


def needs_no_edit(agents):
    """A Chat stream that does not ask for usage is edited to ask."""
    return {"stream_options": {"include_usage": True}} if (agents.dialect, agents.stream) == ("chat", True) else {}


def test_an_sdks_bytes_pass_both_ways(provider, shared_gateway, agent):
    call = Call("search", ['{"q":"żółw', '","weight":1.10}'])
    provider.script(Reply(Reasoning("Let me see."), "Looking ", "it up.", call, extra={"novel": [1]}), "It is noon.")
    client = agent(shared_gateway(), system="Be brief.", tools=[tool("search", q="string")], extra=needs_no_edit(agent))

    steps = client.run("Когда прилив?", "At noon.")

    assert len(steps) == 2
    assert [(seen.body, seen.wait().sent) for seen in provider.requests] == [(step.sent, step.raw) for step in steps]


def test_spacing_escapes_and_number_text_pass(provider, shared_gateway, raw_agent):
    client = raw_agent(shared_gateway(), extra=needs_no_edit(raw_agent))
    text = json.dumps(client.body("Grüße \ud83d"), indent=3).replace("\n", "\r\n")
    body = (text[:-1] + ', "novel": [1.10, 1e2, -0, 1e400, "\\/"]}\n').encode()

    step = client.post(body)

    assert (step.refusal, provider.last.body) == (None, body)


@streamed
def test_unknown_events_and_comments_pass(provider, shared_gateway, raw_agent):
    unknown = Rubbish(b': note\n\nevent: novel\ndata: {"type": "novel", "x": 1.10}\n\n')
    provider.script(Reply("One ", unknown, "two."))

    step = raw_agent(shared_gateway(), extra=needs_no_edit(raw_agent)).ask("Hi")

    assert (step.text, step.raw) == ("One two.", provider.last.wait().sent)


def test_what_a_proxy_says_of_the_caller_does_not_reach_the_provider(provider, shared_gateway, one_agent):
    added = dict.fromkeys(("Forwarded", "X-Forwarded-For", "X-Forwarded-Host", "X-Real-IP"), "10.1.2.3")
    assert one_agent(shared_gateway(), headers=added).ask("Hi").status == 200
    assert "10.1.2.3" not in provider.last.headers.values()


def test_unknown_headers_pass_both_ways(provider, shared_gateway, raw_agent):
    provider.script(Reply("Hi", headers={"x-ratelimit-remaining-tokens": "77", "x-novel": "back"}))

    step = raw_agent(shared_gateway(), headers={"x-novel": "forth", "x-tidegate-user": "u-1"}).ask("Hi")

    assert provider.last.headers["x-novel"] == "forth"
    assert not [name for name in provider.last.headers if name.lower().startswith("x-tidegate")]
    assert (step.headers["x-novel"], step.headers["x-ratelimit-remaining-tokens"]) == ("back", "77")


def test_the_query_string_passes(provider, shared_gateway, one_agent):
    client = one_agent(gateway := shared_gateway(), dialect="messages")
    gateway.post("/v1/messages?beta=true&odd=a%2Fb+c", json=client.body("Hi"), headers=client.wire.auth("sk-caller"))
    assert provider.last.query == "beta=true&odd=a%2Fb+c"


@pytest.mark.parametrize(("dialect", "stream"), [("chat", True)])
def test_usage_is_asked_for_and_hidden_from_a_client_that_did_not_ask(provider, shared_gateway, agent):
    step = agent(shared_gateway()).ask("Hi")

    assert provider.last.wait().usage_reported
    assert all(event["choices"] and not event.get("usage") for event in step.events)
    assert step.raw.endswith(b"data: [DONE]\n\n")


def test_a_providers_error_passes_unchanged(provider, shared_gateway, raw_agent):
    provider.script(Failure(400, "prompt is too long: 210000 tokens > 200000 maximum"))

    step = raw_agent(shared_gateway()).ask("Hi")

    assert (step.status, step.raw) == (400, provider.last.wait().sent)
    assert "x-tidegate-error" not in step.headers


def credentials(request):
    names = ("authorization", "x-api-key", "x-goog-api-key")
    return {request.headers[name].removeprefix("Bearer ") for name in names if name in request.headers}


def test_the_callers_own_key_is_forwarded(provider, shared_gateway, agent):
    agent(shared_gateway(), key="sk-callers-own").ask("Hi")
    assert credentials(provider.last) == {"sk-callers-own"}


def test_a_tidegate_key_is_exchanged_for_the_providers(provider, shared_gateway, agent):
    step = agent(shared_gateway(KEYED), key=KEY).ask("Hi")

    assert credentials(provider.last) == {"sk-held-by-gateway"}
    assert KEY not in repr([dict(provider.last.headers), provider.last.query, provider.last.body])
    assert "sk-held" not in repr([dict(step.headers), step.raw])


def test_an_unknown_key_is_refused(provider, shared_gateway, agent):
    step = agent(shared_gateway(KEYED), key="tg-somebody-else").ask("Hi")

    assert (step.status, step.code, provider.requests) == (401, "invalid_key", [])
    assert "tg-somebody-else" not in step.refusal.message
