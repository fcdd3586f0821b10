"""Responses and Messages as servers other than OpenAI's and Anthropic's write them."""

import json

import pytest

from tests.support.dialects import parse_sse
from tests.support.raw_replies import raw

PIECES = ["Ask maria.keller", "@posteo", ".de first."]
THOUGHT, REDACTED = "".join(PIECES), "Ask [REDACTED_EMAIL] first."
AS_JSON = {"output": {"schema": {"type": "object"}}, "tools": {"deny": "wipe"}}


def event(kind, **fields):
    return {"type": f"response.{kind}", **fields}


def completed(*items):
    return event("completed", response={"id": "resp_1", "status": "completed", "output": items})


def answer(text):
    return {"id": "msg_1", "type": "message", "role": "assistant", "content": [{"type": "output_text", "text": text}]}


def reasoning(kind="reasoning_text"):
    return {"id": "rs_1", "type": "reasoning", "content": [{"type": kind, "text": THOUGHT}]}


def call(call_id, **fields):
    return {
        "type": "function_call",
        "call_id": call_id,
        "name": "look",
        "arguments": json.dumps({"q": call_id}),
        **fields,
    }


def send(served, stream, *history):
    """Without the test agent, which holds a stream to OpenAI's own form."""
    body = {"model": "m", "input": [{"role": "user", "content": "Go"}, *history], "stream": stream}
    return served.post("/v1/responses", json=body | {"tools": [{"type": "function", "name": "look"}]})


def error_of(response):
    if "event-stream" not in response.headers["content-type"]:
        return response.headers.get("x-tidegate-error")
    last = parse_sse(response.content)[-1]
    return None if last["type"] == "response.completed" else last["code"]


def deltas_of(response):
    return "".join(each.get("delta", "") for each in parse_sse(response.content))


@pytest.fixture
def relayed(provider, shared_gateway):
    """What a client gets for these events, or for the last one's response as a whole reply."""

    def relay(*events, policy=None, stream=True):
        provider.script(raw(events if stream else events[-1]["response"], stream))
        return send(shared_gateway(policy=policy), stream)

    return relay


def test_litellms_reasoning_is_not_taken_for_the_answer(relayed, stream):
    assert error_of(relayed(completed(reasoning("output_text"), answer("{}")), policy=AS_JSON, stream=stream)) is None


def test_ollamas_encrypted_content_is_plain_and_so_is_redacted(relayed, stream):
    item = {"id": "rs_1", "type": "reasoning", "summary": [{"type": "summary_text", "text": THOUGHT}]}
    response = relayed(completed(item | {"encrypted_content": THOUGHT}, answer("Yes.")), stream=stream)
    assert response.content.count(REDACTED.encode()) == 2


@pytest.mark.parametrize("family", ["reasoning_text", "reasoning"])
@pytest.mark.parametrize("indexes", [(0, 0, 0, 0), (1, 2, 3, 4)], ids=["one-index", "an-index-a-delta"])
def test_vllms_reasoning_is_redacted_in_every_event(relayed, family, indexes):
    at, (part,) = {"item_id": "rs_1", "output_index": 0}, reasoning()["content"]
    response = relayed(
        event("reasoning_part.added", content_index=0, part=part | {"text": ""}, **at),
        *(
            event(f"{family}.delta", content_index=n, delta=text, **at)
            for n, text in zip(indexes, PIECES, strict=False)
        ),
        event("reasoning_part.done", content_index=indexes[-1], part=part, **at),
        completed(reasoning(), answer("Yes.")),
    )
    assert deltas_of(response) == REDACTED
    assert b"posteo" not in response.content


def test_an_answer_whose_index_runs_on_from_the_reasoning_counts_once(relayed):
    delta = event("output_text.delta", item_id="msg_1", output_index=1, content_index=1, delta="{}")
    assert error_of(relayed(delta, completed(reasoning(), answer("{}")), policy=AS_JSON)) is None


def test_two_announced_parts_of_an_answer_stay_apart(relayed):
    at, events = {"item_id": "msg_1", "output_index": 0}, []
    parts = [{"type": "output_text", "text": text} for text in ("Ask maria.keller@posteo.de.", "Next I check.")]
    for index, part in enumerate(parts):
        events.append(event("content_part.added", content_index=index, part=part | {"text": ""}, **at))
        events.append(event("output_text.delta", content_index=index, delta=part["text"], **at))
    response = relayed(*events, completed(answer("") | {"content": parts}))
    assert deltas_of(response) == "Ask [REDACTED_EMAIL].Next I check."


def test_a_part_that_comes_with_its_item_keeps_its_number(relayed):
    at, parts = (
        {"item_id": "msg_1", "output_index": 0, "content_index": 1},
        [*answer("{")["content"], *answer("}")["content"]],
    )
    events = [
        event("output_item.added", output_index=0, item=answer("{")),
        event("content_part.added", part=parts[1] | {"text": ""}, **at),
        event("output_text.delta", delta="}", **at),
    ]
    assert error_of(relayed(*events, completed(answer("") | {"content": parts}), policy=AS_JSON)) is None


