"""Embeddings, model lists, token counts, and the endpoints that cannot be policed."""

from decimal import Decimal

import openai
import pytest

from gateway.demo.provider import Hangup, Raw
from tests.support.gateways import providers_at
from tests.support.money import Meter
from tests.support.sdks import sdk_client

KEY = "tg-support-0123456789abcdef0123"
BEARER = {"authorization": f"Bearer {KEY}"}
KEYED = {
    "providers": providers_at("${PROVIDER_URL}", api_key="sk-held-by-gateway"),
    "keys": {"bot": {"secret": KEY}},
    "prices": {"embedder": {"input": 2.0, "output": 0}, "compactor": {"input": 0, "output": 4.0}},
}
MESSAGES = [{"role": "user", "content": "Hello"}]


@pytest.fixture(params=[None, KEYED], ids=["callers-key", "held-key"])
def either(request, shared_gateway):
    return shared_gateway(request.param)


def clients(gateway):
    return (sdk_client(dialect, gateway.url, KEY) for dialect in ("chat", "messages", "gemini"))


def test_each_sdk_gets_its_own_providers_models(either):
    gpt, claude, gemini = clients(either)

    assert "gpt-5" in [model.id for model in gpt.models.list()]
    assert gpt.models.retrieve("gpt-5").id == "gpt-5"
    assert "claude-haiku-4-5" in [model.id for model in claude.models.list()]
    assert "models/gemini-2.5-pro" in [model.name for model in gemini.models.list()]


def test_token_counts_pass(either):
    gpt, claude, gemini = clients(either)

    assert gpt.responses.input_tokens.count(model="gpt-5", input=MESSAGES).input_tokens == 10
    assert claude.messages.count_tokens(model="claude-haiku-4-5", messages=MESSAGES).input_tokens == 10
    assert gemini.models.count_tokens(model="gemini-2.5-pro", contents="Hello").total_tokens > 0


def test_embeddings_are_billed(provider, shared_gateway):
    gpt, _, _ = clients(gateway := shared_gateway(KEYED))
    meter = Meter(gateway)

    result = gpt.embeddings.create(model="embedder", input=["tide" * 300, "gate" * 200])

    assert [each.embedding for each in result.data] == [[0.5, -0.5, 0.5, -0.5]] * 2
    assert meter.reaches(Decimal("0.001"))


def test_gemini_embeddings_report_no_usage_and_are_still_not_free(shared_gateway):
    _, _, gemini = clients(gateway := shared_gateway(KEYED))
    meter = Meter(gateway)

    assert len(gemini.models.embed_content(model="embedder", contents="tide " * 400).embeddings[0].values) == 4
    meter.reaches(0.0004)
    assert meter.read() < 0.005


def test_gemini_embeddings_and_their_key_go_to_the_gemini_provider(provider, new_provider, gateway):
    google = new_provider()
    providers = providers_at(provider.url) | {"gemini": providers_at(google.url)["gemini"]}
    _, _, gemini = clients(gateway({"providers": providers}))

    gemini.models.embed_content(model="embedder", contents="tide")

    assert (provider.requests, google.last.headers["x-goog-api-key"]) == ([], KEY)


@pytest.mark.parametrize("query", ["key=AIza-own&pageSize=5", "pageSize=5&key=AIza-own"])
def test_a_key_anywhere_in_the_query_goes_to_the_gemini_provider(provider, new_provider, gateway, query):
    google = new_provider()
    providers = providers_at(provider.url) | {"gemini": providers_at(google.url)["gemini"]}

    gateway({"providers": providers}).get(f"/v1/models?{query}")

    assert ([each.query for each in provider.requests], [each.query for each in google.requests]) == ([], [query])


def test_embeddings_are_budgeted(provider, gateway):
    gpt, _, _ = clients(gateway(KEYED, policy={"budgets": {"key": {"max_usd_per_day": 0.001}}}))

    with pytest.raises(openai.APIStatusError) as refused:
        gpt.embeddings.create(model="embedder", input="tide " * 5000)

    assert (refused.value.status_code, refused.value.code, provider.requests) == (402, "cost_budget", [])


def test_an_anthropic_key_without_a_version_goes_to_the_anthropic_provider(provider, new_provider, gateway):
    claude = new_provider()
    providers = providers_at(provider.url) | {"anthropic": providers_at(claude.url)["anthropic"]}

    gateway({"providers": providers}).get("/v1/models", headers={"x-api-key": "sk-ant-own"})

    assert (provider.requests, claude.last.headers["x-api-key"]) == ([], "sk-ant-own")


def test_provider_side_compaction_is_billed(shared_gateway):
    gpt, _, _ = clients(gateway := shared_gateway(KEYED))
    meter = Meter(gateway)

    assert gpt.responses.compact(model="compactor", input=MESSAGES).usage.output_tokens == 100
    assert meter.reaches(Decimal("0.0004"))


@pytest.mark.parametrize("call", ["POST /v1/embeddings", "GET /v1/models", "POST /v1/messages/count_tokens"])
def test_side_calls_need_a_key(provider, shared_gateway, call):
    response = shared_gateway(KEYED).request(*call.split(), json={"model": "embedder", "input": "tide"})
    assert (response.status_code, response.headers["x-tidegate-error"], provider.requests) == (401, "invalid_key", [])


