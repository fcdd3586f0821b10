"""Bad input gets a 4xx in the client's own error format that names the cause, and never reaches the provider."""

import gzip
import json
import socket

import pytest
import zstandard

from gateway.demo.provider import Call, Failure, Reasoning, Reply

MEGABYTE = 2**20
HISTORY = {"chat": "messages", "responses": "input", "messages": "messages", "gemini": "contents"}


@pytest.fixture
def client(shared_gateway, one_agent, dialect):
    return one_agent(shared_gateway(), dialect=dialect)


def assert_refused(provider, client, step, cause, status=400, code="invalid_request"):
    body = json.loads(step.raw)
    assert (step.status, step.headers["x-tidegate-error"], step.headers["x-should-retry"]) == (status, code, "false")
    assert cause.lower() in body["error"]["message"].lower()
    assert len(body["error"]["message"]) < 1000
    if client.dialect == "messages":
        assert body["type"] == "error" and body["error"]["type"] in ("invalid_request_error", "request_too_large")
    elif client.dialect == "gemini":
        assert (body["error"]["code"], body["error"]["status"]) == (status, "INVALID_ARGUMENT")
    else:
        assert (body["error"]["type"], body["error"]["code"]) == ("invalid_request_error", code)
    assert provider.requests == []


def with_field(client, text):
    return json.dumps(client.body("Hi")).encode()[:-1] + b', "novel": ' + text + b"}"


BODIES = {
    "empty": (b"", "empty"),
    "cut short": (b'{"model": "gpt-5", "messages": [', "JSON"),
    "a form": (b"model=gpt-5&prompt=hi", "JSON"),
    "binary": (b"\x89PNG\r\n\x1a\n\x00\x00\xff\xfe", "binary"),
    "UTF-16": ('{"model": "gpt-5"}'.encode("utf-16"), "UTF-8"),
    "a list": (b"[]", "object"),
    "null": (b"null", "object"),
    "two values": (b"{}, {}", "JSON"),
    "endless nesting": (b"[" * 200_000, "nested"),
}


@pytest.mark.parametrize(("body", "cause"), BODIES.values(), ids=BODIES)
def test_a_body_that_is_no_json_object(provider, client, body, cause):
    assert_refused(provider, client, client.post(body), cause)


FIELDS = {
    "duplicate key": (b'{"a": 1, "a": 2}', "duplicate"),
    "duplicate key, escaped": (b'{"a": 1, "\\u0061": 2}', "duplicate"),
    "NaN": (b"NaN", "NaN"),
    "201 levels": (b"[" * 200 + b"]" * 200, "200"),
    "broken UTF-8": (b'"\xc3("', "UTF-8"),
}


@pytest.mark.parametrize(("field", "cause"), FIELDS.values(), ids=FIELDS)
def test_json_that_a_provider_might_read_differently(provider, client, field, cause):
    assert_refused(provider, client, client.post(with_field(client, field)), cause)


def test_200_levels_pass(client):
    assert client.post(with_field(client, b"[" * 199 + b"]" * 199)).refusal is None


@pytest.mark.parametrize("history", [[], 7, [7], [None]], ids=repr)
def test_a_history_of_the_wrong_shape(provider, client, history):
    field = HISTORY[client.dialect]
    assert_refused(provider, client, client.post({**client.body("Hi"), field: history}), field)


@pytest.mark.parametrize("dialect", ["chat", "responses", "messages"])
@pytest.mark.parametrize(
    ("field", "value"),
    [("model", None), ("model", 5), ("model", "a\r\nx-b: c"), ("model", "m" * 5000), ("stream", "yes"), ("tools", "x")],
    ids=lambda value: repr(value)[:12],
)
def test_a_field_of_the_wrong_kind(provider, client, field, value):
    assert_refused(provider, client, client.post({**client.body("Hi"), field: value}), field)


