"""Translated replies, read back by the client dialect's own reader."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from budgets.usage import Usage
from gateway.dialects import exact_json, sse
from gateway.dialects.chat import CHAT
from gateway.dialects.document import Document
from gateway.dialects.messages import MESSAGES
from gateway.dialects.reply import Reply
from gateway.dialects.responses import RESPONSES
from gateway.dialects.translation.bridges import BRIDGES
from gateway.dialects.translation.messages_from_chat import MessagesFromChat
from gateway.dialects.translation.responses_from_chat import ResponsesFromChat

FROM_CHAT = pytest.mark.parametrize("client", [MESSAGES, RESPONSES], ids=lambda each: each.name)
USAGE = {
    "prompt_tokens": 100,
    "completion_tokens": 20,
    "prompt_tokens_details": {"cached_tokens": 60, "cache_write_tokens": 30},
    "completion_tokens_details": {"reasoning_tokens": 5},
}


def delta(finish=None, **fields):
    return {"choices": [{"index": 0, "delta": fields, "finish_reason": finish}]}


def call(arguments, name=None, **fields):
    return delta(tool_calls=[{"function": {"name": name, "arguments": arguments}, **fields}])


def relay(client, events, **request):
    request["model"] = "m"
    translator, reply = BRIDGES[client.name].replies(request), Reply()
    sent = [sse.make_frame(None, each if each == b"[DONE]" else json.dumps(each).encode()) for each in events]
    frames = [out for frame in sent for out in translator.event(frame)] + translator.end()
    reader, seen = client.reader(reply, client.view(Document(request))), []
    for frame in frames:
        if frame.data == b"[DONE]":
            reader.read_done(frame)
        else:
            seen.append(exact_json.loads_reply(frame.data))
            reader.read_event(frame, seen[-1])
    return reply, seen


@FROM_CHAT
@given(order=st.permutations([0, 0, 0, 1, 1, 1, 2, 2, 2]))
def test_interleaved_calls_come_out_whole_and_one_after_another(client, order):
    pieces = [iter(['{"n"', ": ", f"{index}}}"]) for index in range(3)]
    events = [delta(reasoning_content="Hm."), delta(content="Three.")]
    events += [call("", f"tool{index}", index=index, id=f"c{index}") for index in range(3)]
    events += [call(next(pieces[index]), index=index) for index in order]
    reply, seen = relay(client, [*events, delta("tool_calls"), {"choices": [], "usage": USAGE}, b"[DONE]"])
    assert [(each.call_id, each.name, each.text) for each in reply.calls] == [
        (f"c{index}", f"tool{index}", f'{{"n": {index}}}') for index in range(3)
    ]
    assert (reply.text, reply.complete, reply.usage) == ("Three.", True, Usage(100, 20, 60, 30, 0, 5))
    positions = [each[key] for each in seen for key in ("index", "output_index") if key in each]
    assert positions == sorted(positions)


@FROM_CHAT
@pytest.mark.parametrize("numbering", [{}, {"index": 0}])
def test_calls_are_told_apart_by_id_where_a_server_does_not_number_them(client, numbering):
    events = [call("{", "a", id="1", **numbering), call("}", **numbering), call("{}", "b", id="2", **numbering)]
    reply, _ = relay(client, [*events, delta("stop")])
    assert [(each.name, each.text) for each in reply.calls] == [("a", "{}"), ("b", "{}")]
    assert reply.finish_reason in ("tool_use", "completed")


@FROM_CHAT
def test_a_stream_that_breaks_off_is_not_completed(client):
    reply, _ = relay(client, [delta(content="Half")])
    assert (reply.text, reply.complete) == ("Half", False)


@FROM_CHAT
def test_missing_usage_is_not_reported_as_zero(client):
    reply, _ = relay(client, [delta("length", content="Hi"), b"[DONE]"])
    assert reply.complete
    assert not reply.usage_is_final
    assert reply.finish_reason in ("max_tokens", "max_output_tokens")


@FROM_CHAT
def test_an_error_event_keeps_its_wording_and_ends_the_stream(client):
    reply, _ = relay(client, [delta(content="Hi"), {"error": {"message": "Out of memory"}}, b"[DONE]"])
    assert (reply.error, reply.complete) == ("Out of memory", False)


def test_a_free_form_call_gets_its_namespace_and_plain_input_back():
    tools = [{"type": "namespace", "name": "shell", "tools": [{"type": "custom", "name": "exec"}]}]
    events = [call('{"input": "l', "shell__exec", index=0, id="c"), call('s -l"}', index=0), delta("tool_calls")]
    [made] = relay(RESPONSES, events, tools=tools)[0].calls
    assert (made.namespace, made.name, made.text, made.free_form) == ("shell", "exec", "ls -l", True)


@FROM_CHAT
def test_replies_get_ids_of_their_own_and_keep_the_model_and_a_refusal(client):
    head, message = {"id": "same", "model": "served"}, {"refusal": "I cannot."}
    whole = head | {"choices": [{"message": message, "finish_reason": "stop"}]}
    replies = [BRIDGES[client.name].replies({"model": "m"}).whole(whole) for _ in range(2)]
    for _ in range(2):
        first = relay(client, [head | delta("stop", **message)])[1][0]
        replies.append(first.get("message") or first["response"])
    assert (len({each["id"] for each in replies}), {each["model"] for each in replies}) == (4, {"served"})
    assert "I cannot." in json.dumps(replies[0])


def test_a_responses_client_gets_every_event_of_an_item_in_order():
    events = [delta(reasoning_content="Hm."), delta(content="Hi."), call("{}", "look", id="c"), delta("tool_calls")]
    _, seen = relay(RESPONSES, events)
    assert [each["sequence_number"] for each in seen] == list(range(len(seen)))
    assert [each["type"].removeprefix("response.") for each in seen] == [
        *("created", "in_progress"),
        *("output_item.added", "reasoning_text.delta", "reasoning_text.done", "output_item.done"),
        *("output_item.added", "content_part.added", "output_text.delta", "output_text.done"),
        *("content_part.done", "output_item.done"),
        *("output_item.added", "function_call_arguments.delta", "function_call_arguments.done", "output_item.done"),
        "completed",
    ]


def test_streamed_thinking_reaches_a_chat_client_as_it_does_whole():
    said, thought = {"type": "text", "text": "Well."}, {"type": "thinking", "thinking": "Hm.", "signature": "c2ln"}
    events = [
        {"type": "message_start", "message": {"id": "msg"}},
        {"type": "content_block_start", "index": 0, "content_block": said},
        {"type": "content_block_stop", "index": 0},
        {"type": "content_block_start", "index": 1, "content_block": {"type": "thinking"}},
        {"type": "content_block_delta", "index": 1, "delta": {"type": "thinking_delta", "thinking": "Hm."}},
        {"type": "content_block_delta", "index": 1, "delta": {"type": "signature_delta", "signature": "c2ln"}},
        {"type": "content_block_stop", "index": 1},
    ]
    whole = BRIDGES["chat"].replies({"model": "m"}).whole({"id": "msg", "content": [said, thought]})
    message = whole["choices"][0]["message"]
    assert (message["reasoning_content"], message["reasoning_details"][0]["signature"]) == ("Hm.", "c2ln")
    assert relay(CHAT, events)[1][-1]["choices"][0]["delta"]["reasoning_details"] == message["reasoning_details"]


def test_a_messages_stream_keeps_its_cache_counts_and_gives_empty_calls_arguments():
    usage = {"input_tokens": 10, "output_tokens": 1, "cache_read_input_tokens": 60, "cache_creation_input_tokens": 30}
    usage["cache_creation"] = {"ephemeral_1h_input_tokens": 25}
    events = [
        {"type": "message_start", "message": {"id": "msg", "usage": usage}},
        {"type": "content_block_start", "index": 0, "content_block": {"type": "tool_use", "id": "c", "name": "now"}},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": "tool_use"}, "usage": {"output_tokens": 20}},
    ]
    assert not relay(CHAT, events)[0].complete
    reply, _ = relay(CHAT, [*events, {"type": "message_stop"}])
    assert (reply.calls[0].text, reply.finish_reason, reply.usage) == ("{}", "tool_calls", Usage(100, 20, 60, 30, 25))


@pytest.mark.parametrize("body", [b'{"error": {"message": "Too long"}}', b'{"error": "Too long"}', b"Too long"])
@pytest.mark.parametrize("client", ["messages", "responses", "chat"])
def test_an_error_body_keeps_its_wording(client, body):
    translated = json.loads(BRIDGES[client].replies({"model": "m"}).error(400, body))["error"]
    assert (translated["message"], translated["type"]) == ("Too long", "invalid_request_error")


@pytest.mark.parametrize("translator", [MessagesFromChat, ResponsesFromChat])
@pytest.mark.parametrize("reason", ["error", "abort", "insufficient_system_resource"])
def test_a_reply_that_the_provider_gave_up_on_is_an_error(translator, reason):
    body = {"choices": [{"message": {"content": "Half"}, "delta": {}, "finish_reason": reason}]}
    assert reason in translator({"model": "m"}).whole(body)["error"]["message"]
    frames = translator({"model": "m"}).event(sse.make_frame(None, json.dumps(body).encode()))
    assert b"broke off" in frames[0].data