def test_an_id_like_that_of_xais_search_hides_no_other_tool(relayed):
    wipe = {"type": "custom_tool_call", "call_id": "xs_call-1", "name": "wipe", "input": "all"}
    assert error_of(relayed(completed(wipe), policy=AS_JSON)) == "tool_denied"


def test_calls_with_neither_an_item_id_nor_an_index_are_each_judged_once(relayed):
    calls = [call("a"), call("b")]
    events = [event("output_item.added", item=each | {"arguments": ""}) for each in calls]
    events += [
        event("function_call_arguments.delta", item_id=each["call_id"], delta=each["arguments"]) for each in calls
    ]
    policy = {"tools": {"rules": [{"tool": "look", "when": "run.tool_calls >= 2"}]}}
    assert error_of(relayed(*events, completed(*calls), policy=policy)) is None


@pytest.mark.parametrize(("text", "code"), [("{}", None), ("No JSON.", "output_invalid")])
def test_xais_own_search_is_no_call_for_the_client(relayed, stream, text, code):
    search = {
        "id": "ctc_1",
        "type": "custom_tool_call",
        "call_id": "xs_call-1",
        "name": "x_keyword_search",
        "input": "tides",
    }
    events = [
        event("output_item.added", output_index=0, item=search | {"input": ""}),
        event("custom_tool_call_input.delta", item_id="ctc_1", output_index=0, delta="tides"),
    ]
    assert error_of(relayed(*events, completed(search, answer(text)), policy=AS_JSON, stream=stream)) == code


@pytest.mark.parametrize("echoed", [0, 1], ids=["streamed-id", "final-id"])
def test_a_call_whose_id_changes_in_the_last_event_keeps_its_run(provider, gateway, echoed):
    calls = [call("a", id=name) | {"call_id": name * 20} for name in "ab"]
    provider.script(raw([event("output_item.done", output_index=0, item=calls[0]), completed(calls[1])], True), "Yes.")
    served, result = gateway(), {"type": "function_call_output", "call_id": calls[echoed]["call_id"], "output": "ok"}
    first, second = send(served, True), send(served, True, calls[echoed], result)
    assert first.headers["x-tidegate-run"] == second.headers["x-tidegate-run"]


def renamed_call(step, name, arguments):
    """As vLLM streams it. The second value answers it by its first id, in a history that the provider holds."""
    first, final = (call(f"{each}{step}" * 10, id=each, name=name, arguments=arguments) for each in "ab")
    response = {"id": f"resp_{step}", "status": "completed", "output": [final]}
    reply = raw([event("output_item.done", output_index=0, item=first), event("completed", response=response)], True)
    result = {"type": "function_call_output", "call_id": first["call_id"], "output": "Done with order 48213."}
    return reply, {"previous_response_id": response["id"], "input": [result]}


@pytest.mark.parametrize(
    ("policy", "names", "code"),
    [
        ({"tools": {"rules": [{"tool": "pay", "after": ["look"]}]}}, ["look", "pay"], None),
        ({"tools": {"rules": [{"tool": "pay", "grounded": ["order"]}]}}, ["look", "pay"], "tool_denied"),
        ({"budgets": {"run": {"max_repeats": 2}}}, ["look"] * 4, "loop_detected"),
    ],
    ids=["after", "no-grounding-by-its-own-arguments", "loops"],
)
def test_such_a_call_is_known_by_its_first_id_in_a_stored_history(provider, gateway, policy, names, code):
    served, turn = gateway(policy=policy), {"input": "Go"}
    body = {"model": "m", "stream": True, "tools": [{"type": "function", "name": name} for name in ("look", "pay")]}
    for step, name in enumerate(names):
        reply, following = renamed_call(step, name, '{"order": 48213}')
        provider.script(reply)
        response, turn = served.post("/v1/responses", json=body | turn), following
    assert error_of(response) == code


@pytest.mark.parametrize(("signature", "shown"), [("", REDACTED), ("c2ln", THOUGHT)])
def test_thinking_in_a_whole_message_is_redacted_unless_it_is_signed(
    provider, shared_gateway, one_agent, signature, shown
):
    blocks = [{"type": "thinking", "thinking": THOUGHT, "signature": signature}, {"type": "text", "text": "Yes."}]
    provider.script(raw({"id": "m", "content": blocks, "stop_reason": "end_turn"}, False))
    assert one_agent(shared_gateway(), dialect="messages").ask("Go").reasoning == shown


def test_a_reply_too_damaged_to_correct_is_refused_for_what_it_broke(provider, shared_gateway, one_agent):
    events = [
        {"type": "message_start", "message": {"id": "m", "content": []}},
        {"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": "No JSON."}},
        {"type": "content_block_delta", "index": {}, "delta": {"type": "signature_delta", "signature": "c2ln"}},
        {"type": "message_stop"},
    ]
    provider.script(raw(events, True))
    served = shared_gateway(policy={"output": {"schema": {"type": "object"}, "retries": 1}})
    assert one_agent(served, dialect="messages", stream=True).ask("Go").code == "output_invalid"
