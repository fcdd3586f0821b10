"""Money across processes, crashes and outages."""

import asyncio
import random
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import aiohttp
import pytest

from gateway.demo.provider import Failure, Gate, Hangup, Reply, StreamError, Usage
from tests.support.dialects import DIALECTS
from tests.support.redis import RedisServer
from tests.support.waiting import eventually

RATES = {"input": 1, "output": 10, "cache_read": 0.1, "cache_write": 1.25}
CALLER = {"authorization": "Bearer sk-caller"}


@pytest.fixture(params=["sqlite", "redis"])
def config(request, tmp_path):
    shared = {"prices": {"*": RATES}, "state_secret": "shared by the replicas of a test", "hold_seconds": 60}
    if request.param == "sqlite":
        yield {**shared, "state": f"sqlite:///{tmp_path}/state.db"}
    else:
        with RedisServer() as server:
            yield {**shared, "state": f"{server.url}?timeout=20"}


def account(gateway):
    return gateway.get("/v1/budget", headers=CALLER).json()["key"]


def estimates(gateway):
    return gateway.admin("GET", "/admin/estimates").json()["estimates"]


def nano(usd):
    return round(usd * 10**9)


async def call_at_once(urls, body):
    async def call(session, url):
        async with session.post(f"{url}/v1/chat/completions", json=body, headers=CALLER) as response:
            await response.read()
            return response.headers.get("x-tidegate-error")

    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as session:
        return Counter(await asyncio.gather(*(call(session, url) for url in urls)))


@pytest.mark.parametrize("limit", [{"max_tokens": 500}, {}], ids=["with-max-tokens", "without"])
def test_two_hundred_calls_over_two_processes_stay_inside_the_budget(provider, gateway, gateway_process, config, limit):
    provider.always(Reply("A long answer.", usage=Usage(output_tokens=100_000)))  # it writes as much as it may
    policy = {"budgets": {"key": {"max_usd_per_day": 0.25}}}
    replicas = [gateway_process(config, policy=policy), gateway(config, policy=policy)]
    body = {"model": "gpt-5-mini", "messages": [{"role": "user", "content": "Write."}], **limit}

    outcomes = asyncio.run(call_at_once([each.url for each in replicas] * 100, body))

    assert {None, "cost_budget"} <= outcomes.keys() <= {None, "cost_budget", "budget_held"}
    assert 0.125 <= provider.cost(**RATES) <= 0.25
    assert nano(account(replicas[0])["day"]["spent_usd"]) == nano(provider.cost(**RATES))


def test_after_a_mixed_load_the_ledger_is_the_providers_bill_and_the_listed_estimates(
    provider, gateway, config, one_agent
):
    dice, started = random.Random(3), gateway(config)
    answers = {
        "fine": lambda: Reply("All ", "well.", usage=Usage(dice.randrange(900, 2000), dice.randrange(1, 99), 500, 300)),
        "refused": lambda: Failure(400),
        "overloaded": lambda: Failure(503, headers={"retry-after": "600"}),
        "uncounted": lambda: Reply("No usage.", report_usage=False),
        "broken": lambda: Reply("The answer is a long one, and it ", Hangup()),
        "failed": lambda: Reply("The answer is a long one, and it ", StreamError()),
        "abandoned": lambda: Reply("The answer is a long one, and it goes on. " * 9, Gate(), "End."),
    }
    provider.always(lambda request: answers[request.user_texts[-1]]())

    def call(case):
        kind, dialect, stream = case
        agent = one_agent(started, dialect=dialect, stream=stream or kind in ("failed", "abandoned"))
        if kind != "abandoned":
            return agent.ask(kind)
        with agent.open(agent.body(kind)) as response:
            return next(response.iter_bytes())

    dialects = ("chat", "responses", "messages", "gemini")
    cases = [(kind, dialect, stream) for kind in [*answers, "fine"] for dialect in dialects for stream in (False, True)]
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(call, dice.sample(cases, len(cases))))

    totals = eventually(lambda: (found := account(started))["in_flight"] == 0 and found)
    listed, unreported = estimates(started), [each for each in provider.requests if not each.wait().usage_reported]
    assert len(listed) == sum(each.usage is not None for each in unreported) >= 32
    assert {each["reason"] for each in listed} == {"no_usage", "broken", "disconnect"}
    assert all(each["usd"] > 0 for each in listed)
    assert nano(totals["estimated_usd"]) == sum(nano(each["usd"]) for each in listed)
    provider.requests = [each for each in provider.requests if each.usage_reported]
    assert nano(totals["total"]["spent_usd"]) - nano(totals["estimated_usd"]) == nano(provider.cost(**RATES))
    assert totals["held_usd"] == 0


