"""The scripted provider and the test agents, with nothing between them."""

import json
from decimal import Decimal

import pytest
from pydantic import TypeAdapter

from gateway.demo.provider import (
    Call,
    Failure,
    Gate,
    Hangup,
    Opening,
    Provider,
    Raw,
    Reasoning,
    Reply,
    Rubbish,
    StreamError,
    Usage,
    cut,
)
from tests.support.agent import tool
from tests.support.dialects import parse_sse
from tests.support.sdks import sdk_client

streamed = pytest.mark.parametrize("stream", [True], ids=["streamed"])
USAGE = Usage(1000, 50, cache_read_tokens=600, cache_write_tokens=300, cache_write_long_tokens=100, reasoning_tokens=20)


def everything(**options):
    calls = Call("search", {"q": "żółw"}), Call("read", cut('{"page": 2}', 3))
    return Reply(Reasoning(["Let me ", "see."], "c2lnbmVk"), "Looking ", "it up.", *calls, interleave=True, **options)


@pytest.mark.parametrize("sdk", [True, False], ids=["sdk", "http"])
def test_an_agent_runs_a_tool_loop(provider, agent, sdk):
    provider.script(everything(), "Done.")
    client = agent(provider, sdk=sdk, system="Be brief.", tools=[tool("search", q="string"), "read"])

    first, last = client.run("Find it.", lambda call: f"result of {call.name}")

    assert (first.text, first.reasoning, first.finish) == ("Looking it up.", "Let me see.", "tools")
    assert [(call.name, call.arguments) for call in first.calls] == [("search", {"q": "żółw"}), ("read", {"page": 2})]
    assert (last.text, last.finish, last.refusal) == ("Done.", "stop", None)
    seen = provider.last
    assert (seen.dialect, seen.stream, seen.model) == (agent.dialect, agent.stream, agent.model)
    assert (seen.system, seen.user_texts, seen.tool_names) == ("Be brief.", ["Find it."], ["search", "read"])
    assert seen.tool_results == ["result of search", "result of read"]
    assert (seen.body, seen.sent) == (last.sent, last.raw)
    assert all(call.id.encode() in seen.body for call in first.calls)
    assert (b"c2lnbmVk" in seen.body) == (agent.dialect != "chat")


def test_every_body_and_event_fits_the_sdks_types(provider, raw_agent):
    from anthropic import types as anthropic
    from google.genai.types import GenerateContentResponse
    from openai.types import chat, responses

    whole, event = {
        "chat": (chat.ChatCompletion, chat.ChatCompletionChunk),
        "responses": (responses.Response, responses.ResponseStreamEvent),
        "messages": (anthropic.Message, anthropic.RawMessageStreamEvent),
        "gemini": (GenerateContentResponse, GenerateContentResponse),
    }[raw_agent.dialect]
    custom = (raw_agent.dialect, raw_agent.stream) != ("chat", True)  # the SDK's chunk type has no custom calls
    shell = Call("sh", '{"line": "ls"}', custom=custom)
    provider.script(everything(usage=USAGE, logprobs=True), Reply(Reasoning(redacted=True), shell))
    client = raw_agent(provider, tools=["search"])
    adapter = TypeAdapter(event if raw_agent.stream else whole)

    events = client.ask("Go.").events + client.ask("Again.").events

    assert [adapter.validate_json(json.dumps(each)) for each in events if each.get("type") != "ping"]
    assert [step.finish for step in client.steps] == ["tools", "tools"]


def test_the_sdks_own_accumulators_rebuild_the_stream(provider):
    provider.always(everything(usage=USAGE))
    messages = [{"role": "user", "content": "Go."}]
    openai, anthropic = sdk_client("chat", provider.url), sdk_client("messages", provider.url)

    with openai.chat.completions.stream(model="m", messages=messages, stream_options={"include_usage": True}) as events:
        completion = events.get_final_completion()
    with openai.responses.stream(model="m", input=messages) as events:
        response = events.get_final_response()
    with anthropic.messages.stream(model="m", messages=messages, max_tokens=99) as events:
        message = events.get_final_message()

    assert completion.choices[0].message.tool_calls[1].function.arguments == '{"page": 2}'
    assert (completion.usage.prompt_tokens, completion.usage.prompt_tokens_details.cached_tokens) == (1000, 600)
    assert (response.output_text, response.usage.output_tokens) == ("Looking it up.", 50)
    assert (message.content[0].signature, message.content[3].input) == ("c2lnbmVk", {"page": 2})
    assert (message.usage.input_tokens, message.usage.output_tokens) == (100, 50)
    assert provider.cost(input=1, output=4, cache_read=0.1, cache_write=1.25) == 3 * Decimal("0.000735")


