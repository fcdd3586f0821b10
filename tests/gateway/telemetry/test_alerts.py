"""A key's past is written to the state store; the present is real traffic."""

import asyncio
import time
from functools import partial

import pytest

from budgets.spikes import DAY
from gateway.demo.provider import Call, Raw, Reply, Usage
from gateway.journal.totals import ANSWERS, COST, INPUT
from tests.support.money import PRICED
from tests.support.past import CENT, DOLLAR_STEP, healthy_days, remember
from tests.support.redis import RedisServer
from tests.support.waiting import eventually
from tests.support.webhooks import Receiver


@pytest.fixture
def receiver():
    with Receiver() as receiver:
        yield receiver


@pytest.fixture
def start(gateway, receiver):
    def start(past=(), state=None, **alerts):
        config = {**PRICED, "state": state, "keys": {"bot": {"secret": "sk-caller"}}, "webhooks": [receiver.config()]}
        served = gateway(config | {"alerts": {"check_seconds": 0.1, **alerts}})
        served.stop()
        asyncio.run(remember(served.config.state_url, past))
        served.start()
        return served

    return start


def raised(served):
    return [(alert["kind"], alert["subject"]) for alert in served.admin("GET", "/admin/alerts").json()]


def change_the_model(provider, receiver, client):
    """An alert that is sure to come: once it has, the checks have seen all that went before."""
    provider.script(Reply("Hi", model="probe-1"), Reply("Hi", model="probe-2"))
    client(model="probe").ask("Hi"), client(model="probe").ask("Hi")
    receiver.wait("alert.model_change")


def test_two_replicas_send_a_cost_spike_once(start, provider, receiver, one_agent):
    provider.always(DOLLAR_STEP)
    with RedisServer() as redis:
        url = f"redis://127.0.0.1:{redis.port}"
        replicas = start(healthy_days(), url), start(state=url)
        for replica in replicas:
            one_agent(replica).ask("Go.")
        event = receiver.wait("alert.cost_spike")
        (first,) = replicas[0].admin("GET", "/admin/alerts").json()
        for replica in replicas:
            one_agent(replica).ask("Go.")
        eventually(lambda: replicas[1].admin("GET", "/admin/alerts").json()[0] != first)
        change_the_model(provider, receiver, lambda **options: one_agent(replicas[1], **options))

        assert (event["data"]["key"], event["data"]["baseline_usd"]) == ("bot", 0.05)
        assert [each["type"] for each in receiver.events] == ["alert.cost_spike", "alert.model_change"]
        assert sum(replica.metric("tidegate_alerts_total", kind="cost_spike") for replica in replicas) == 1


def test_an_incident_that_ended_can_be_raised_again(start, provider, receiver, one_agent):
    provider.always(DOLLAR_STEP)
    served = start(healthy_days(), quiet_minutes=0.005)
    one_agent(served).ask("Go.")
    receiver.wait("alert.cost_spike")
    time.sleep(0.4)

    one_agent(served).ask("Go.")

    eventually(lambda: len({event["data"]["id"] for event in receiver.events}) >= 2)


def test_a_nightly_job_raises_nothing(start, provider, receiver, one_agent):
    last_night = {COST: 2500 * CENT, ANSWERS: 25, INPUT: 25_000}
    served = start([*healthy_days(), (DAY, last_night)])
    provider.always(DOLLAR_STEP)
    for _ in range(25):
        one_agent(served).ask("Go.")

    change_the_model(provider, receiver, lambda **options: one_agent(served, **options))
    time.sleep(0.3)

    assert raised(served) == [("model_change", "openai/probe")]


def test_embeddings_and_replies_without_usage_are_no_fall_in_cache_hits(start, provider, receiver, one_agent):
    served = start(healthy_days(), disabled=["tool_drift"])
    no_usage = b'{"choices": [{"message": {"content": "Done."}, "finish_reason": "stop"}]}'
    for _ in range(20):
        provider.script(Reply("Done.", usage=Usage(1000, 5, 900)), Raw(no_usage))
        one_agent(served).ask("Go."), one_agent(served).ask("Tide table. " * 900)
        embedded = {"model": "text-embedding-3-small", "input": "Tide table. " * 900}
        assert served.post("/v1/embeddings", json=embedded, headers={"authorization": "Bearer sk-caller"}).is_success

    change_the_model(provider, receiver, lambda **options: one_agent(served, **options))
    provider.script(Reply("Hi", model="probe-3"))
    one_agent(served, model="probe").ask("Hi")

    eventually(lambda: len(raised(served)) > 1)
    assert raised(served) == [("model_change", "openai/probe")] * 2


def test_cache_hits_fall_and_a_tool_is_no_longer_called(start, provider, receiver, one_agent):
    served = start(healthy_days())
    provider.always(Reply("Done.", usage=Usage(1000, 5)))

    for _ in range(20):
        one_agent(served).ask("Go.")

    assert receiver.wait("alert.cache_drop")["data"]["usual_rate"] == pytest.approx(0.9, abs=0.01)
    assert receiver.wait("alert.tool_drift")["data"]["subject"] == "check"
    assert sorted(raised(served)) == [("cache_drop", ""), ("tool_drift", "check")]


def test_usual_traffic_and_disabled_kinds_raise_nothing(start, provider, receiver, one_agent):
    served = start(healthy_days(), disabled=["cost_spike"])
    provider.always(Reply(Call("check"), usage=Usage(1_000_000, 5, 900_000)))
    for _ in range(20):
        one_agent(served, tools=["check"]).ask("Go.")

    change_the_model(provider, receiver, lambda **options: one_agent(served, **options))
    time.sleep(0.3)

    assert raised(served) == [("model_change", "openai/probe")]
    assert receiver.events[0]["data"]["message"] == "openai/probe now answers as probe-2; it was probe-1."


def test_a_run_many_times_dearer_is_raised_while_it_goes_on(start, provider, receiver, one_agent):
    served = start()
    provider.always(Reply("Done.", usage=Usage(19_996, 1)))
    for _ in range(5):
        one_agent(served).ask("Go.")
    provider.always(Reply(Call("search"), usage=Usage(299_996, 1)))
    client = one_agent(served, tools=["search"])
    client.ask("Go.")

    run = client.send_results("more").run

    data = receiver.wait("alert.costly_run")["data"]
    assert (data["subject"], data["cost_usd"], data["usual_usd"]) == (run, 0.6, 0.02)


def test_a_dear_run_before_there_is_a_usual_one_hides_no_later_one(start, provider, receiver, one_agent):
    served = start(check_seconds=1)
    provider.script(Reply("Done.", usage=Usage(599_996, 1)))
    one_agent(served).ask("Go.")
    change_the_model(provider, receiver, partial(one_agent, served))
    provider.script(*[Reply("Done.", usage=Usage(19_996, 1))] * 9, Reply("Done.", usage=Usage(49_999_996, 1)))
    runs = [one_agent(served).ask("Go.").run for _ in range(10)]
    assert receiver.wait("alert.costly_run")["data"]["subject"] == runs[-1]