@pytest.mark.parametrize(
    ("dialect", "fields", "cause"),
    [
        ("chat", {"n": "two"}, "`n`"),
        ("chat", {"stream_options": True}, "`stream_options`"),
        ("chat", {"messages": [{"role": "user", "content": {"text": "Hi"}}]}, "`messages[0].content`"),
        ("messages", {"system": {"text": "Be brief."}}, "`system`"),
        ("responses", {"model": None, "prompt": {"id": "pmpt_1"}}, "to price the call"),
        ("gemini", {"systemInstruction": {}, "system_instruction": {}}, "the same field"),
    ],
)
def test_a_field_that_one_api_alone_has(provider, client, fields, cause):
    body = {name: value for name, value in (client.body("Hi") | fields).items() if value is not None}
    assert_refused(provider, client, client.post(body), cause)


@pytest.mark.parametrize("limit", [-1, "many", 1.5])
def test_an_output_limit_that_is_no_count(provider, client, limit):
    client.max_tokens = limit
    assert_refused(provider, client, client.ask("Hi"), "tokens")


@pytest.mark.parametrize(("text", "cause"), [("", "empty"), (" \n", "empty"), ("\x00\x01\x02\x03\x7f" * 200, "binary")])
def test_a_prompt_that_is_empty_or_binary(provider, client, text, cause):
    assert_refused(provider, client, client.ask(text), cause)


def test_the_real_sdks_raise_with_the_cause(provider, shared_gateway, agent):
    step = agent(shared_gateway()).ask(" ")
    assert (step.status, provider.requests) == (400, [])
    assert "empty" in str(step.raised)


@pytest.mark.parametrize(("encoding", "cause"), [("gzip", "gzip"), ("zstd", "zstd"), ("lzma", "lzma")])
def test_a_body_that_is_not_in_its_declared_encoding(provider, client, encoding, cause):
    assert_refused(provider, client, client.post(client.body("Hi"), {"content-encoding": encoding}), cause)


@pytest.mark.parametrize(("encoding", "compress"), [("gzip", gzip.compress), ("zstd", zstandard.compress)])
def test_a_compressed_body_that_is_cut_short(provider, client, encoding, compress):
    packed = compress(json.dumps(client.body("Hi")).encode())[:-6]
    assert_refused(provider, client, client.post(packed, {"content-encoding": encoding}), "is not valid")


@pytest.fixture(scope="module")
def oversized():
    plain = b" " * (33 * MEGABYTE)
    return {"identity": plain, "gzip": gzip.compress(plain, 1), "zstd": zstandard.compress(plain)}


@pytest.mark.parametrize("encoding", ["identity", "gzip", "zstd"])
def test_more_than_32_mb_once_decoded(provider, client, oversized, encoding):
    step = client.post(oversized[encoding], {"content-encoding": encoding})
    assert_refused(provider, client, step, "limit", 413, "request_too_large")


@pytest.mark.parametrize("dialect", ["chat"])
def test_a_body_of_unstated_length_is_limited_too(provider, client):
    step = client.post(b" " * MEGABYTE for _ in range(33))
    assert_refused(provider, client, step, "limit", 413, "request_too_large")


@pytest.mark.parametrize("dialect", ["chat"])
def test_a_client_that_leaves_half_way_through_its_body_costs_nothing(provider, shared_gateway, client):
    body = json.dumps(client.body("Never finished")).encode()
    head = b"POST /v1/chat/completions HTTP/1.1\r\nhost: 127.0.0.1\r\ncontent-type: application/json\r\n"
    with socket.create_connection(("127.0.0.1", shared_gateway().port)) as connection:
        connection.sendall(head + b"content-length: %d\r\n\r\n%b" % (len(body) + 9, body))

    assert client.ask("Hi").refusal is None
    assert [request.user_texts for request in provider.requests] == [["Hi"]]


def mutations(value):
    """Copies of some JSON, each with one value replaced by one of another kind."""
    children = value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else []
    for key, child in children:
        for other in [
            *(odd for odd in (None, 7, [[]], {"type": {}}) if type(odd) is not type(child)),
            *mutations(child),
        ]:
            changed = value.copy()
            changed[key] = other
            yield changed


def test_no_wrong_type_anywhere_makes_the_gateway_fail(provider, client):
    provider.script(Reply(Reasoning("Hm."), "Looking.", Call("search", {"q": "tides"})), "Done.")
    client.system, client.tools = "Be brief.", [{"name": "search", "parameters": {"type": "object"}}]
    client.run("Go.")
    provider.always(Failure(400))

    failed = [body for body in mutations(client.body("More.")) if client.post(body).status != 400]

    assert failed == []
