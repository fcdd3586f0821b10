import json
from datetime import UTC, datetime, timedelta

import pytest

from tests.support.gateways import ADMIN_TOKEN
from tests.support.keys import create_key, tidegate
from tests.support.money import PRICED
from tests.support.waiting import eventually

CONFIG = {
    **PRICED,
    "keys": {"fixed": {"secret": "from-the-config"}},
    "policies": {"short": {"budgets": {"run": {"max_iterations": 1}}}},
}


@pytest.fixture
def gw(shared_gateway):
    return shared_gateway(CONFIG)


def test_a_key_has_its_policy_until_that_is_changed(gw, one_agent):
    secret = create_key(gw, "brief", policy="short", team="support", attributes={"workspace": "w-7"})

    def second_step(run):
        caller = one_agent(gw, key=secret, headers={"x-tidegate-run": run})
        return [caller.ask("Hi"), caller.ask("And then?")][1]

    assert second_step("a").code == "iteration_limit"
    assert gw.admin("PATCH", "/admin/keys/brief", json={"policy": "defualt"}).status_code == 422
    changed = gw.admin("PATCH", "/admin/keys/brief", json={"policy": "default"}).json()
    assert (changed["team"], changed["attributes"]) == ("support", {"workspace": "w-7"})
    assert second_step("b").status == 200
    listed = gw.admin("GET", "/admin/keys")
    assert changed in listed.json() and changed["hint"] == secret[-4:]
    assert not any(text in listed.text for text in (secret, "from-the-config", "digest"))


def test_a_key_expires_and_can_be_extended(gw, one_agent):
    secret = create_key(gw, "trial", expires_at=(datetime.now(UTC) + timedelta(days=1)).isoformat())
    assert one_agent(gw, key=secret).ask("Hi").status == 200
    gw.admin("PATCH", "/admin/keys/trial", json={"expires_at": (datetime.now(UTC) + timedelta(seconds=1)).isoformat()})
    assert "expired" in eventually(lambda: one_agent(gw, key=secret).ask("Hi").refusal).message
    assert gw.admin("PATCH", "/admin/keys/trial", json={"expires_at": None}).json()["status"] == "active"
    assert one_agent(gw, key=secret).ask("Hi").status == 200


def test_an_old_secret_ends_with_the_overlap_and_the_run_goes_on(gw, one_agent):
    old, run = create_key(gw, "rotated", policy="short"), {"x-tidegate-run": "r"}
    assert one_agent(gw, key=old, headers=run).ask("Hi").status == 200
    new = gw.admin("POST", "/admin/keys/rotated/rotate", json={"overlap_seconds": 0.5}).json()["secret"]
    assert "rotated" in eventually(lambda: one_agent(gw, key=old).ask("Hi").refusal).message
    assert one_agent(gw, key=new, headers=run).ask("More").code == "iteration_limit"


def test_a_revocation_is_final(gw):
    create_key(gw, "gone")
    revoked = gw.admin("POST", "/admin/keys/gone/revoke").json()
    assert gw.admin("POST", "/admin/keys/gone/revoke").json() == revoked
    assert {gw.admin("POST", f"/admin/keys/gone/{action}").status_code for action in ("resume", "rotate")} == {409}
    assert gw.admin("POST", "/admin/keys", json={"name": "gone"}).status_code == 409


def test_a_configured_key_can_be_paused_and_stays_revoked_until_its_secret_changes(gateway, one_agent):
    gw = gateway(CONFIG)
    for action, status in (("pause", 403), ("resume", 200), ("revoke", 401)):
        gw.admin("POST", f"/admin/keys/fixed/{action}")
        assert one_agent(gw, key="from-the-config").ask("Hi").status == status
    gw.write_config({"keys": {"fixed": {"secret": "a-new-secret"}}})
    eventually(lambda: one_agent(gw, key="a-new-secret").ask("Hi").status == 200)
    assert one_agent(gw, key="from-the-config").ask("Hi").status == 401


def test_a_key_whose_policy_is_gone_does_not_fall_back(gateway, one_agent):
    gw = gateway(CONFIG)
    secret = create_key(gw, "orphan", policy="short")
    gw.write_config()
    assert "no longer has" in eventually(lambda: one_agent(gw, key=secret).ask("Hi").refusal).message


