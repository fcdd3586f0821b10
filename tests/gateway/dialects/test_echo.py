import json

from gateway.demo.provider import Call, Reasoning
from gateway.demo.provider import Reply as Scripted
from gateway.dialects import exact_json
from gateway.dialects.chat import CHAT
from gateway.dialects.document import Document
from gateway.dialects.echo import NOT_RUN, echo
from gateway.dialects.gemini import GEMINI
from gateway.dialects.messages import MESSAGES
from gateway.dialects.reply import Reply
from gateway.dialects.responses import RESPONSES
from gateway.dialects.sse import Frame

DIALECTS = {each.name: each for each in (CHAT, RESPONSES, MESSAGES, GEMINI)}


def held_reply(agent):
    step, dialect = agent.ask("Refund me."), DIALECTS[agent.dialect]
    request = dialect.view(Document(exact_json.loads(step.sent)), agent.model, agent.stream)
    reply = Reply()
    reader = dialect.reader(reply, request)
    reply.documents = [exact_json.loads_reply(json.dumps(event).encode()) for event in step.events]
    for document in reply.documents:
        (reader.read_event if agent.stream else reader.read_whole)(Frame(b"", None, None), document)
    return dialect, request, reply


def test_the_turn_comes_back_as_a_client_would_send_it_with_an_error_for_each_call(provider, raw_agent):
    calls = Call("refund", ['{"amount":', " 1.5}"]), Call("search", {"q": "tides"})
    provider.script(Scripted(Reasoning(["Let me ", "see."]), "One ", "moment.", *calls))
    agent = raw_agent(provider, tools=["refund", "search"])
    dialect, request, reply = held_reply(agent)

    messages = json.loads(exact_json.dumps(echo(dialect, request, reply, {reply.calls[0]: "Too much."})))

    expected = agent.history[1:] + agent.wire.results(
        list(zip(agent.steps[0].calls, ["Too much.", NOT_RUN], strict=True)), True
    )
    if agent.dialect == "chat":
        expected[0]["reasoning_content"] = "Let me see."
    assert messages == expected


def test_an_answer_is_followed_by_the_note(provider, raw_agent):
    provider.script("Done.")
    agent = raw_agent(provider)
    dialect, request, reply = held_reply(agent)

    assert echo(dialect, request, reply, note="Not JSON.") == [*agent.history[1:], agent.wire.user("Not JSON.")]


def test_items_that_the_provider_did_not_store_are_not_named_by_id():
    request, reply = RESPONSES.view(Document({"store": False})), Reply()
    call = {"type": "custom_tool_call", "call_id": "c", "name": "exec", "input": "rm()"}
    signed = {"type": "reasoning", "id": "rs_2", "encrypted_content": "x"}
    reply.documents = [{"output": [{"type": "reasoning", "id": "rs_1"}, signed, {**call, "id": "fc_1"}]}]

    result = {"type": "custom_tool_call_output", "call_id": "c", "output": NOT_RUN}
    assert echo(RESPONSES, request, reply) == [signed, call, result]


def test_a_block_whose_text_is_no_string_is_left_out():
    reply, said = Reply(), {"type": "text", "text": "Done."}
    reply.documents = [{"content": [{"type": "text", "text": 7}, said]}]

    assert echo(MESSAGES, MESSAGES.view(Document({})), reply) == [{"role": "assistant", "content": [said]}]