def test_an_agents_options_reach_the_provider(provider, agent):
    schema = {"type": "object", "properties": {"verdict": {"type": "boolean"}}}
    agent(provider, key="k-1", headers={"x-team": "blue"}, extra={"novel": 1}, schema=schema, max_tokens=77).ask("Hi")

    seen = provider.last
    assert (seen.headers["x-team"], seen.json["novel"], seen.output_limit) == ("blue", 1, 77)
    assert b"verdict" in seen.body
    assert any(value.endswith("k-1") for value in seen.headers.values())


def test_the_output_limit_cuts_the_reply_and_the_bill(provider, agent):
    provider.script(Reply(*cut("word " * 100, 7)))
    step = agent(provider, max_tokens=5).ask("Talk.")
    assert (step.text, step.finish, provider.billed.output_tokens) == ("word " * 4, "length", 5)


def test_a_failure_is_raised_by_the_sdk_and_not_billed(provider, agent):
    provider.script(Failure(429, "Slow down.", {"retry-after": "7"}))
    step = agent(provider).ask("Hi")
    assert (step.refusal.status, step.refusal.message, step.headers["retry-after"]) == (429, "Slow down.", "7")
    assert "Slow down." in str(step.raised)
    assert provider.billed == Usage()


@streamed
@pytest.mark.parametrize("before", [[], [Opening()], ["Half "]], ids=["first", "opened", "later"])
def test_an_error_event_ends_a_stream(provider, agent, before):
    provider.script(Reply(*before, StreamError(message="Too busy.")))
    step = agent(provider).ask("Hi")
    assert (step.status, step.refusal.message, step.finish) == (200, "Too busy.", None)
    assert step.text == ("Half " if before == ["Half "] else "")
    assert (provider.last.usage is not None) == bool(step.text)


@pytest.mark.parametrize("before", [[], ["Half "]], ids=["unanswered", "half-way"])
def test_a_dropped_connection_is_an_error_at_the_client(provider, raw_agent, before):
    provider.script(Reply(*before, Hangup()))
    step = raw_agent(provider).ask("Hi")
    assert "RemoteProtocolError" in step.refusal.message
    assert step.status == (200 if before else None)
    assert not provider.last.wait().hung_up


@streamed
def test_a_stream_can_end_early_and_cleanly(provider, agent):
    provider.script(Reply("Half ", Hangup(clean=True), "never"))
    step = agent(provider).ask("Hi")
    assert (step.text, step.finish, provider.last.usage_reported) == ("Half ", None, False)


@streamed
def test_a_gate_holds_a_stream_and_a_hang_up_is_noticed(provider, raw_agent):
    gate = Gate()
    provider.always(Reply("Before ", gate, "after."))
    client = raw_agent(provider)

    with client.open(client.body("Hi")):
        gate.wait_for()
    assert provider.last.wait().hung_up
    assert b"Before " in provider.last.sent and b"after." not in provider.last.sent

    gate.open()
    assert client.ask("Hi").text == "Before after."
    assert not provider.last.wait().hung_up


@streamed
def test_odd_framing_carries_the_same_reply(provider, raw_agent):
    provider.script(Reply("Привет, 世界", crlf=True, space=False, write_size=61))
    step = raw_agent(provider).ask("Hi")
    assert step.text == "Привет, 世界"
    assert b"data:{" in step.raw and step.raw.endswith(b"\r\n\r\n")


