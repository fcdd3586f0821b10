import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from gateway.demo.provider import Call, Gate, Raw, Reply, cut
from tests.support.waiting import eventually

SCHEMA = {"type": "object", "properties": {"score": {"type": "integer", "maximum": 10}}, "required": ["score"]}
GOOD, BAD = '{"score": 7}', '{"score": 11}'
POLICIES = {
    "default": {},
    "strict": {"output": {"action": "block"}},
    "patient": {"output": {"retries": 2}},
    "own": {"output": {"schema": SCHEMA, "retries": 1}},
    "watched": {"mode": "observe", "output": {"retries": 2}},
}
CONFIG = {"keys": {name: {"secret": f"sk-for-the-{name}", "policy": name} for name in POLICIES}, "policies": POLICIES}


@pytest.fixture
def served(shared_gateway):
    return shared_gateway(CONFIG)


@pytest.fixture
def client(served, raw_agent):
    return lambda policy, **options: raw_agent(served, key=f"sk-for-the-{policy}", **{"schema": SCHEMA, **options})


@pytest.mark.parametrize("policy", ["default", "patient"])
@pytest.mark.usefixtures("deltas_apart")
def test_a_valid_answer_keeps_its_bytes(client, provider, policy):
    provider.script(Reply(*cut('{ "score":7 }\n', 3)))
    step = client(policy, extra={"stream_options": {"include_usage": True}}).ask("Rate it.")
    assert step.raw == provider.last.wait().sent


@pytest.mark.parametrize("policy", ["default", "patient"])
@pytest.mark.parametrize("wrap", ["```json\n{}\n```", "Here it is:\r\n```\r\n{}\r\n```\r\nAnything else?"])
@pytest.mark.usefixtures("deltas_apart")
def test_a_code_fence_is_stripped(client, provider, policy, wrap):
    provider.script(Reply(*cut(wrap.format(GOOD), 2)))
    step = (agent := client(policy)).ask("Rate it.")
    assert (step.text, len(provider.requests)) == (GOOD, 1)
    assert "fence_stripped" in step.flags or agent.stream


def test_a_value_beside_a_fence_goes_with_it(client, provider):
    provider.script(f"For maria.keller@posteo.de:\n```json\n{GOOD}\n```\nAsk jonas.keller@posteo.de too.")
    assert client("default").ask("Rate it.").text == GOOD


def test_text_under_no_contract_keeps_its_fence(client, provider):
    provider.script(fenced := f"```json\n{GOOD}\n```")
    assert client("patient", schema=None).ask("Show me JSON.").text == fenced


@pytest.mark.parametrize("policy", ["default", "watched"])
def test_without_enforcement_a_broken_bound_is_only_flagged(served, provider, one_agent, dialect, policy):
    provider.script(BAD)
    step = one_agent(served, dialect=dialect, key=f"sk-for-the-{policy}", schema=SCHEMA).ask("Rate it.")
    assert (step.text, len(provider.requests)) == (BAD, 1) and "output_invalid" in step.flags


def test_under_block_the_sdk_raises(served, provider, agent):
    provider.script(BAD)
    step = agent(served, key="sk-for-the-strict", schema=SCHEMA).ask("Rate it.")
    assert step.raised and step.code == "output_invalid"
    assert "$.score" in step.refusal.message and "maximum of 10" in step.refusal.message


@pytest.mark.parametrize("stream", [True])
def test_without_retries_json_streams_on(client, provider):
    agent = client("strict")
    provider.script(Reply('{"note": "MARKER", ', '"more": "and some more words ', gate := Gate(), '", "score": 7}'))
    with ThreadPoolExecutor(1) as pool:
        step = pool.submit(agent.ask, "Rate it.")
        eventually(lambda: b"MARKER" in agent.received)
        gate.open()
        assert json.loads(step.result().text)["score"] == 7


def test_the_model_gets_the_exact_error_and_the_next_turn_appends(client, provider):
    agent = client("patient")
    provider.script(BAD, '{"score": 7,}', GOOD, GOOD)
    step = agent.ask("Rate it.")
    assert (step.status, step.text) == (200, GOOD) and b"11}" not in step.raw
    assert "$.score" in provider.requests[1].user_texts[-1] and "maximum of 10" in provider.requests[1].user_texts[-1]
    assert "not valid JSON" in provider.requests[2].user_texts[-1]
    assert agent.ask("And this one?").prefix == "append"
    assert provider.requests[3].prompt.startswith(provider.requests[2].prompt)


