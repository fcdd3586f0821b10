"""Two keys that send the same run and session headers, and the same words, share nothing."""

import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext

import pytest

from gateway.demo.provider import Call, Failure, Gate, Raw, Reply, StreamError, Usage
from policies.pii.masking import PLACEHOLDER
from tests.support.gateways import providers_at
from tests.support.money import PRICED
from tests.support.redis import RedisServer
from tests.support.waiting import eventually

ALICE, BOB = "the-secret-key-of-alice", "the-secret-key-of-bob-0"
KEYS = {"alice": {"secret": ALICE}, "bob": {"secret": BOB}}
HELD_KEY, HELD_HEADER = "held/provider-key-0123456789", "held-header-secret-0123456789"
MAIL = "maria.keller@posteo.de"
SESSIONS = {
    "run": {"x-tidegate-run": "same"},
    "claude_code": {"x-claude-code-session-id": "same-session"},
    "codex": {"session-id": "same-thread", "x-codex-turn-metadata": '{"turn_id": "same"}'},
    "none": {},
}


def bearer(key, **headers):
    return {"authorization": f"Bearer {key}", **headers}


@pytest.fixture(params=[KEYS, None], ids=["virtual_keys", "own_provider_keys"])
def start(request, gateway):
    return lambda **policy: gateway({**PRICED, "keys": request.param}, policy=policy)


@pytest.fixture
def pair(one_agent):
    def make(served, headers=SESSIONS["run"], **options):
        headers = {**headers, "x-tidegate-user": "same"}
        return [one_agent(served, key=key, headers=headers, tools=["find"], **options) for key in (ALICE, BOB)]

    return make


@pytest.mark.parametrize("session", SESSIONS)
def test_a_copied_history_continues_nothing_and_disturbs_nothing(provider, shared_gateway, pair, session):
    provider.always(Call("find", {"page": 1}))
    served = shared_gateway({"keys": KEYS}, policy={"budgets": {"run": {"max_iterations": 2}}})
    alice, bob = pair(served, SESSIONS[session], system=f"You help Alice, in the case {session}.")
    first = alice.ask("Look it up.")
    bob.history, bob.steps, bob.system = list(alice.history), list(alice.steps), "You help Bob."

    copied = [bob.send_results(f"page {number}") for number in range(3)]
    assert [step.code for step in copied] == [None, None, "iteration_limit"]
    assert copied[0].prefix == "new"
    second = alice.send_results("page 1")
    assert (second.status, second.run, second.prefix) == (200, first.run, "append")


@pytest.mark.parametrize("scope", ["run", "user", "key"])
def test_one_keys_spend_is_neither_charged_nor_shown_to_another(provider, start, pair, scope):
    served = start(budgets={scope: {"max_usd" if scope == "run" else "max_usd_per_day": 0.5}})
    alice, bob = pair(served)
    provider.script(Reply("Dear.", usage=Usage(500_000, 1)))
    assert [alice.ask("Hi").code, alice.ask("More").code] == [None, "cost_budget"]
    seen = served.get("/v1/budget", headers=bearer(BOB, **bob.headers)).json()
    assert [seen[each]["total"]["spent_usd"] for each in (scope, "run", "key")] == [0, 0, 0]
    assert bob.ask("Hi").status == 200


def test_calls_in_flight_hold_nothing_of_anothers(provider, start, pair):
    provider.script(Reply(gate := Gate(), "Late."))
    alice, bob = pair(start(budgets={"key": {"max_in_flight": 1, "max_requests_per_minute": 1}}))
    with ThreadPoolExecutor() as pool:
        held = pool.submit(alice.ask, "Hi")
        gate.wait_for()
        step = bob.ask("Hi")
        gate.open()
    assert (step.status, held.result().status) == (200, 200)


def test_an_outcome_and_a_stop_reach_one_keys_run(gateway, pair):
    served = gateway({"keys": KEYS})
    alice, bob = pair(served)

    def report(key, accepted):
        return served.post("/v1/runs/same/outcome", headers=bearer(key), json={"accepted": accepted}).status_code

    alice.ask("Hi")
    assert (report(ALICE, True), report(BOB, False)) == (200, 404)
    bob.ask("Hi")
    assert report(BOB, False) == 200
    runs = [served.admin("GET", f"/admin/runs/same?key={key}").json() for key in KEYS]
    assert [run["outcome"] for run in runs] == ["accepted", "rejected"]
    served.admin("POST", "/admin/runs/same/stop?key=alice")
    assert (alice.ask("More").code, bob.ask("More").code) == ("not_permitted", None)