@pytest.mark.parametrize(
    ("method", "path", "body", "status", "reason"),
    [
        ("POST", "", {"name": "a/b"}, 422, "letters, digits"),
        ("POST", "", {"name": "\ud800"}, 422, "name"),
        ("POST", "", {"name": "a", "polcy": "short"}, 422, "polcy"),
        ("POST", "", {"name": "a", "policy": "shrot"}, 422, "did you mean `short`"),
        ("POST", "", {"name": "a", "policy": "\ud800"}, 422, "policy"),
        ("POST", "", {"name": "a", "expires_at": "2020-01-01T00:00:00Z"}, 422, "has passed"),
        ("POST", "", {"name": "a", "expires_at": "9999-12-31T23:59:59-12:00"}, 422, "year"),
        ("POST", "", {"name": "a", "attributes": {"a": float("nan")}}, 422, "attributes"),
        ("POST", "", {"name": "a", "attributes": {"a": "\ud800"}}, 422, "attributes"),
        ("POST", "", {"name": "a", "attributes": {"a": json.loads("[" * 300 + "]" * 300)}}, 422, "deeper"),
        ("POST", "", {"name": "a", "attributes": {"a": "x" * 20_000}}, 422, "16384"),
        ("POST", "", {"name": "a", "attributes": {"a": "x" * 2**20}}, 413, "limit"),
        ("POST", "", {"name": "fixed"}, 409, "taken"),
        ("POST", "/fixed/rotate", {}, 409, "config file"),
        ("POST", "/nobody/rotate", {"overlap_seconds": -1}, 422, "overlap_seconds"),
        ("POST", "/nobody/pause", {}, 404, "no key"),
        ("GET", "/nobody", {}, 404, "no key"),
        ("PATCH", "/fixed", {"policy": "short"}, 409, "config file"),
        ("PATCH", "/fixed", {}, 422, "at least one"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_input_names_its_cause(gw, method, path, body, status, reason):
    headers = {"authorization": f"Bearer {ADMIN_TOKEN}", "content-type": "application/json"}
    response = gw.request(method, f"/admin/keys{path}", content=json.dumps(body), headers=headers)
    assert response.status_code == status and reason in response.json()["detail"]
    assert gw.admin("GET", "/admin/keys/a").status_code == 404


@pytest.mark.parametrize(
    "ending", [("POST", "fixed/revoke", None), ("PATCH", "fixed", {"expires_at": "2001-01-01T00:00:00Z"})]
)
def test_a_rollback_of_the_config_revives_no_secret(gateway, one_agent, ending):
    gw, (method, path, body) = gateway(CONFIG), ending
    gw.admin(method, f"/admin/keys/{path}", json=body).raise_for_status()
    gw.write_config({"keys": {"fixed": {"secret": "a-new-secret"}}})
    eventually(lambda: one_agent(gw, key="a-new-secret").ask("Hi").status == 200)
    for action in ("pause", "resume"):
        gw.admin("POST", f"/admin/keys/fixed/{action}")

    gw.write_config(CONFIG)

    eventually(lambda: one_agent(gw, key="a-new-secret").ask("Hi").status == 401)
    assert one_agent(gw, key="from-the-config").ask("Hi").status == 401


@pytest.mark.parametrize("name", ["fixed", "virtual"])
def test_a_revoked_secret_stays_revoked_under_another_name(gateway, one_agent, name):
    gw = gateway(CONFIG)
    created = gw.admin("POST", "/admin/keys", json={"name": "virtual"}).json()
    secret = {"fixed": "from-the-config", "virtual": created["secret"]}[name]
    gw.admin("POST", f"/admin/keys/{name}/revoke")
    gw.write_config({"keys": {"renamed": {"secret": secret}}})
    eventually(lambda: gw.admin("GET", "/admin/keys/renamed").status_code == 200)
    assert gw.admin("POST", "/admin/keys/renamed/resume").status_code == 409
    assert "is revoked" in one_agent(gw, key=secret).ask("Hi").refusal.message


def test_revoking_a_copy_in_the_config_revokes_the_virtual_secret(gateway, one_agent):
    gw = gateway(CONFIG)
    secret = gw.admin("POST", "/admin/keys", json={"name": "virtual"}).json()["secret"]
    gw.write_config({"keys": {"copy": {"secret": secret}}})
    eventually(lambda: gw.admin("POST", "/admin/keys/copy/revoke").status_code == 200)
    gw.write_config(CONFIG)
    eventually(lambda: gw.admin("GET", "/admin/keys/copy").status_code == 404)
    assert gw.admin("GET", "/admin/keys/virtual").json()["status"] == "revoked"
    assert one_agent(gw, key=secret).ask("Hi").status == 401
    rotation = tidegate("keys", "rotate", "virtual", "--config", gw.config_path)
    assert rotation.returncode and "is revoked" in rotation.stderr


def test_a_secret_from_before_a_rotation_stays_revoked_when_the_config_takes_its_name(gateway, one_agent):
    gw = gateway()
    old = create_key(gw, "bot")
    for action in ("rotate", "revoke"):
        gw.admin("POST", f"/admin/keys/bot/{action}").raise_for_status()
    gw.write_config({"keys": {"bot": {"secret": "a-new-secret"}}})
    eventually(lambda: gw.admin("POST", "/admin/keys/bot/resume").status_code == 200)
    gw.write_config({"keys": {"bot": {"secret": old}}})
    eventually(lambda: one_agent(gw, key="a-new-secret").ask("Hi").status == 401)
    assert one_agent(gw, key=old).ask("Hi").status == 401


def test_a_configured_key_keeps_the_revocation_of_the_virtual_key_that_it_hides(gateway, one_agent):
    gw = gateway(CONFIG)
    secret = gw.admin("POST", "/admin/keys", json={"name": "bot"}).json()["secret"]
    gw.admin("POST", "/admin/keys/bot/revoke")
    gw.write_config({"keys": {"bot": {"secret": "a-new-secret"}}})
    eventually(lambda: gw.admin("POST", "/admin/keys/bot/resume").status_code == 200)
    gw.write_config({"keys": {"bot": {"secret": secret}}})
    eventually(lambda: one_agent(gw, key="a-new-secret").ask("Hi").status == 401)
    assert one_agent(gw, key=secret).ask("Hi").status == 401


def test_a_virtual_keys_name_stays_taken_after_a_configured_key_has_replaced_it(gateway, one_agent):
    gw = gateway(CONFIG)
    secret = create_key(gw, "bot")
    gw.write_config({"keys": {"bot": {"secret": "a-new-secret"}, "other": {"secret": "another-secret"}}})
    eventually(lambda: one_agent(gw, key="a-new-secret").ask("Hi").status == 200)
    for path in ("bot/pause", "bot/resume", "other/resume"):
        gw.admin("POST", f"/admin/keys/{path}").raise_for_status()

    gw.write_config(CONFIG)
    eventually(lambda: gw.admin("GET", "/admin/keys/other").status_code == 404)

    assert one_agent(gw, key=secret).ask("Hi").status == 401
    assert gw.admin("POST", "/admin/keys", json={"name": "bot"}).status_code == 409
    assert gw.admin("POST", "/admin/keys", json={"name": "other"}).status_code == 201


def test_a_respelled_team_does_not_silently_free_its_virtual_keys(gateway_process):
    limit = {"max_usd_per_day": 1}
    gw = gateway_process({"teams": {"support": limit}})
    create_key(gw, "bot", team="support")

    gw.write_config({"teams": {"Support": limit}})

    eventually(lambda: "not reloaded" in gw.log and "did you mean `Support`" in gw.log)
    assert "does not fit the config" not in gw.log
    gw.restart()
    eventually(lambda: "does not fit the config" in gw.log)


def test_the_number_of_keys_has_a_limit(gateway, monkeypatch):
    monkeypatch.setattr("gateway.admin.keys.MAX_KEYS", 2)
    gw = gateway()
    assert [gw.admin("POST", "/admin/keys", json={"name": name}).status_code for name in "abc"] == [201, 201, 409]