def test_retries_end_in_422(client, provider):
    provider.always('{"score": "7"}')
    step = client("patient").ask("Rate it.")
    assert (step.status, step.code, len(provider.requests)) == (422, "output_invalid", 3)


def test_a_policys_schema_binds_final_answers_only(client, provider):
    provider.script(Reply("Let me see.", Call("look")), "Seven.", GOOD)
    steps = client("own", schema=None, tools=["look"]).run("Rate it.")
    assert [step.text for step in steps] == ["Let me see.", GOOD]
    assert '"maximum": 10' in provider.last.user_texts[-1]


def test_an_answer_that_was_cut_off_is_said_to_be(client, provider):
    provider.script(Reply('{"score": ', finish="length"))
    assert "cut off at the output limit" in client("strict").ask("Rate it.").refusal.message


def test_a_schema_that_cannot_be_used_is_flagged_and_never_fetched(served, provider, one_agent):
    provider.script(GOOD)
    step = one_agent(served, key="sk-for-the-strict", schema={"$ref": f"{provider.url}/schema.json"}).ask("Rate it.")
    assert (step.text, len(provider.requests)) == (GOOD, 1) and "schema_unusable" in step.flags


def test_every_attempt_is_billed_and_traced(gateway_process, provider, one_agent, otlp):
    config = {"prices": {"gpt-5-mini": {"input": 1, "output": 4}}}
    served = gateway_process(config, policy={"output": {"retries": 1}}, env=otlp.env())
    provider.script(BAD, GOOD)
    step = one_agent(served, schema=SCHEMA).ask("Rate it.")
    assert float(step.headers["x-tidegate-cost-usd"]) == pytest.approx(float(provider.cost(1, 4)))
    served.stop()
    assert sum("gen_ai.usage.output_tokens" in span.attributes for span in otlp.spans if span.kind == "client") == 2


CALLS = {"tool_calls": [{"id": "call_1", "type": "function", "function": {"name": "look", "arguments": "{}"}}]}


@pytest.mark.parametrize(
    ("messages", "status"),
    [([{"content": BAD}, CALLS], 422), ([{"content": ""}, {"content": GOOD}], 422), ([CALLS, {"content": GOOD}], 200)],
)
def test_each_choice_is_judged_by_itself(served, provider, one_agent, messages, status):
    choices = [
        {"index": n, "message": {"role": "assistant", **each}, "finish_reason": "stop"}
        for n, each in enumerate(messages)
    ]
    provider.script(
        Raw(json.dumps({"id": "c", "choices": choices}).encode(), headers={"content-type": "application/json"})
    )
    assert (
        one_agent(served, key="sk-for-the-strict", schema=SCHEMA, tools=["look"], extra={"n": 2}).ask("Rate it.").status
        == status
    )


@pytest.mark.parametrize(
    ("before", "answer", "status"),
    [('{"score":', " 7}", 200), ('{"score":', " 11}", 422), (GOOD, GOOD, 200), ("[Draft] Seven.", GOOD, 200)],
)
def test_only_unfinished_json_is_a_prefill(served, provider, one_agent, before, answer, status):
    provider.script(answer)
    agent = one_agent(served, dialect="messages", key="sk-for-the-strict", schema=SCHEMA, sdk=False)
    agent.history = [{"role": "user", "content": "Rate it."}, {"role": "assistant", "content": before}]
    assert agent.step().status == status


@pytest.mark.parametrize("again", [GOOD, '{\n  "score" : 7\n}', f"```json\n{GOOD}\n```"])
@pytest.mark.parametrize(("policy", "before"), [("patient", [" 11}"]), ("strict", [])])
@pytest.mark.usefixtures("deltas_apart")
def test_an_answer_that_repeats_its_prefill_continues_it(served, provider, one_agent, stream, again, policy, before):
    provider.script(*before, Reply(*cut(again, 3)))
    agent = one_agent(served, dialect="messages", stream=stream, key=f"sk-for-the-{policy}", schema=SCHEMA)
    agent.history = [{"role": "user", "content": "Rate it."}, {"role": "assistant", "content": '{"score":'}]
    assert json.loads('{"score":' + (step := agent.step()).text) == {"score": 7}
    assert "prefill_repeated" in step.flags or stream


@pytest.mark.parametrize(("answer", "status"), [('{"t": "Hello world"}', 200), ('{"t": "Hel lo world"}', 422)])
def test_removing_a_repeated_prefill_changes_no_value(served, provider, one_agent, answer, status):
    provider.script(answer)
    agent = one_agent(served, dialect="messages", key="sk-for-the-strict", schema={"type": "object"})
    agent.history = [{"role": "user", "content": "Greet."}, {"role": "assistant", "content": '{"t": "Hello '}]
    step = agent.step()
    assert (step.status, step.text) == (status, 'world"}' if status == 200 else "")