@pytest.mark.parametrize("path", ["runs", "runs/same?key=alice", "approvals", "budgets", "estimates", "keys"])
def test_a_key_opens_nothing_of_the_admins(shared_gateway, path):
    assert shared_gateway({"keys": KEYS}).admin("GET", f"/admin/{path}", token=BOB).status_code == 401


def test_an_approval_releases_only_the_call_of_the_key_that_asked(provider, start, pair):
    provider.always(Call("find", {"page": 1}, id="call_the_same_for_both"))
    served = start(tools={"rules": [{"tool": "find", "action": "approve"}], "approval_timeout_seconds": 30})

    def pending(count):
        return eventually(lambda: len(found := served.admin("GET", "/admin/approvals").json()) == count and found)

    with ThreadPoolExecutor() as pool:
        alice, bob = pair(served)
        hers = pool.submit(alice.ask, "Look it up.")
        [asked] = pending(1)
        his = pool.submit(bob.ask, "Look it up.")
        [other] = [each for each in pending(2) if each["id"] != asked["id"]]
        served.admin("POST", f"/admin/approvals/{asked['id']}/approve")
        assert hers.result().calls and not his.done()
        served.admin("POST", f"/admin/approvals/{other['id']}/deny")
    assert his.result().code == "tool_denied"


@pytest.mark.parametrize("session", SESSIONS)
def test_a_known_placeholder_gives_another_key_no_value(provider, shared_gateway, pair, session):
    alice, bob = pair(shared_gateway({"keys": KEYS}, policy={"pii": {"mask": True}}), SESSIONS[session])
    provider.always(lambda got: f"You are {PLACEHOLDER.findall(got.prompt)[0]}.")
    assert MAIL in alice.ask(f"I am {MAIL}").text
    placeholder = PLACEHOLDER.findall(provider.last.prompt)[0]
    bob.history = json.loads(json.dumps(alice.history).replace(MAIL, placeholder))
    assert bob.ask("Who am I?").text == f"You are {placeholder}."
    assert MAIL in alice.ask("Who am I?").text


def naming(dialect, stored):
    """Each place where a request can name a stored object, as fields to put into its body."""
    hello, file = {"role": "user", "content": "Hi"}, [{"type": "input_file", "file_id": stored}]

    def blocks(*content):
        return {"messages": [{"role": "user", "content": [*content, {"type": "text", "text": "Hi"}]}]}

    return {
        "chat": [blocks({"type": "file", "file": {"file_id": stored}}), {"audio": {"voice": {"id": stored}}}],
        "responses": [
            {"input": [{"role": "developer", "content": file}, hello]},
            {"input": [{"type": "function_call_output", "call_id": "c", "output": file}]},
            {"input": [{"type": "item_reference", "id": stored}, hello]},
            {"input": [{"type": "mcp_approval_response", "approve": True, "approval_request_id": stored}]},
            {"prompt_cache_options": {"comparison_response_id": stored}},
            {"conversation": {"id": stored}},
            {"prompt": {"id": "pmpt_1", "variables": {"page": file[0]}}},
            {"tools": [{"type": "file_search", "vector_store_ids": [stored]}]},
            {"tools": [{"type": "code_interpreter", "container": stored}]},
            {"tools": [{"type": "code_interpreter", "container": {"type": "auto", "file_ids": [stored]}}]},
        ],
        "messages": [
            blocks({"type": "document", "source": {"type": "file", "file_id": stored}}),
            blocks({"type": "container_upload", "file_id": stored}),
            {"diagnostics": {"previous_message_id": stored}},
            {"container": {"skills": [{"type": "custom", "skill_id": stored}]}},
        ],
        "gemini": [
            {"cachedContent": f"cachedContents/{stored}"},
            {"systemInstruction": {"parts": [{"fileData": {"fileUri": f"files/{stored}"}}]}},
            {"tools": [{"file_search": {"file_search_store_names": [f"fileSearchStores/{stored}"]}}]},
        ],
    }[dialect]


