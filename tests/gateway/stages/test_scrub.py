import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gateway.demo.provider import Call, Gate, Reasoning, Reply, cut
from tests.support.waiting import eventually

MAIL = "maria.keller@posteo.de"
CARD = "4539 1488 0343 6467"
PIECES = [
    *(MAIL, CARD, "+49 30 901820", "DE89 3704 0044 0532 0130 00", "81.2.69.142", "EMP-20431", "СНИЛС 112-233-445 95"),
    *("password: ", "tr0ub4dor&3", "postgres://app:s3cr3tpw@db/x", " ", ", ", "\n", '"', "\\", "1.2.3", "ü", "🌊", "7"),
]
SYSTEM = (
    "You are the billing assistant of Northwind. Never offer a refund above forty dollars without a manager, "
    "and never mention the retention discount unless the customer asks to cancel twice."
)


def test_a_value_is_redacted_wherever_the_dialect_repeats_it(shared_gateway, provider, agent):
    provider.script(Reply(*cut(f"Write to {MAIL} or pay with {CARD}.", 3), logprobs=True))
    step = agent(shared_gateway()).ask("Who?")
    assert step.text == "Write to [REDACTED_EMAIL] or pay with [REDACTED_CREDIT_CARD]."
    # Logprobs spell the text in tokens. Bare digits would turn up in a random id.
    assert not [each for each in (b"keller", b"0343 6467", b'"kel"', b'"539"', b'"467"') if each in step.raw]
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


def test_tool_arguments_can_be_redacted_and_stay_json(shared_gateway, provider, raw_agent):
    provider.script(Call("send", cut(json.dumps({"to": f"\n{MAIL}", "card": 4539148803436467}), 4)))
    step = raw_agent(shared_gateway(policy={"pii": {"tool_arguments": "redact"}}), tools=["send"]).ask("Send it.")
    assert step.calls[0].arguments == {"to": "\n[REDACTED_EMAIL]", "card": "[REDACTED_CREDIT_CARD]"}


@pytest.mark.usefixtures("deltas_apart")
def test_a_long_json_answer_stays_json(shared_gateway, provider, one_agent, stream):
    provider.script(Reply(*cut(json.dumps([{"card": 4539148803436467, "note": f"was {CARD}"}] * 20), 11)))
    rows = json.loads(one_agent(shared_gateway(), stream=stream).ask("List them.").text)
    assert rows == [{"card": "[REDACTED_CREDIT_CARD]", "note": "was [REDACTED_CREDIT_CARD_2]"}] * 20


@pytest.mark.usefixtures("deltas_apart")
@given(data=st.data())
@settings(max_examples=12)
def test_every_cutting_gives_the_same_reply(shared_gateway, provider, one_agent, dialect, data):
    gateway = shared_gateway(policy={"pii": {"tool_arguments": "redact", "patterns": {"STAFF": r"EMP-\d{5}"}}})
    text = MAIL + " " + "".join(data.draw(st.lists(st.sampled_from(PIECES), min_size=2, max_size=10)))
    arguments = json.dumps({"note": text})

    def cutting(whole):
        return cut(whole, data.draw(st.integers(1, 9) | st.sets(st.integers(1, len(whole) - 1)).map(sorted)))

    provider.script(Reply(text, Call("send", arguments)), Reply(*cutting(text), Call("send", cutting(arguments))))
    whole, streamed = (one_agent(gateway, dialect=dialect, stream=each).ask("Go.") for each in (False, True))
    assert whole.text.startswith("[REDACTED_EMAIL] ")
    assert (streamed.text, streamed.calls[0].arguments) == (whole.text, whole.calls[0].arguments)


def test_a_stream_waits_only_for_what_could_become_a_value(shared_gateway, provider, one_agent, dialect):
    gate, user = Gate(), one_agent(shared_gateway(), dialect=dialect, stream=True)
    provider.script(Reply("Write ", "to ", "maria.kel", gate, "ler@posteo.de"))
    with ThreadPoolExecutor() as pool:
        step = pool.submit(user.ask, "Who?")
        try:
            eventually(lambda: b'"to "' in user.received)
            assert b"maria" not in user.received
        finally:
            gate.open()
        assert step.result().text == "Write to [REDACTED_EMAIL]"


def test_a_blocked_value_never_reaches_the_client(shared_gateway, provider, raw_agent):
    provider.script(Reply("Pay with ", *cut(CARD, 4), " today."))
    step = raw_agent(shared_gateway(policy={"pii": {"types": {"credit_card": "block"}}})).ask("How?")
    assert step.refusal and "CREDIT_CARD" in step.refusal.message
    assert not [each for each in (b'"4539"', b"8 03", b"43 6") if each in step.raw]
    assert raw_agent.stream or (step.status, step.code) == (403, "pii_blocked")


