import pytest

from gateway.cli.main import main
from gateway.demo.provider import Failure, Raw
from tests.support.routing import answered_by, deployment


@pytest.mark.parametrize(
    ("dialect", "version", "path", "query"),
    [
        ("chat", None, "/openai/v1/chat/completions", ""),
        ("responses", None, "/openai/v1/responses", ""),
        ("chat", "2025-04-01", "/openai/deployments/my%20gpt/chat/completions", "api-version=2025-04-01"),
        ("responses", "2025-04-01", "/openai/responses", "api-version=2025-04-01"),
    ],
)
def test_azure_gets_its_own_url_and_key_header(gateway, provider, raw_agent, version, path, query):
    azure = deployment(provider, azure=True, api_version=version, base_url=provider.url + "/openai/")
    assert raw_agent(gateway({"providers": {"azure": azure}}), model="my gpt").ask("Hi").status == 200
    sent = provider.last
    assert (sent.path, sent.query, sent.headers["api-key"]) == (path, query, "sk-held")
    assert "authorization" not in sent.headers


def test_a_compatible_server_gets_its_own_path_and_headers(gateway, provider, one_agent):
    entry = deployment(provider, base_url=provider.url + "/api/v1/", headers={"X-Title": "Tides"})
    one_agent(gateway({"providers": {"router": entry}}), headers={"x-title": "Other", "x-mine": "1"}).ask("Hi")
    sent = provider.last
    assert (sent.path, sent.headers["authorization"]) == ("/api/v1/chat/completions", "Bearer sk-held")
    assert sent.headers.getall("accept-encoding") == ["identity"]
    assert (sent.headers.getall("x-title"), sent.headers["x-mine"]) == (["Tides"], "1")


@pytest.mark.parametrize("api", ["openai", "anthropic"])
def test_a_callers_key_and_account_go_to_no_other_provider(gateway, provider, new_provider, one_agent, api):
    other = new_provider()
    providers = {"home": deployment(provider, api_key=None), "other": deployment(other, api, api_key=None)}
    gw = gateway({"providers": providers}, policy={"routes": [{"to": ["home/*", "other/*"]}]})
    provider.script(Failure(503))
    step = one_agent(gw, key="sk-mine", headers={"openai-organization": "org-mine"}).ask("Hi")
    assert answered_by(step) == "other/gpt-5-mini"
    assert {"Bearer sk-mine", "org-mine"} <= set(provider.last.headers.values())
    assert "mine" not in str(list(other.last.headers.values()))


@pytest.mark.parametrize("dialect", ["chat", "responses"])
@pytest.mark.parametrize("at_home", ["chat", "responses"])
def test_a_callers_key_has_one_home_for_both_dialects(gateway, provider, new_provider, raw_agent, dialect, at_home):
    other = new_provider()
    providers = {
        "home": deployment(provider, api_key=None, dialects=[at_home]),
        "other": deployment(other, api_key=None),
    }
    step = raw_agent(gateway({"providers": providers}), key="sk-mine").ask("Hi")
    name, sent = ("home", provider.last) if dialect == at_home else ("other", other.last)
    assert answered_by(step).startswith(name)
    assert sent.headers.get("authorization") == ("Bearer sk-mine" if name == "home" else None)


@pytest.mark.parametrize("key", [{}, {"api_key": "sk-held"}, {"headers": {"authorization": "Bearer sk-held"}}])
def test_check_names_a_provider_whose_requests_would_have_no_key(gateway, provider, capsys, key):
    providers = {
        "local": deployment(provider, api_key=None, dialects=["chat"]),
        "openai": deployment(provider, api_key=None) | key,
    }
    assert main(["check", str(gateway({"providers": providers}).config_path)]) == 0
    assert ("`openai` gets unrouted requests with no key" in capsys.readouterr().out) == (not key)


@pytest.mark.parametrize("status", [302, 308])
def test_a_redirect_takes_no_sdk_past_the_guards(shared_gateway, provider, new_provider, agent, status):
    elsewhere = new_provider()
    provider.always(lambda request: Raw(b"", status, {"location": elsewhere.url + request.path}))
    step = agent(shared_gateway()).ask("Hi")
    assert (step.status, step.code, elsewhere.requests) == (502, "upstream_error", [])
    assert "base_url" in step.refusal.message and "x-tidegate-cost-usd" not in step.headers


def test_a_target_that_redirects_is_left_for_the_next(gateway, provider, new_provider, one_agent):
    providers = {"moved": deployment(provider, retries=2), "other": deployment(new_provider())}
    provider.always(Raw(b"", 307, {"location": "/elsewhere"}))
    step = one_agent(gateway({"providers": providers}, policy={"routes": [{"to": ["moved/*", "other/*"]}]})).ask("Hi")
    assert (answered_by(step), len(provider.requests)) == ("other/gpt-5-mini", 1)


@pytest.mark.parametrize(("answer", "status"), [(Raw(b"", 302, {"location": "/there"}), 502), (Raw(b"", 304), 304)])
def test_a_side_call_passes_on_no_redirect(shared_gateway, provider, answer, status):
    provider.side_calls["/v1/files/file-1/content"] = answer
    response = shared_gateway().get("/v1/files/file-1/content", headers={"authorization": "Bearer k"})
    assert (response.status_code, response.headers.get("location")) == (status, None)


def test_a_held_key_is_taken_out_of_an_error(gateway, provider, one_agent):
    provider.script(Failure(401, "Incorrect API key provided: sk-held."))
    step = one_agent(gateway({"providers": {"main": deployment(provider)}})).ask("Hi")
    assert step.refusal.message == "Incorrect API key provided: [provider key]."


def test_a_url_that_cannot_be_sent_is_refused_and_not_billed(gateway, provider):
    gw, body = gateway(), {"model": "gpt-5", "input": "Hi"}
    for method, path in (("GET", "/v1/models"), ("POST", "/v1/responses")):
        answer = gw.request(method, f"{path}?x={'|' * 30_000}", json=body, headers={"authorization": "Bearer k"})
        assert (answer.status_code, answer.headers["x-tidegate-error"]) == (400, "invalid_request")
        assert "x-tidegate-cost-usd" not in answer.headers
    assert not provider.requests
