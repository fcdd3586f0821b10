"""Faults that users have reported against other gateways: providers that fail, stall or change."""

import threading

import pytest

from gateway.demo.provider import Call, Failure, Gate, Hangup, Opening, Reply, StreamError
from tests.support.gateways import providers_at
from tests.support.waiting import eventually

streamed = pytest.mark.parametrize("stream", [True], ids=["streamed"])
APIS = ("openai", "anthropic", "gemini")
HELD_KEYS = providers_at("${PROVIDER_URL}", api_key="sk-held-by-gateway")
ENDINGS = [b"[DONE]", b"response.completed", b"message_stop", b"finishReason"]


@streamed
@pytest.mark.parametrize("clean", [True, False], ids=["closed", "dropped"])
def test_a_stream_that_stops_early_ends_in_an_error_that_the_sdk_raises(provider, gateway, agent, clean):
    provider.always(Reply("The answer is ", "forty ", Hangup(clean), "two."))

    step = agent(gateway()).ask("Hi")

    assert step.raised and (step.code, step.finish) == ("upstream_error", None)
    assert not [ending for ending in ENDINGS if ending in step.raw]
    assert step.text.startswith("The answer") and len(provider.requests) == 1


@streamed
@pytest.mark.parametrize("before", [[], [Opening()]], ids=["first", "after the opening"])
def test_an_overload_event_under_http_200_falls_back(provider, gateway, agent, before):
    provider.always(lambda request: Reply(*before, StreamError()) if request.model == "busy" else "From the spare.")
    routes = [{"model": agent.model, "to": [f"{agent.api}/busy", f"{agent.api}/spare"]}]

    step = agent(gateway({"providers": HELD_KEYS}, policy={"routes": routes})).ask("Hi")

    assert (step.text, step.refusal, step.headers["x-tidegate-model"]) == (
        "From the spare.",
        None,
        f"{agent.api}/spare",
    )
    assert provider.requests[0].model == "busy"
    assert step.raw == provider.last.wait().sent or agent.dialect == "chat"
    assert b"busy" not in step.raw


SILENCES = {
    "before the headers": lambda gate: Reply(gate, "Paying. ", Call("pay")),
    "while the model thinks": lambda gate: Reply("Paying. ", gate, Call("pay")),
    "while a guard holds a call": lambda gate: Reply("Paying. ", Call("pay", ['{"amount"', gate, ": 1}"])),
}
KEEP_ALIVES = {"messages": b"event: ping", "gemini": b"\n\n\n"}


@streamed
@pytest.mark.parametrize("silence", SILENCES.values(), ids=SILENCES)
def test_silence_is_filled_with_keep_alives_that_the_sdk_accepts(provider, shared_gateway, agent, silence):
    policy = {"tools": {"rules": [{"tool": "pay", "when": "has(args.forbidden)"}]}}
    client = agent(shared_gateway({"limits": {"keep_alive_seconds": 0.02}}, policy=policy), tools=["pay"])
    provider.script(silence(gate := Gate()))
    keep_alive = KEEP_ALIVES.get(agent.dialect, b": keep-alive")

    def open_after_keep_alives():
        try:
            eventually(lambda: client.received.count(keep_alive) >= 3, timeout=20)
        finally:
            gate.open()

    (opener := threading.Thread(target=open_after_keep_alives)).start()
    step = client.ask("Hi")
    opener.join()

    assert step.raw.count(keep_alive) >= 3
    assert (step.refusal, step.text, step.finish) == (None, "Paying. ", "tools")


def test_a_429_keeps_its_retry_after(provider, gateway, agent):
    provider.always(Failure(429, "Slow down.", {"retry-after": "97"}))

    step = agent(gateway()).ask("Hi")

    assert (step.status, step.headers["retry-after"], step.refusal.message) == (429, "97", "Slow down.")


def test_a_run_stays_on_its_model_when_the_route_would_now_choose_another(provider, shared_gateway, raw_agent):
    routes = [
        {"model": f"{api}-auto", **condition, "to": [f"{api}/{model}"]}
        for api in APIS
        for model, condition in [("small", {"when": "request.input_tokens < 500"}), ("large", {})]
    ]
    client = raw_agent(shared_gateway(policy={"routes": routes}), model=f"{raw_agent.api}-auto", tools=["read"])
    provider.script(Call("read"), "Read it.", "Here is more.")

    client.run("Read the file.", "A line of a long file.\n" * 400)
    client.ask("And now?")

    assert [request.model for request in provider.requests] == ["small", "small", "large"]
