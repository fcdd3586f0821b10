import json

import pytest

from gateway.cli.main import main
from tests.support.keys import tidegate
from tests.support.waiting import free_port


@pytest.fixture
def gw(shared_gateway):
    return shared_gateway({"policies": {"support": {}}, "admin_tokens": {"vic": {"token": "token-of-vic"}}})


@pytest.fixture
def keys(gw, capsys):
    def run(*words, status=0):
        try:
            ended = main(["keys", *words, "--config", str(gw.config_path)])
        except SystemExit as exit:
            ended = exit.code
        printed = capsys.readouterr()
        assert ended == status, printed.err
        return printed.err if status else printed.out.strip()

    return run


def test_a_key_from_another_process_works_at_once(gw, one_agent):
    made = tidegate("keys", "create", "fresh", "--config", gw.config_path)
    assert "not shown again" in made.stderr
    assert one_agent(gw, key=made.stdout.strip()).ask("Hi").status == 200


@pytest.mark.parametrize("way", ["state", "http"])
def test_a_keys_whole_life(gw, keys, one_agent, monkeypatch, way):
    monkeypatch.setenv("TIDEGATE_URL", gw.url if way == "http" else "")

    def status(secret):
        return one_agent(gw, key=secret).ask("Hi").status

    settings = ["--team", "t", "--attribute", "desk=007", "--attribute", "limit:=5", "--expires", "2999-01-31"]
    old = keys("create", way, "--policy", "support", *settings)
    row = next(line.split() for line in keys("list").splitlines() if line.startswith(way))
    assert row == [way, "active", "support", "t", f"...{old[-4:]}", "2999-01-31", "00:00"]
    key = json.loads(keys("update", way, "--team", "", "--json"))
    assert (key["team"], key["policy"], key["attributes"]) == (None, "support", {"desk": "007", "limit": 5})
    new = keys("rotate", way, "--overlap", "2D")
    assert (status(old), status(new)) == (200, 200)
    steps = [("pause", 403), ("resume", 200), ("expire", 401), ("expire", "30d", 200), ("expire", "never", 200)]
    for action, *more, expected in [*steps, ("revoke", 401)]:
        keys(action, way, *more)
        assert status(new) == expected, action
    actor = gw.admin("GET", "/admin/audit").json()[0]["actor"]
    assert actor == "admin" if way == "http" else actor.startswith("cli")


@pytest.mark.parametrize(
    ("words", "status", "reason"),
    [
        (["revoke", "nobody"], 1, "no key `nobody`"),
        (["revoke", "\x1b[2J"], 1, "\\x1b[2J"),
        (["create", "a", "--policy", "suport"], 1, "did you mean `support`"),
        (["create", "a", "--expires", "31/01/2031"], 2, "neither a duration"),
        (["create", "a", "--attribute", "a:=NaN"], 2, "not JSON"),
        (["rotate", "a", "--overlap", "5"], 2, "not a duration"),
    ],
)
def test_a_mistake_is_explained(keys, words, status, reason):
    assert reason in keys(*words, status=status)


def test_a_remote_gateway_checks_the_role(gw, keys, monkeypatch):
    monkeypatch.setenv("TIDEGATE_ADMIN_TOKEN", "token-of-vic")
    assert "needs the role `admin`" in keys("create", "a", "--url", gw.url, status=1)
    assert "cannot reach" in keys("list", "--url", f"http://127.0.0.1:{free_port()}", status=1)


def test_options_may_come_first_and_the_default_is_to_list(gw, keys, capsys):
    assert main(["keys", "--config", str(gw.config_path), "--json", "create", "early"]) == 0
    assert json.loads(capsys.readouterr().out)["name"] == "early"
    assert "early" in [key["name"] for key in json.loads(keys("--json"))]


@pytest.mark.parametrize("ending", ["/", "/v1", "/admin/"])
def test_the_url_may_be_the_one_that_the_sdk_has(gw, keys, ending):
    assert keys("list", "--url", gw.url + ending) == keys("list")


def test_the_url_may_be_a_link_to_the_console_with_its_token(gw, keys, monkeypatch):
    monkeypatch.setenv("TIDEGATE_ADMIN_TOKEN", "another")
    assert keys("list", "--url", f"{gw.url}/console/#token=token-of-vic") == keys("list")


def test_a_team_in_another_letter_case_is_refused(gateway):
    gw = gateway({"teams": {"care": {"max_usd_per_day": 1}}})
    assert gw.admin("POST", "/admin/keys", json={"name": "a", "team": "Care"}).status_code == 422
    assert gw.admin("POST", "/admin/keys", json={"name": "a", "team": "care"}).status_code == 201
    assert "did you mean `care`?" in gw.admin("PATCH", "/admin/keys/a", json={"team": "CARE"}).json()["detail"]


def test_a_key_made_without_a_config_says_where_it_went(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("TIDEGATE_DATA_DIR", str(tmp_path))
    assert main(["keys", "create", "stray"]) == 0
    assert "default state store" in capsys.readouterr().err


def test_rotating_an_expired_key_says_that_it_stays_expired(gw, keys):
    keys("create", "lapsed"), keys("expire", "lapsed", "now")
    assert "is expired" in tidegate("keys", "rotate", "lapsed", "--config", gw.config_path).stderr