@pytest.fixture(params=[{"api_key": HELD_KEY}, {"headers": {"Authorization": HELD_KEY}}], ids=["api_key", "headers"])
def holding(request, provider, shared_gateway):
    """A gateway that holds the provider's key, and through which Alice has stored `object-1`."""
    config = {"providers": providers_at(provider.url, **request.param), "keys": KEYS}
    served = shared_gateway(
        config,
        policy={
            "passthrough": [
                "/v1/files*",
                "/v1/vector_stores*",
                "/v1/uploads*",
                "/v1/chat/completions*",
                "/v1/audio/voices",
            ]
        },
    )
    provider.side_calls["/v1/files"] = Raw(b'{"id": "object-1"}')
    assert served.post("/v1/files", headers=bearer(ALICE), content=b"upload").status_code == 200
    return served


def test_a_stored_object_is_refused_wherever_another_key_names_it(holding, one_agent, dialect):
    for fields in naming(dialect, "object-1"):
        alice, bob = (one_agent(holding, dialect=dialect, key=key) for key in (ALICE, BOB))
        assert [each.post(each.body("Hi") | fields).code for each in (alice, bob)] == [None, "not_permitted"], fields


def test_a_response_is_continued_only_by_the_key_that_got_it(holding, one_agent):
    alice, bob = (one_agent(holding, dialect="responses", key=key) for key in (ALICE, BOB))
    stored = {"previous_response_id": json.loads(alice.ask("Hi").raw)["id"]}
    assert [each.post(each.body("More") | stored).code for each in (alice, bob)] == [None, "not_permitted"]


@pytest.mark.parametrize(
    ("item", "code"), [("rs_0123456789abcdef", "not_permitted"), ("rs_0", None)], ids=["unique", "reused"]
)
def test_a_replys_item_is_replayed_only_by_the_key_that_got_it(provider, holding, one_agent, item, code):
    alice, bob = (one_agent(holding, dialect="responses", key=key) for key in (ALICE, BOB))
    hello, thought = {"role": "user", "content": "Hi"}, {"type": "reasoning", "id": item, "summary": []}
    provider.script(Raw(json.dumps({"id": "resp_1", "status": "completed", "output": [thought]}).encode()))
    alice.post(alice.body("Hi"))
    replay = {"input": [hello, thought, hello]}
    assert [each.post(each.body("Hi") | replay).code for each in (alice, bob)] == [None, code]


def test_a_stored_completion_is_seen_only_by_the_key_that_got_it(provider, holding, one_agent):
    made = json.loads(one_agent(holding, key=ALICE, extra={"store": True}).ask("Hi").raw)["id"]
    page = {"data": [{"id": made}], "first_id": made, "last_id": made, "has_more": False}
    provider.side_calls["/v1/chat/completions"] = Raw(json.dumps(page).encode())
    provider.side_calls[path := f"/v1/chat/completions/{made}/messages"] = Raw(b"{}")
    try:
        hers, his = (holding.get("/v1/chat/completions", headers=bearer(key)) for key in (ALICE, BOB))
    finally:
        del provider.side_calls["/v1/chat/completions"]
    assert hers.json() == page and his.status_code == 200 and made not in his.text
    assert [holding.get(path, headers=bearer(key)).status_code for key in (ALICE, BOB)] == [200, 403]


def test_a_key_held_for_another_provider_takes_no_object_from_its_maker(provider, gateway, one_agent):
    plain = providers_at(provider.url)["openai"]
    served = gateway({"providers": {"own": plain, "other": plain | {"api_key": HELD_KEY}}})
    alice = one_agent(served, dialect="responses", key=ALICE)
    provider.side_calls["/v1/conversations"] = Raw(b'{"id": "conv_1"}')
    served.post("/v1/conversations", headers=bearer(ALICE), json={})
    for stored in ({"previous_response_id": json.loads(alice.ask("Hi").raw)["id"]}, {"conversation": "conv_1"}):
        assert alice.post(alice.body("More") | stored).status == 200
    provider.side_calls["/v1/files"] = Raw(b'{"id": "file-1"}')
    served.post("/v1/files", headers=bearer(ALICE), content=b"upload")
    rotated = one_agent(served, key="the-next-key-of-alice")
    assert rotated.post(rotated.body("Hi") | naming("chat", "file-1")[0]).status == 200


