import itertools
from datetime import UTC, datetime, timedelta

import pytest

from gateway.demo.provider import Call, Reply, Usage
from tests.support.waiting import eventually
from tests.support.webhooks import Receiver

CONFIG = {
    "prices": {"*": {"input": 0, "output": 1000}},  # each step below costs ten cents
    "keys": {"bot": {"secret": "secret-of-the-key-bot", "team": "red"}},
}
HEADERS = {"x-tidegate-key": "secret-of-the-key-bot", "x-tidegate-user": "ann"}


@pytest.fixture
def receiver():
    with Receiver() as receiver:
        yield receiver


@pytest.fixture
def replicas(provider, gateway, receiver):
    numbers = itertools.count()
    provider.always(lambda _: Reply(Call("work", {"n": next(numbers)}), usage=Usage(10, 100)))

    def start(budgets, **config):
        config = {**CONFIG, "webhooks": [receiver.config()], **config}
        first = gateway(config, policy={"budgets": budgets})
        return first, gateway(config, policy={"budgets": budgets}, data_dir=first.data_dir)

    return start


@pytest.fixture
def caller(one_agent):
    return lambda gateway: one_agent(gateway, headers=HEADERS, max_tokens=100, tools=["work"])


def all_events(receiver, replicas, count):
    """A gateway sends what is queued when it starts, so an event too many would show."""
    eventually(lambda: len(receiver.events) >= count)
    for each in replicas:
        each.restart()
    return sorted(receiver.events, key=lambda event: event["timestamp"])


@pytest.mark.parametrize("on_limit", ["stop", "wrap_up"])
def test_a_stopped_run_is_reported_once(replicas, receiver, caller, on_limit):
    one, other = replicas({"run": {"max_iterations": 2, "on_limit": on_limit}})
    agent = caller(one)
    run = agent.run("Go")[-1].run
    agent.move_to(other)
    assert agent.step().code == "iteration_limit"

    [event] = all_events(receiver, [one, other], 1)
    expected = {"run": run, "key": "bot", "code": "iteration_limit", "on_limit": on_limit, "steps": 2, "spent_usd": 0.2}
    assert event["type"] == "run.stopped"
    assert expected.items() <= event["data"].items()


@pytest.mark.parametrize(
    ("scope", "name", "period"), [("key", "bot", "day"), ("user", "ann", "day"), ("team", "red", "month")]
)
def test_a_budget_is_reported_once_at_80_percent_and_once_when_spent(replicas, receiver, caller, scope, name, period):
    limit = {f"max_usd_per_{period}": 1}
    both = replicas({}, teams={"red": limit}) if scope == "team" else replicas({scope: limit})
    assert [caller(both[n % 2]).ask("Go").code for n in range(12)] == [None] * 10 + ["cost_budget"] * 2

    events = all_events(receiver, both, 2)
    assert [(each["type"], each["data"]["spent_usd"]) for each in events] == [
        ("budget.warning", 0.8),
        ("budget.exhausted", 1),
    ]
    assert {"scope": scope, "name": name, "period": period, "limit_usd": 1}.items() <= events[1]["data"].items()


def test_a_budget_is_exhausted_when_it_refuses_and_again_after_a_grant(replicas, receiver, caller):
    both = replicas({"key": {"max_usd_per_day": 0.15}})
    assert len(caller(both[0]).run("Go")) == 2
    until = (datetime.now(UTC) + timedelta(hours=1)).isoformat()
    both[0].admin("POST", "/admin/budgets/key/bot/grants", json={"usd": 0.12, "until": until})
    assert len(caller(both[1]).run("Go")) == 2

    assert [(each["type"], each["data"]["limit_usd"]) for each in all_events(receiver, both, 2)] == [
        ("budget.exhausted", 0.15),
        ("budget.exhausted", 0.27),
    ]