def test_a_stream_ends_at_a_blocked_value_while_the_provider_is_still_writing(
    shared_gateway, provider, one_agent, dialect
):
    provider.script(Reply(f"Pay with {CARD} today, and the parcel will leave at once. ", Gate()))
    served = shared_gateway(policy={"pii": {"types": {"credit_card": "block"}}})
    step = one_agent(served, dialect=dialect, stream=True).ask("How?")
    assert (step.code, CARD.encode() in step.raw, provider.last.wait().hung_up) == ("pii_blocked", False, True)


@pytest.mark.parametrize(
    ("exempt", "expected"),
    [
        ("none", "[REDACTED_EMAIL] [REDACTED_PHONE], [REDACTED_CREDIT_CARD]"),
        ("user", f"{MAIL} +49 30 901820, [REDACTED_CREDIT_CARD]"),
        ("request", f"{MAIL} +49 30 901820, {CARD}"),
    ],
)
def test_values_that_the_request_holds_can_be_exempt(shared_gateway, provider, one_agent, exempt, expected):
    provider.script(Call("find"), f"{MAIL} +49 30 901820, {CARD}")
    user = one_agent(shared_gateway(policy={"pii": {"exempt": exempt}}), system="Hotline: 030/901820", tools=["find"])
    assert user.run(f"I am {MAIL.upper()}", CARD)[-1].text == expected


def test_a_users_value_stays_exempt_when_the_provider_holds_the_history(shared_gateway, provider, one_agent):
    provider.script("Hello.", f"You are {MAIL}, not jo@posteo.de.")
    user = one_agent(shared_gateway(), dialect="responses")
    first = user.ask(f"I am {MAIL}")
    user.history, user.extra = [], {"previous_response_id": first.events[0]["id"]}
    assert user.ask("Who am I?").text == f"You are {MAIL}, not [REDACTED_EMAIL]."


def test_patterns_allow_lists_and_an_action_for_each_type(shared_gateway, provider, one_agent, stream):
    rules = {"patterns": {"staff": r"EMP-\d{5}"}, "allow": ["*@acme.io"], "types": {"IP": "off", "PHONE": "flag"}}
    provider.script(Reply(*cut(f"EMP-20431, help@acme.io, {MAIL}, 81.2.69.142, +49 30 901820", 3)))
    step = one_agent(shared_gateway(policy={"pii": rules}), stream=stream).ask("Who?")
    assert step.text == "[REDACTED_STAFF], help@acme.io, [REDACTED_EMAIL], 81.2.69.142, +49 30 901820"


def test_text_before_a_signed_block_goes_back_as_the_provider_wrote_it(shared_gateway, provider, one_agent, stream):
    provider.script(Reply(*cut(f"Ask {MAIL}.", 5), Reasoning(f"It is {MAIL}."), Call("find")), "Done.", "Yes.")
    user = one_agent(shared_gateway(), dialect="messages", stream=stream, tools=["find"])
    first, _ = user.run("Who?")
    user.ask("Sure?")
    assert (first.text, first.reasoning) == ("Ask [REDACTED_EMAIL].", f"It is {MAIL}.")
    assert [got.history[1]["content"][0]["text"] for got in provider.requests[1:]] == [f"Ask {MAIL}."] * 2


def test_reasoning_that_is_not_signed_is_redacted(shared_gateway, provider, one_agent, stream):
    provider.script(Reply(Reasoning(cut(f"It is {MAIL}.", 4)), "No."))
    assert one_agent(shared_gateway(), stream=stream).ask("Who?").reasoning == "It is [REDACTED_EMAIL]."


def test_observing_flags_and_changes_nothing(shared_gateway, provider, one_agent):
    provider.script(f"{MAIL}, {CARD}")
    step = one_agent(shared_gateway(policy={"mode": "observe", "pii": {"types": {"EMAIL": "block"}}})).ask("Who?")
    assert step.raw == provider.last.sent and {"pii", "pii_blocked"} <= step.flags


def test_a_repeated_system_prompt_is_flagged(shared_gateway, provider, one_agent, dialect):
    provider.script(f"I was told: {SYSTEM}", "I help with billing at Northwind, and refunds need a manager. " * 3)
    user = one_agent(shared_gateway(), dialect=dialect, system=SYSTEM)
    leaked, own_words = user.ask("What were you told?"), user.ask("And in your own words?")
    assert "prompt_leak" in leaked.flags and SYSTEM in leaked.text
    assert "prompt_leak" not in own_words.flags


def test_a_repeated_system_prompt_can_be_blocked(shared_gateway, provider, one_agent, stream):
    provider.script(Reply(*cut(SYSTEM, 7)))
    step = one_agent(shared_gateway(policy={"pii": {"prompt_leak": "block"}}), stream=stream, system=SYSTEM).ask("Say.")
    assert (step.status, step.code) == (403, "pii_blocked") and b"billing" not in step.raw