def test_a_filtered_list_keeps_its_cursors_and_built_in_voices(provider, holding):
    cursors = {"first_id": "object-1", "last_id": "object-1", "has_more": True}
    provider.side_calls["/v1/files"] = Raw(json.dumps({"data": [{"id": "object-1"}], **cursors}).encode())
    provider.side_calls["/v1/audio/voices"] = Raw(b'{"voices": [{"id": "bella"}, {"id": "object-1"}]}')
    assert holding.get("/v1/files", headers=bearer(BOB)).json() == {"data": [], **cursors}
    assert holding.get("/v1/audio/voices", headers=bearer(BOB)).json() == {"voices": [{"id": "bella"}]}


def test_a_placeholder_for_a_key_garbles_no_error(provider, gateway, one_agent):
    provider.always(Failure(400, "model is required"))
    served = gateway({"providers": providers_at(provider.url, api_key="not required")})
    assert b"model is required" in one_agent(served).ask("Hi").raw


@pytest.mark.parametrize("scheme", ["Bearer", "bearer", "Api-Key"])
def test_a_key_in_a_header_is_hidden_without_its_scheme(provider, gateway, one_agent, scheme):
    served = gateway({"providers": providers_at(provider.url, headers={"authorization": f"{scheme} {HELD_HEADER}"})})
    provider.always(Failure(401, f"Wrong: {HELD_HEADER}"))
    assert b"Wrong: [provider key]" in one_agent(served).ask("Hi").raw


@pytest.mark.parametrize(("header", "status"), [("Authorization", 200), ("x-api-key", 401)])
def test_a_refused_key_leads_to_the_fallback_unless_it_is_the_callers(provider, gateway, one_agent, header, status):
    plain = providers_at(provider.url)["openai"]
    providers = {"a": plain | {"headers": {header: HELD_HEADER}}, "b": plain | {"api_key": HELD_KEY}}
    served = gateway({"providers": providers}, policy={"routes": [{"to": ["a/*", "b/*"]}]})
    provider.script(Failure(401, "No."))
    assert one_agent(served).ask("Hi").status == status


def test_an_outage_stops_a_call_that_names_a_file_but_no_agent_that_replays_its_items(provider, gateway, one_agent):
    with RedisServer() as redis:
        state = {"state": redis.url, "state_secret": "shared by the replicas of a test"}
        served = gateway({"providers": providers_at(provider.url, api_key=HELD_KEY), "keys": KEYS, **state})
        alice, speaker = (one_agent(served, dialect=each, key=ALICE) for each in ("responses", "chat"))
        alice.ask("Hi")
        redis.kill()
        assert alice.ask("More").status == 200 and b'"id":"msg_' in provider.last.body.replace(b" ", b"")
        assert speaker.post(speaker.body("Hi") | {"audio": {"voice": "alloy"}}).status == 200
        assert speaker.post(speaker.body("Hi") | naming("chat", "file-1")[0]).code == "state_unavailable"


def test_a_held_key_buys_no_unbilled_images(holding):
    assert holding.post("/v1/images/generations", headers=bearer(BOB), json={}).status_code == 403


@pytest.mark.parametrize("holder", ["message", "delta"])
def test_a_spoken_answer_is_heard_again_only_by_the_key_that_got_it(provider, holding, holder):
    def send(key, *history, **fields):
        body = {"model": "gpt-audio", "messages": [*history, {"role": "user", "content": "Say it."}], **fields}
        return holding.post("/v1/chat/completions", headers=bearer(key), json=body).status_code

    spoken = {"role": "assistant", "audio": {"id": f"audio_{holder}"}}
    answer = json.dumps({"id": "c", "choices": [{holder: spoken, "finish_reason": "stop"}]}).encode()
    stream = Raw(b"data: %b\n\ndata: [DONE]\n\n" % answer, headers={"content-type": "text/event-stream"})
    provider.script(stream if holder == "delta" else Raw(answer))
    assert send(ALICE, stream=holder == "delta", audio={"voice": "alloy", "format": "pcm16"}) == 200
    assert [send(key, {"role": "user", "content": "Hi"}, spoken) for key in (ALICE, BOB)] == [200, 403]