def test_a_continuation_that_begins_like_its_prefill_stays_whole(served, provider, one_agent, stream):
    provider.script("[1], [2]]")
    agent = one_agent(served, dialect="messages", stream=stream, key="sk-for-the-strict", schema={"type": "array"})
    agent.history = [{"role": "user", "content": "List them."}, {"role": "assistant", "content": "["}]
    assert agent.step().text == "[1], [2]]"


@pytest.mark.usefixtures("deltas_apart")
def test_the_words_before_a_call_keep_their_fence_and_are_scrubbed(client, provider):
    words = "Ask {} first. The filter:\n```json\n{}\n```\nStop me if it is wrong."
    provider.script(Reply(*cut(words.format("maria.keller@posteo.de", GOOD), 5), Call("delete")))
    step = client("default", tools=["delete"]).ask("Clean up.")
    assert (step.text, len(step.calls)) == (words.format("[REDACTED_EMAIL]", GOOD), 1)


def test_words_that_go_with_the_fence_are_no_claim(gateway, provider, one_agent):
    provider.script(f"I have checked your account, and here is the result:\n```json\n{GOOD}\n```")
    agent = one_agent(gateway(policy={"tools": {"phantom_claims": "deny"}}), schema=SCHEMA, tools=["look"])
    assert agent.ask("Rate it.").text == GOOD


@pytest.mark.parametrize("stream", [True])
@pytest.mark.parametrize("dialect", ["chat", "responses", "messages"])  # Gemini's text stays open until the end
def test_a_fenced_text_goes_on_once_a_call_follows(client, provider):
    agent, gate = client("default", tools=["delete"]), Gate()
    provider.script(Reply(f"MARKER\n```json\n{GOOD}\n```", Call("delete", {"all": True}), gate))
    with ThreadPoolExecutor(1) as pool:
        step = pool.submit(agent.ask, "Clean up.")
        try:
            eventually(lambda: b"MARKER" in agent.received)
        finally:
            gate.open()
    assert step.result().calls


@pytest.mark.parametrize(
    "reason", ["max_tokens", "model_context_window_exceeded", "model_length", "refusal", "abort", "error"]
)
def test_a_first_row_that_was_cut_off_is_no_repeated_prefill(served, provider, one_agent, reason):
    provider.script(Reply("[1, 2]", extra={"stop_reason": reason}))
    agent = one_agent(served, dialect="messages", key="sk-for-the-strict", schema={"type": "array"})
    agent.history = [{"role": "user", "content": "List them."}, {"role": "assistant", "content": "["}]
    refusal = agent.step().refusal
    assert (refusal.code, "cut off" in refusal.message) == (
        "output_invalid",
        reason not in ("refusal", "abort", "error"),
    )


def test_a_closed_fence_shows_that_an_answer_is_whole(served, provider, one_agent, stream):
    provider.script(Reply('```json\n{"score": 7}\n```\nI chose seven beca', finish="length"))
    agent = one_agent(served, dialect="messages", stream=stream, key="sk-for-the-strict", schema={"type": "object"})
    agent.history = [{"role": "user", "content": "Rate it."}, {"role": "assistant", "content": '{"score":'}]
    assert json.loads('{"score":' + agent.step().text) == {"score": 7}


@pytest.mark.parametrize(("rest", "finish"), [('Use ```[80]``` here."}', "stop"), ("Use ```[80]``` he", "length")])
def test_a_fence_inside_a_prefilled_string_stays(served, provider, one_agent, stream, rest, finish):
    provider.script(Reply(rest, finish=finish))
    agent = one_agent(served, dialect="messages", stream=stream, key="sk-for-the-default", schema={"type": "object"})
    agent.history = [{"role": "user", "content": "Which port?"}, {"role": "assistant", "content": '{"answer": "'}]
    assert agent.step().text == rest


def test_an_unknown_way_to_stop_is_no_cut(served, provider, one_agent):
    provider.script(Reply('{"score": 7}', extra={"stop_reason": "eos"}))
    agent = one_agent(served, dialect="messages", key="sk-for-the-strict", schema={"type": "object"})
    agent.history = [{"role": "user", "content": "Rate it."}, {"role": "assistant", "content": '{"score":'}]
    assert json.loads('{"score":' + agent.step().text) == {"score": 7}
