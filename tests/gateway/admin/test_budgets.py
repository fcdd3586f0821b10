from datetime import UTC, datetime, timedelta

import pytest

from gateway.demo.provider import Call, Reply, Usage

CONFIG = {
    "prices": {"*": {"input": 0, "output": 1000}},  # a tenth of a cent a token
    "keys": {
        name: {"secret": f"secret-of-the-key-{name}", "team": team}
        for name, team in {"a": "red", "b": "red", "c": "blue", "d": "blue"}.items()
    },
    "teams": {"red": {"max_usd_per_month": 1.5}},
    "policies": {"default": {"budgets": {"key": {"max_usd_per_day": 1}, "user": {"max_usd_per_day": 5}}}},
}


def later(**span):
    return (datetime.now(UTC) + timedelta(**span)).isoformat()


@pytest.fixture
def caller(provider, one_agent):
    provider.always(Reply(Call("work"), usage=Usage(10, 250)))

    def make(gateway, key, **headers):
        headers = {
            f"x-tidegate-{name}": value for name, value in {"key": f"secret-of-the-key-{key}", **headers}.items()
        }
        return one_agent(gateway, headers=headers, max_tokens=250, tools=["work"])

    return make


def test_a_team_shares_a_budget_and_a_grant_reaches_every_replica(gateway, caller):
    one = gateway(CONFIG)
    other = gateway(CONFIG, data_dir=one.data_dir)
    first, second = caller(one, "a").run("Go"), caller(other, "b").run("Go")
    assert "This key has spent $1.00 of its $1.00 today (`budgets.key.max_usd_per_day`)" in first[-1].refusal.message
    assert (len(first), len(second), second[-1].code) == (5, 3, "cost_budget")
    assert "The team `red` has spent $1.50 of its $1.50 this month" in second[-1].refusal.message

    granted = one.admin("POST", "/admin/budgets/team/red/grants", json={"usd": 0.25, "until": later(hours=1)}).json()
    assert granted["month"] == {"spent_usd": 1.5, "limit_usd": 1.75, "remaining_usd": 0.25}
    assert [step.code for step in caller(other, "b").run("Go")] == [None, "cost_budget"]
    listed = one.admin("GET", "/admin/budgets?limit=1").json()
    assert (listed["count"], [each["name"] for each in listed["accounts"]]) == (2, ["a"])
    assert [entry["action"] for entry in one.admin("GET", "/admin/audit").json()] == ["budget.grant"]


def test_grants_can_be_taken_back(gateway, caller):
    served, grants = gateway(CONFIG), "/admin/budgets/key/a/grants"
    for hours in (1, 2):
        served.admin("POST", grants, json={"usd": 500, "until": later(hours=hours)})
    assert served.admin("DELETE", grants).json()["day"]["limit_usd"] == 1
    assert len(caller(served, "a").run("Go")) == 5


@pytest.mark.parametrize("pace", [{"max_requests_per_minute": 2}, {"max_tokens_per_minute": 520}])
@pytest.mark.parametrize(("scope", "refused"), [("key", [2]), ("team", [2, 3])])
def test_a_rate_holds_for_a_key_or_for_all_of_a_team(gateway, caller, scope, refused, pace):
    config = {**CONFIG, "teams": {"red": pace if scope == "team" else {}}}
    started = gateway(config, policy={"budgets": {"key": pace if scope == "key" else {}}})
    codes = [caller(started, key).ask("Go").code for key in "aaabc"]
    assert codes == ["rate_limited" if index in refused else None for index in range(5)]


@pytest.mark.parametrize("mode", ["enforce", "observe"])
def test_an_admin_stops_one_keys_run_on_every_replica(gateway, caller, mode):
    one = gateway(CONFIG, policy={"mode": mode})
    other = gateway(CONFIG, policy={"mode": mode}, data_dir=one.data_dir)
    agents = [caller(other, key, run="job/7: 100%") for key in "cd"]
    assert [agent.ask("Go").status for agent in agents] == [200, 200]
    path = "/admin/runs/job%2F7:%20100%25/stop"
    assert one.admin("POST", path).status_code == 409
    assert one.admin("POST", path + "?key=c").json()["stopped"] == "admin"
    assert [agent.send_results("ok").code for agent in agents] == ["not_permitted", None]
    assert one.admin("GET", "/admin/budgets/key/c").json()["in_flight"] == 0


def test_a_key_reads_its_own_budget_and_no_other(shared_gateway, caller):
    started = shared_gateway(CONFIG)
    run = caller(started, "c", user="ann").ask("Go").run
    headers = {"x-tidegate-user": "ann", "x-tidegate-run": run}
    own, other = (
        started.get("/v1/budget", headers={**headers, "authorization": f"Bearer secret-of-the-key-{key}"}).json()
        for key in "ca"
    )
    assert own["key"]["day"] == {"spent_usd": 0.25, "limit_usd": 1, "remaining_usd": 0.75}
    assert {scope: each["total"]["spent_usd"] for scope, each in own.items()} == dict.fromkeys(own, 0.25)
    assert {scope: each["calls"] for scope, each in other.items()} == {"run": 0, "key": 0, "team": 0, "user": 0}
    assert started.admin("GET", "/admin/budgets/user/ann").json()["key"] == "c"
    assert started.get("/v1/budget").status_code == 401


@pytest.mark.parametrize(
    ("path", "body", "status", "said"),
    [
        ("budgets/key/nobody/grants", {"usd": 1, "until": later(days=1)}, 404, "no key `nobody`"),
        ("budgets/key/a/grants", {"usd": -1, "until": later(days=1)}, 422, "usd"),
        ("budgets/key/a/grants", {"usd": 1, "until": later(days=-1)}, 422, "until"),
        ("budgets/key/a/grants", {"usd": 1, "until": "2030-01-01T00:00:00"}, 422, "time zone"),
        ("runs/unknown/stop", None, 404, "no run `unknown`"),
    ],
)
def test_a_mistaken_change_is_refused_with_its_cause(shared_gateway, path, body, status, said):
    response = shared_gateway(CONFIG).admin("POST", f"/admin/{path}", json=body)
    assert (response.status_code, said in response.json()["detail"]) == (status, True)


def test_a_user_whom_the_ledger_does_not_count_is_not_said_to_have_spent_nothing(gateway, caller):
    served = gateway({**CONFIG, "policies": {}})
    caller(served, "a", user="ann").ask("Hi")

    answer = served.admin("GET", "/admin/budgets/user/ann?key=a")

    assert answer.status_code == 404 and "under a `user` limit" in answer.json()["detail"]


def test_a_grant_needs_a_dollar_limit_to_raise(gateway, caller):
    served = gateway(CONFIG)
    caller(served, "c").ask("Go")
    refused = served.admin("POST", "/admin/budgets/team/blue/grants", json={"usd": 1, "until": later(hours=1)})
    assert (refused.status_code, "no dollar limit" in refused.text) == (409, True)