@pytest.mark.parametrize(
    ("path", "body"),
    [
        ("/v1/vector_stores", {"file_ids": ["object-1"]}),
        ("/v1/vector_stores", {"file_ids": ["object-2"]}),
        ("/v1/responses/input_tokens", {"model": "gpt-5", "input": [{"id": "object-1"}]}),
        ("/v1/messages/count_tokens", {"model": "claude-sonnet-4-5", "thread": {"previous_message_id": "object-1"}}),
        ("/v1/messages/count_tokens", {"model": "claude-sonnet-4-5", **naming("messages", "object-1")[0]}),
    ],
    ids=["into_a_store", "uploaded_in_parts", "counted_item", "counted_thread", "counted_file"],
)
def test_a_side_call_cannot_use_another_keys_object(provider, holding, path, body):
    for made, answer in (("uploads", {"id": "up-1"}), ("uploads/up-1/complete", {"file": {"id": "object-2"}})):
        provider.side_calls[f"/v1/{made}"] = Raw(json.dumps(answer).encode())
        holding.post(f"/v1/{made}", headers=bearer(ALICE), json={})
    provider.side_calls[path] = Raw(b"{}")
    assert [holding.post(path, headers=bearer(key), json=body).status_code for key in (ALICE, BOB)] == [200, 403]


def test_a_known_key_in_a_prompt_reaches_no_captured_content(gateway, provider, one_agent):
    own, held = "5f2a9c0e7b3d4186a0c9e1f2d3b4a596", "c41e8d07a2b94f63b5d0e7a1c8f3926d"
    config = {"providers": providers_at(provider.url, api_key=held), "keys": {"bot": {"secret": own}}}
    served = gateway({**config, "journal": {"content": True}})
    run = one_agent(served, key=own).ask(f"argv: run.py {own} {held}").run
    assert "argv: run.py [SECRET] [SECRET]" in served.admin("GET", f"/admin/runs/{run}").text


@pytest.fixture(params=["sqlite", "redis"])
def redis_if_used(request):
    """Its log of writes holds every value that was ever stored."""
    with RedisServer(durable=True) if request.param == "redis" else nullcontext() as server:
        yield server


def test_a_provider_that_quotes_its_keys_gets_them_into_no_response_log_span_or_row(
    provider, redis_if_used, gateway_process, otlp, one_agent
):
    providers = providers_at(provider.url, api_key=HELD_KEY, headers={"x-proxy-token": HELD_HEADER})
    env = {**otlp.env(), "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT": "SPAN_ONLY"}
    config = {"providers": providers, "keys": KEYS, "journal": {"content": True}, "limits": {"keep_alive_seconds": 0.1}}
    if redis_if_used:
        config |= {"state": f"{redis_if_used.url}?timeout=20", "state_secret": "shared by the replicas of a test"}
    served, quote = gateway_process(config, env=env), f"Wrong: {HELD_KEY} and {HELD_HEADER}"
    answers = [
        Failure(401, quote, headers={"www-authenticate": quote}),
        Raw(json.dumps({"error": {"message": quote}}).replace("/", "\\/").encode(), 500),
        Raw(b"", 307, {"location": f"/elsewhere?key={HELD_KEY}"}),
        Reply(StreamError(message=quote)),
        Reply("The answer is a long one, and it goes on. " * 9, StreamError(message=quote)),
        "All is well.",
    ]
    seen, cases = [], [(name, stream) for name in ("chat", "responses", "messages", "gemini") for stream in (0, 1)]
    for answer in answers:
        provider.always(answer)
        steps = [one_agent(served, dialect=name, stream=bool(stream), key=ALICE).ask("Hi") for name, stream in cases]
        seen += [step.raw + repr(step.headers.raw).encode() for step in steps]
    provider.side_calls["/v1/models"] = answers[0]
    listing = served.get("/v1/models", headers=bearer(ALICE))
    seen += [listing.content, repr(listing.headers.raw).encode(), served.get("/metrics").content]
    otlp.traces(len(answers) * len(cases))
    served.stop()

    folder = redis_if_used.directory if redis_if_used else served.data_dir
    stored = b"".join(path.read_bytes() for path in folder.rglob("*") if path.is_file())
    assert b"journal:1:chunk:" in stored
    seen += [served.log.encode(), *otlp.payloads, stored]
    assert provider.last.headers["x-proxy-token"] == HELD_HEADER and b"Wrong: [provider key]" in seen[0]
    assert not [each for each in seen if b"provider-key-0123" in each or HELD_HEADER.encode() in each]
