import pytest

from tests.support.gateways import ADMIN_TOKEN, providers_at
from tests.support.waiting import eventually

BOT, OWN, HELD = "the-secret-of-the-bot", "sk-the-callers-own", "sk-held-by-the-gateway"
KEYS = {"keys": {"bot": {"secret": BOT}}}
HOLDING = {**KEYS, "providers": providers_at("${PROVIDER_URL}", api_key=HELD)}
CHAT = {"model": "gpt-5-mini", "messages": [{"role": "user", "content": "Hi"}]}


def seen(provider):
    return f"{list(provider.last.headers.items())} {provider.last.query}"


def test_a_key_is_exchanged_for_the_providers(shared_gateway, provider, agent):
    gw = shared_gateway(HOLDING)
    assert agent(gw, key=BOT).ask("Hi").status == 200
    assert HELD in seen(provider) and BOT not in seen(provider)
    assert agent(gw, key=OWN).ask("Hi").refusal[:2] == (401, "invalid_key")
    assert len(provider.requests) == 1


def test_without_keys_the_callers_own_is_forwarded(shared_gateway, provider, one_agent, dialect):
    assert one_agent(shared_gateway(), dialect=dialect, key=OWN).ask("Hi").status == 200
    assert OWN in seen(provider)


def test_a_caller_can_bring_both_keys(shared_gateway, provider, one_agent, dialect):
    both = one_agent(shared_gateway(KEYS), dialect=dialect, key=OWN, headers={"x-tidegate-key": BOT})
    assert both.ask("Hi").status == 200
    assert OWN in seen(provider) and BOT not in seen(provider)


@pytest.mark.parametrize(
    ("headers", "query"),
    [
        ({"authorization": f"bearer  {BOT}"}, ""),
        ({"x-api-key": BOT, "authorization": f"Bearer {OWN}"}, ""),
        ({"api-key": BOT, "x-goog-api-key": BOT, "x-tidegate-key": f"Bearer {BOT}"}, ""),
        ([("x-api-key", BOT), ("x-api-key", OWN)], ""),
        ({}, f"?a=1&key={BOT}"),
        ({"x-tidegate-key": BOT, "authorization": f"Bearer {ADMIN_TOKEN}", "x-api-key": "tg_live_unknown"}, ""),
    ],
)
def test_no_secret_of_the_gateway_reaches_the_provider(shared_gateway, provider, headers, query):
    assert shared_gateway(KEYS).post(f"/v1/chat/completions{query}", json=CHAT, headers=headers).status_code == 200
    assert not any(secret in seen(provider) for secret in (BOT, ADMIN_TOKEN, "tg_live_"))


@pytest.mark.parametrize(
    ("config", "headers", "reason"),
    [
        (KEYS, {}, "needs a key"),
        (KEYS, {"authorization": f"Bearer {BOT.upper()}"}, "does not know"),
        (KEYS, {"authorization": b"Bearer \xff\xfe"}, "does not know"),
        (KEYS, {"authorization": f"Bearer {BOT}", "x-tidegate-key": "wrong"}, "does not know"),
        (KEYS, {"authorization": f"Bearer {ADMIN_TOKEN}"}, "admin token"),
        (None, {"authorization": f"Bearer {ADMIN_TOKEN}"}, "admin token"),
        (None, {"authorization": "Bearer tg_live_of_another_gateway"}, "does not know"),
        ({"require_keys": True}, {"authorization": f"Bearer {OWN}"}, "does not know"),
    ],
)
def test_others_are_told_why_they_are_refused(shared_gateway, provider, config, headers, reason):
    gw = shared_gateway(config)
    for response in (
        gw.post("/v1/chat/completions", json=CHAT, headers=headers),
        gw.get("/v1/models", headers=headers),
    ):
        assert response.status_code == 401 and reason in response.json()["error"]["message"]
    assert not provider.requests


@pytest.mark.parametrize(
    "headers", [{"origin": "https://pages.example"}, {"origin": "null"}, {"sec-fetch-site": "cross-site"}]
)
def test_another_sites_page_cannot_call(shared_gateway, provider, headers):
    response = shared_gateway().post("/v1/chat/completions", json=CHAT, headers=headers)
    assert response.status_code == 403 and "access-control-allow-origin" not in response.headers
    assert not provider.requests


def test_observe_mode_does_not_open_the_gateway(gateway, one_agent):
    assert one_agent(gateway(KEYS, policy={"mode": "observe"})).ask("Hi").status == 401


def test_removing_the_last_configured_key_ends_it_and_opens_nothing(gateway, one_agent):
    gw = gateway(KEYS)
    gw.write_config()
    eventually(lambda: one_agent(gw, key=BOT).ask("Hi").status == 401)
    assert one_agent(gw, key=OWN).ask("Hi").status == 401


def test_an_end_users_name_has_a_limit(shared_gateway, one_agent):
    step = one_agent(shared_gateway(), headers={"x-tidegate-user": "u" * 257}).ask("Hi")
    assert step.status == 400 and "256" in step.refusal.message