def test_a_killed_process_loses_no_spend_and_leaves_no_hold(provider, gateway, gateway_process, config, one_agent):
    config["policies"] = {"default": {"budgets": {"key": {"max_usd_per_day": 0.22}}}}  # the four holds take 0.20
    doomed, survivor, gate = gateway_process({**config, "hold_seconds": 2}), gateway(config), Gate()
    assert [one_agent(doomed).ask("Hi").status for _ in range(3)] == [200] * 3
    settled = provider.cost(**RATES)
    provider.script(*[Reply(gate, "Never seen.")] * len(DIALECTS))
    with ThreadPoolExecutor(len(DIALECTS)) as pool:
        for dialect in DIALECTS:
            pool.submit(one_agent(doomed, dialect=dialect, max_tokens=5000).ask, "Hi")
        eventually(lambda: gate.arrivals == len(DIALECTS))
        doomed.kill()

    totals = eventually(lambda: (found := account(survivor))["in_flight"] == 0 and found)
    expired = estimates(survivor)
    assert ([each["reason"] for each in expired], totals["held_usd"]) == (["hold_expired"] * len(DIALECTS), 0)
    assert all(0 < each["usd"] < 0.05 for each in expired)
    assert nano(totals["total"]["spent_usd"]) == nano(settled) + sum(nano(each["usd"]) for each in expired)
    after = one_agent(survivor, max_tokens=5000).ask("Hi")
    assert after.status == 200 and "max_tokens_lowered" not in after.flags


@pytest.mark.parametrize(
    ("lose", "recover"),
    [(RedisServer.freeze, RedisServer.thaw), (RedisServer.kill, RedisServer.start)],
    ids=["frozen", "killed"],
)
def test_without_redis_each_policy_is_open_or_closed_and_the_spend_follows(provider, gateway, one_agent, lose, recover):
    limit = {"key": {"max_usd_per_day": 5}}
    budgets = {"capped": limit, "lenient": {**limit, "on_store_down": "open"}, "free": {}}
    with RedisServer(durable=True) as server:
        config = {
            "state": f"{server.url}?timeout=1",
            "state_secret": "shared by the replicas of a test",
            "prices": {"*": RATES},
            "keys": {name: {"secret": f"secret-of-the-key-{name}", "policy": name} for name in budgets},
            "policies": {name: {"budgets": each} for name, each in budgets.items()},
        }
        started = gateway(config)
        agents = [
            one_agent(started, dialect=dialect, key="sk-own", headers={"x-tidegate-key": f"secret-of-the-key-{name}"})
            for dialect in DIALECTS
            for name in budgets
        ]
        lose(server)
        steps = [agent.ask("Hi") for agent in agents]
        recover(server)
        for capped, lenient, free in zip(steps[::3], steps[1::3], steps[2::3], strict=True):
            assert (capped.status, capped.code, lenient.status, free.status) == (503, "state_unavailable", 200, 200)
            assert "limits_unchecked" in lenient.flags

        def written():
            accounts = started.admin("GET", "/admin/budgets").json().get("accounts", [])
            return sum(nano(each["total"]["spent_usd"]) + nano(each["held_usd"]) for each in accounts)

        eventually(lambda: written() == nano(provider.cost(**RATES)))
        assert agents[0].step().status == 200