@pytest.mark.parametrize(
    "path",
    [
        "/v1/batches",
        "/v1/completions",
        "/v1/messages/batches",
        "/v1beta/interactions",
        "/v1beta/models/gemini-2.5-pro:batchGenerateContent",
    ],
)
def test_generation_that_cannot_be_policed_is_refused(provider, either, path):
    response = either.post(path, json={"model": "gpt-5"}, headers=BEARER)

    assert (response.status_code, response.headers["x-tidegate-error"]) == (400, "unsupported_route")
    assert provider.requests == []


@pytest.mark.parametrize(
    "path", ["/v1/chat/completions/", "/v1//chat/completions", "/v1/chat/%63ompletions", "/v1/files/%2e%2e/responses"]
)
def test_another_spelling_of_a_path_is_no_way_around_the_policy(provider, shared_gateway, path):
    gateway = shared_gateway(policy={"budgets": {"request": {"max_input_tokens": 10}}})
    prompt = [{"role": "user", "content": "tide " * 500}]

    response = gateway.post(path, json={"model": "gpt-5", "messages": prompt, "input": prompt}, headers=BEARER)

    assert response.is_client_error and provider.requests == []


@pytest.mark.parametrize("path", ["/chat/completions", "/v1/v1/messages", "/v1/v1beta/models/m:generateContent"])
def test_a_wrong_base_url_is_named_as_the_cause(shared_gateway, path):
    response = shared_gateway().post(path, json={}, headers=BEARER)
    assert response.status_code == 404 and "base URL" in response.text


def test_a_websocket_upgrade_gets_426(provider, shared_gateway):
    upgrade = {"connection": "Upgrade", "upgrade": "websocket", "sec-websocket-version": "13"}
    headers = {**BEARER, **upgrade, "sec-websocket-key": "dGlkZWdhdGUtdGVzdC0wMQ=="}
    assert (shared_gateway().get("/v1/responses", headers=headers).status_code, provider.requests) == (426, [])


def test_files_pass_only_under_the_callers_own_key(provider, shared_gateway):
    provider.side_calls["/v1/files"] = Raw(b'{"object": "list", "data": []}')

    held = shared_gateway(KEYED).get("/v1/files", headers=BEARER)
    assert held.is_client_error and "x-tidegate-error" in held.headers and provider.requests == []

    assert shared_gateway().get("/v1/files", headers=BEARER).content == b'{"object": "list", "data": []}'


def test_a_model_call_with_the_wrong_method_is_told_to_use_post(shared_gateway):
    message = shared_gateway(KEYED).get("/v1/chat/completions", headers=BEARER).json()["error"]["message"]
    assert "use POST" in message and "passthrough" not in message


def test_a_download_that_breaks_off_is_an_error_and_not_a_shorter_file(shared_gateway, provider):
    provider.side_calls["/v1/files/file-1/content"] = Raw([b'{"line": 1}\n', Hangup()])
    with sdk_client("chat", shared_gateway().url, KEY) as client, pytest.raises(openai.APIConnectionError):
        client.files.content("file-1")


ROUTED = {
    "models": ["gemini-2.5-flash", "gemini-embedding-001", "gpt-5-mini"],
    "routes": [
        {"model": "quick", "to": ["gemini/gemini-2.5-flash"]},
        {"model": "vectors", "to": ["gemini/gemini-embedding-001"]},
        {"model": "claude-*", "to": ["openai/gpt-5-mini"]},
    ],
}


def test_geminis_counts_and_embeddings_follow_the_routes(shared_gateway, provider):
    *_, gemini = clients(shared_gateway(policy=ROUTED))

    assert gemini.models.count_tokens(model="quick", contents="Hello").total_tokens
    assert provider.last.path.endswith("/models/gemini-2.5-flash:countTokens")
    assert len(gemini.models.embed_content(model="vectors", contents=["a", "b"]).embeddings) == 2
    assert "/models/gemini-embedding-001:" in provider.last.path
    assert [each["model"] for each in provider.last.json["requests"]] == ["models/gemini-embedding-001"] * 2


def test_a_model_outside_the_list_cannot_be_looked_up(shared_gateway):
    gpt, *_ = clients(shared_gateway(policy=ROUTED))

    assert gpt.models.retrieve("gpt-5-mini").id == "gpt-5-mini"
    with pytest.raises(openai.PermissionDeniedError):
        gpt.models.retrieve("gpt-5")


@pytest.mark.parametrize(("model", "code"), [("claude-haiku-4-5", "unsupported_route"), ("other", "not_permitted")])
def test_a_count_that_no_permitted_provider_could_make_is_refused(shared_gateway, provider, model, code):
    headers = {"x-api-key": KEY, "anthropic-version": "2023-06-01"}
    body = {"model": model, "messages": MESSAGES}
    response = shared_gateway(policy=ROUTED).post("/v1/messages/count_tokens", json=body, headers=headers)

    assert (response.headers["x-tidegate-error"], provider.requests) == (code, [])


def test_a_stored_reply_cannot_be_streamed_past_the_guards(shared_gateway, provider):
    response = shared_gateway().get("/v1/responses/resp_1?stream=true", headers=BEARER)

    assert (response.headers["x-tidegate-error"], provider.requests) == ("unsupported_route", [])