def test_usage_can_be_missing(provider, raw_agent):
    provider.script(Reply("Hi", report_usage=False))
    extra = {"stream_options": {"include_usage": True}}
    assert b"oken" not in raw_agent(provider, extra=extra).ask("Hi").raw.replace(b"max_output_tokens", b"")
    assert provider.billed.output_tokens == 1


def test_number_text_and_lone_surrogates_are_sent_as_scripted(provider, raw_agent):
    provider.script(Reply("\ud83d", Call("pay", ['{"n":1234567890123456789012345,"x":1.10}'])))
    step = raw_agent(provider).ask("Hi")
    assert step.text == "\ud83d"
    assert b"1234567890123456789012345," in step.raw and b"1.10" in step.raw


def test_raw_bytes_and_rubbish_go_out_untouched(provider, one_agent):
    provider.script(Raw(b"<html>", 502, {"content-type": "text/html"}), Reply("a", Rubbish(b": odd\n\n"), "b"))
    step = one_agent(provider).ask("Hi")
    assert (step.status, step.raw, step.headers["content-type"]) == (502, b"<html>", "text/html")
    step = one_agent(provider, stream=True).ask("Hi")
    assert b"\n\n: odd\n\n" in step.raw and len(parse_sse(step.raw)) == 4


def test_the_prompt_cache_follows_the_shared_prefix(new_provider, one_agent):
    provider = new_provider(caching=True)
    client = one_agent(provider, system="A long prompt. " * 100)
    client.ask("One")
    client.ask("Two")
    client.system = "Now: " + client.system
    client.ask("Three")

    cold, warm, changed = (request.usage for request in provider.requests)
    assert cold.cache_read_tokens == 0
    assert warm.cache_read_tokens >= cold.input_tokens - 1
    assert changed.cache_read_tokens < 10


def test_a_failing_script_fails_the_test(one_agent):
    with pytest.raises(ZeroDivisionError), Provider() as provider:
        provider.script(lambda request: 1 / 0)
        one_agent(provider).ask("Hi")


def test_the_collector_receives_spans_over_both_protocols(otlp):
    from opentelemetry.exporter.otlp.proto.grpc.trace_exporter import OTLPSpanExporter as Grpc
    from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter as Http
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import SimpleSpanProcessor
    from opentelemetry.trace import SpanKind

    endpoint = "OTEL_EXPORTER_OTLP_ENDPOINT"
    for exporter in Http(otlp.env()[endpoint] + "/v1/traces"), Grpc(otlp.env("grpc")[endpoint]):
        tracing = TracerProvider()
        tracing.add_span_processor(SimpleSpanProcessor(exporter))
        with tracing.get_tracer("t").start_as_current_span("request", kind=SpanKind.SERVER):
            tracing.get_tracer("t").start_span("stage", attributes={"n": [1, 2]}).end()
        tracing.shutdown()

    seen = [[(span.name, span.attributes) for span in trace] for trace in otlp.traces(2)]
    assert seen == [[("request", {}), ("stage", {"n": [1, 2]})]] * 2


def test_side_calls_satisfy_the_sdks(provider):
    openai, anthropic, gemini = (sdk_client(each, provider.url) for each in ("chat", "messages", "gemini"))
    messages = [{"role": "user", "content": "Hello"}]

    assert "gpt-5" in [model.id for model in openai.models.list()]
    assert "claude-haiku-4-5" in [model.id for model in anthropic.models.list()]
    assert "models/gemini-2.5-pro" in [model.name for model in gemini.models.list()]
    assert openai.responses.input_tokens.count(model="m", input=messages).input_tokens == 10
    assert anthropic.messages.count_tokens(model="m", messages=messages).input_tokens > 0
    assert gemini.models.count_tokens(model="m", contents="Hello").total_tokens > 0
    assert provider.billed == Usage()
    assert [len(each.embedding) for each in openai.embeddings.create(model="m", input=["abcd", "efgh"]).data] == [4, 4]
    assert len(gemini.models.embed_content(model="m", contents="abcd").embeddings[0].values) == 4
    assert provider.billed == Usage(input_tokens=3)
    assert openai.responses.compact(model="m", input=messages).usage.output_tokens == 100
