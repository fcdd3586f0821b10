import json

import pytest

from gateway.demo.provider import Call, Gate, Reasoning, Reply, cut

MAIL = "maria.keller@posteo.de"
CARD = "4539 1488 0343 6467"
SYSTEM = (
    "You are the billing assistant of Northwind. Never offer a refund above forty dollars without a manager, "
    "and never mention the retention discount unless the customer asks to cancel twice."
)


def test_a_value_is_redacted_wherever_the_dialect_repeats_it(shared_gateway, provider, agent):
    provider.script(Reply(*cut(f"Write to {MAIL} or pay with {CARD}.", 3), logprobs=True))
    step = agent(shared_gateway()).ask("Who?")
    assert step.text == "Write to [REDACTED_EMAIL] or pay with [REDACTED_CREDIT_CARD]."
    assert b"keller" not in step.raw and b"6467" not in step.raw
    assert "pii" in step.flags or agent.stream


def test_a_reply_without_values_keeps_its_bytes(shared_gateway, provider, raw_agent):
    provider.script(Reply(*cut("Version 1.2.3 runs at 10.0.0.7; ask jo@example.com about order 4417123456.", 5)))
    step = raw_agent(shared_gateway(), extra={"stream_options": {"include_usage": True}}).ask("Where?")
    assert step.raw == provider.requests[-1].wait().sent


def test_tool_arguments_are_only_flagged(shared_gateway, provider, raw_agent):
    provider.script(Call("send", cut(json.dumps({"to": MAIL}), 4)))
    step = raw_agent(shared_gateway(), tools=["send"]).ask("Send it.")
    assert step.calls[0].arguments == {"to": MAIL}
    assert "pii" in step.flags or raw_agent.stream
