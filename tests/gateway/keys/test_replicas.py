"""Keys across processes, on SQLite and on Redis."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.keys import create_key
from tests.support.redis import RedisServer
from tests.support.waiting import eventually


@pytest.fixture
def redis():
    with RedisServer(durable=True) as server:
        yield server


@pytest.mark.parametrize("backend", ["sqlite", "redis"])
def test_a_change_holds_on_another_process_when_its_call_returns(backend, request, gateway, gateway_process, one_agent):
    state = {"state": f"{request.getfixturevalue('redis').url}?timeout=20"} if backend == "redis" else {}
    here = gateway(state)
    there = gateway_process(state, data_dir=here.data_dir)

    def status(key):
        return one_agent(there, key=key).ask("Hi").status

    def change(action, **body):
        return here.admin("POST", f"/admin/keys/bot/{action}", json=body).json().get("secret")

    assert status("sk-own") == 200
    first = create_key(here, "bot")
    assert (status(first), status("sk-own")) == (200, 401)
    change("pause")
    assert status(first) == 403
    change("resume")
    second = change("rotate")
    assert (status(first), status(second)) == (200, 200)
    third = change("rotate", overlap_seconds=0)
    assert (status(first), status(second), status(third)) == (401, 401, 200)

    with ThreadPoolExecutor(8) as pool:
        answers = pool.map(lambda gw: gw.admin("POST", "/admin/keys", json={"name": "twin"}), [here, there] * 4)
    assert sorted(answer.status_code for answer in answers) == [201] + [409] * 7

    here.admin("POST", "/admin/keys/twin/revoke")
    change("revoke")
    assert (status(third), status("sk-own")) == (401, 401)
    here.restart()
    assert one_agent(here, key="sk-own").ask("Hi").status == 401
    stored = b"".join(path.read_bytes() for path in here.data_dir.iterdir() if path.is_file())
    if state:
        stored += b"".join(path.read_bytes() for path in request.getfixturevalue("redis").directory.rglob("*.aof"))
    assert b'"name":"bot"' in stored
    assert not any(secret.encode() in stored or secret in there.log for secret in (first, second, third))


@pytest.mark.parametrize(("fail", "mend"), [("kill", "start"), ("freeze", "thaw")])
def test_known_keys_authenticate_while_redis_is_down(redis, gateway, one_agent, fail, mend):
    gw = gateway({"state": redis.url, "keys": {"configured": {"secret": "from-the-config"}}})
    known, revoked = create_key(gw, "known"), create_key(gw, "revoked")
    gw.admin("POST", "/admin/keys/revoked/revoke")
    assert one_agent(gw, key=known).ask("Hi").status == 200

    getattr(redis, fail)()
    assert gw.admin("POST", "/admin/keys/known/revoke").status_code == 503
    assert gw.admin("GET", "/admin/keys").status_code == 503
    statuses = [one_agent(gw, key=key).ask("Hi").status for key in (known, "from-the-config", revoked, "sk-own")]
    assert statuses == [200, 200, 401, 401]
    assert one_agent(gw, key="tg_live_perhaps_made_just_now").ask("Hi").code == "state_unavailable"

    getattr(redis, mend)()
    eventually(lambda: gw.admin("POST", "/admin/keys/known/revoke").status_code == 200)
    assert one_agent(gw, key=known).ask("Hi").status == 401


def test_a_redis_that_loses_its_data_opens_nothing_and_revives_no_key(redis, gateway, one_agent):
    gw = gateway({"state": f"{redis.url}?timeout=20", "keys": {"leaked": {"secret": "from-the-config"}}})
    create_key(gw, "bot")
    gw.admin("POST", "/admin/keys/leaked/revoke")
    assert one_agent(gw, key="from-the-config").ask("Hi").status == 401
    redis.flush()
    assert [key["name"] for key in gw.admin("GET", "/admin/keys").json()] == ["leaked"]
    assert [one_agent(gw, key=key).ask("Hi").status for key in ("sk-own", "from-the-config")] == [401, 401]
