import hashlib
from urllib.parse import quote

import pytest

from tests.support.waiting import eventually

VIEWER = "viewer-token-for-tests-0123456789"
CONFIG = {
    "keys": {name: {"secret": f"{name}-secret-0123456789abcdef"} for name in ("shop", "desk")},
    "admin_tokens": {"vic": {"token": VIEWER, "role": "viewer"}},
    "policies": {"default": {"pii": {"mask": True}}},
}
KIM = "team/kim lee"


@pytest.fixture
def started(gateway):
    return gateway(CONFIG)


@pytest.fixture
def clients(started, one_agent):
    """Three conversations whose records each hold a masked address."""
    made = [
        one_agent(started, key=CONFIG["keys"][key]["secret"], headers={"x-tidegate-user": user})
        for key, user in (("shop", KIM), ("desk", KIM), ("shop", "lee"))
    ]
    for index, client in enumerate(made):
        assert "pii_masked" in client.ask(f"Write to person{index}@corp.io.").flags
    return made


def lost(clients):
    return ["edit_record_lost" in client.ask("And then?").flags for client in clients]


def test_a_conversation_is_erased_and_can_go_on(provider, started, clients):
    path = f"/admin/runs/{clients[0].steps[0].run}"
    run = eventually(lambda: (found := started.admin("GET", path)).is_success and found.json())
    target = f"/admin/conversations/{run['conversation']}"
    assert started.admin("DELETE", target, params={"key": "desk"}).json() == {"edit_records": 0, "steps": 0}
    assert started.admin("DELETE", target, params={"key": run["key"]}).json() == {"edit_records": 1, "steps": 1}
    assert started.admin("GET", path).status_code == 404
    assert lost(clients) == [True, False, False]
    assert not any("corp.io" in request.prompt for request in provider.requests)


@pytest.mark.parametrize(("query", "expected"), [({}, [True, True, False]), ({"key": "desk"}, [False, True, False])])
def test_an_end_user_is_erased_under_one_key_or_all(started, clients, query, expected):
    erased = started.admin("DELETE", f"/admin/users/{quote(KIM)}", params=query).json()
    assert erased == {"edit_records": sum(expected), "steps": sum(expected)}
    assert lost(clients) == expected
    (entry,) = started.admin("GET", "/admin/audit").json()
    assert (entry["action"], entry["target"]) == ("user.erase", hashlib.sha256(KIM.encode()).hexdigest())


def test_erasure_needs_an_admin_and_a_name(started, clients):
    assert started.admin("DELETE", "/admin/users/lee", token=VIEWER).status_code == 403
    assert started.admin("DELETE", "/admin/conversations/c?key=shop", token=VIEWER).status_code == 403
    assert started.admin("DELETE", "/admin/users/").status_code == 422
    assert "key" in started.admin("DELETE", "/admin/conversations/c").json()["detail"]
    assert lost(clients) == [False] * 3
