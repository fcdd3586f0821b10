import json
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal
from email.utils import formatdate
from types import SimpleNamespace

import pytest

from gateway.demo.provider import Failure, Gate, Hangup, Opening, Pause, Raw, Reply, StreamError, Usage
from gateway.upstream import health
from tests.support.money import RATES, Meter, cost_header
from tests.support.routing import answered_by, deployment
from tests.support.waiting import eventually

NEVER_TRIPS = {"failures": 10**6}
DEAR = {"input": 10, "output": 40}


@pytest.fixture
def spare(new_provider):
    spare = new_provider()
    spare.always("From the spare.")
    return spare


@pytest.fixture
def with_spare(gateway, provider, spare):
    def start(api="openai", policy=None, **options):
        providers = {"main": deployment(provider, api, **options), "spare": deployment(spare, api)}
        routes = {"routes": [{"to": ["main/cheap", "spare/dear"]}]}
        return gateway(
            {"providers": providers, "prices": {"cheap": RATES, "dear": DEAR}}, policy=routes | (policy or {})
        )

    return start


@pytest.fixture
def alone(gateway, provider):
    return lambda **options: gateway({"providers": {"main": deployment(provider, **options)}})


def test_every_failure_that_the_client_has_not_seen_falls_back(with_spare, provider, agent):
    gw = with_spare(agent.api, breaker=NEVER_TRIPS, timeouts={"first_byte_seconds": 0.3, "silence_seconds": 0.3})
    failures = [Failure(status) for status in (401, 404, 408, 429, 500, 529)]
    failures += [Gate(), Hangup(), StreamError(), Reply(Opening(), StreamError()), Reply(Opening(), Gate())]
    for failure in [*failures, Raw(b"<html>Welcome</html>")]:
        provider.script(failure)
        step = agent(gw).ask(f"Question {len(provider.requests)}")
        assert (answered_by(step), step.text, "fallback" in step.flags) == ("spare/dear", "From the spare.", True)
    provider.stop()
    assert answered_by(agent(gw).ask("Anyone there?")) == "spare/dear"


@pytest.mark.parametrize("stream", [True])
def test_a_stream_that_has_begun_ends_with_an_error_and_no_fallback(with_spare, provider, spare, agent):
    gw = with_spare(agent.api, timeouts={"silence_seconds": 0.5})
    for mishap in (Hangup(), StreamError(), Gate()):
        bot, seen = agent(gw), Gate()
        provider.script(Reply("The tide turns. ", "It does so at noon. ", "And then ", seen, mishap))
        with ThreadPoolExecutor(1) as background:
            step = background.submit(bot.ask, f"Question {len(provider.requests)}")
            eventually(lambda bot=bot: b"The tide turns" in bot.received)
            seen.open()
        assert step.result().refusal and step.result().text.startswith("The tide turns")
    assert not spare.requests


@pytest.mark.parametrize("stream", [True])
def test_a_stream_that_opens_and_then_says_nothing_falls_back(with_spare, provider, agent):
    gw = with_spare(agent.api, timeouts={"first_content_seconds": 0.3})
    provider.script(Reply(Opening(), Gate()), Reply("The tide ", Pause(0.5), "turns."))
    assert answered_by(agent(gw).ask("Hi")) == "spare/dear"
    assert agent(gw).ask("And now?").text == "The tide turns."


def test_a_fallback_without_a_price_is_skipped_where_those_are_refused(gateway, provider, one_agent):
    routes = [{"model": "three", "to": ["openai/cheap", "openai/unheard-of", "openai/cheap-2"]}]
    gw = gateway({"prices": {"cheap*": RATES}, "unpriced": "refuse"}, policy={"routes": routes})
    provider.script(Failure(503))
    step = one_agent(gw, model="three").ask("Hi")
    assert answered_by(step) == "openai/cheap-2" and "fallback_skipped" in step.flags


def test_a_fallback_that_the_budget_does_not_admit_is_skipped(gateway, provider, one_agent):
    routes = [{"model": "two", "to": ["openai/cheap", "openai/dear"]}]
    routes += [{"model": "three", "to": ["openai/cheap", "openai/dear", "openai/cheap-2"]}]
    prices = {"cheap*": RATES, "dear": {"input": 10**5, "output": 10**5}}
    gw = gateway({"prices": prices}, policy={"routes": routes, "budgets": {"run": {"max_usd": 0.1}}})
    provider.script(Failure(503), Failure(503))
    failed, answered = (one_agent(gw, model=model, max_tokens=100).ask("Hi") for model in ("two", "three"))
    assert (failed.status, failed.raw) == (503, provider.requests[0].sent)
    assert (answered_by(answered), answered.flags) == ("openai/cheap-2", {"fallback", "fallback_skipped"})
    assert "dear" not in [request.model for request in provider.requests]
    assert gw.admin("GET", "/admin/runs", params={"model": "dear"}).json()["runs"] == []


def test_it_is_skipped_too_while_the_first_target_rests(gateway, provider, new_provider, one_agent):
    provider.always(Failure(503))
    providers = {"main": deployment(provider, breaker={"failures": 1}), "spare": deployment(new_provider())}
    prices = {"cheap": RATES, "dear": {"input": 10**5, "output": 10**5}}
    policy = {"routes": [{"to": ["main/cheap", "spare/dear", "spare/cheap"]}], "budgets": {"run": {"max_usd": 0.1}}}
    gw = gateway({"providers": providers, "prices": prices}, policy=policy)
    assert [answered_by(one_agent(gw).ask(f"Hi {number}")) for number in range(3)] == ["spare/cheap"] * 3
    assert len(provider.requests) == 1


def test_the_last_fallback_may_wrap_up(with_spare, provider, one_agent):
    provider.always(Failure(503))
    gw = with_spare(policy={"budgets": {"run": {"max_usd": 0.01, "on_limit": "wrap_up"}}})
    step = one_agent(gw, max_tokens=100).ask("Hi")
    assert (answered_by(step), "wrap_up" in step.flags) == ("spare/dear", True)
    budgets = {"run": {"max_usd": 5, "on_limit": "wrap_up"}, "key": {"max_usd_per_day": 0.001}}
    assert one_agent(with_spare(policy={"budgets": budgets}), max_tokens=100).ask("Hi").status == 503


@pytest.mark.parametrize("then", ["hangs", "fails"])
def test_an_empty_block_of_text_is_no_content(with_spare, provider, one_agent, then):
    events = [{"type": "message_start", "message": {"usage": {"input_tokens": 10**6}}}]
    events += [{"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}}]
    events += [{"type": "error", "error": {"type": "overloaded_error"}}] * (then == "fails")
    provider.script(Raw([*(f"data: {json.dumps(each)}\n\n".encode() for each in events), Gate()]))
    gw = with_spare("anthropic", timeouts={"first_content_seconds": 0.3})
    step = one_agent(gw, dialect="messages", stream=True).ask("Hi")
    assert (answered_by(step), "cost_unknown" in step.flags) == ("spare/dear", then == "fails")


@pytest.mark.parametrize("stream", [True])
def test_an_overload_before_any_content_is_no_step(gateway, provider, raw_agent):
    provider.script(*[Reply(Opening(), StreamError())] * 2)
    bot = raw_agent(gateway(policy={"budgets": {"run": {"max_iterations": 1}}}), headers={"x-tidegate-run": "r"})
    assert [bool(step.refusal) for step in (bot.ask("Hi"), bot.step(), bot.step())] == [True, True, False]


@pytest.mark.parametrize(("status", "api_key"), [(400, "sk-held"), (422, "sk-held"), (401, None)])
def test_the_callers_own_fault_is_passed_on(with_spare, provider, spare, one_agent, status, api_key):
    provider.always(Failure(status, "Mend this."))
    step = one_agent(with_spare(retries=2, api_key=api_key)).ask("Hi")
    assert (step.status, step.raw, len(provider.requests), spare.requests) == (status, provider.last.sent, 1, [])


def test_the_last_targets_error_is_passed_on(with_spare, provider, spare, one_agent):
    provider.always(Failure(503))
    spare.always(Failure(429, "Slow down.", {"retry-after": "7"}))
    step = one_agent(with_spare()).ask("Hi")
    assert (step.status, step.headers["retry-after"], step.raw) == (429, "7", spare.last.sent)


def test_no_answer_is_named_for_its_cause(alone, provider, one_agent):
    provider.always(Gate())
    bot = one_agent(alone(timeouts={"first_byte_seconds": 0.1}))
    step = bot.ask("Hi")
    assert (step.status, step.code, step.flags) == (504, "upstream_timeout", {"cost_unknown"})
    assert provider.last.wait().hung_up
    provider.stop()
    step = bot.step()
    assert (step.status, step.code, step.flags) == (502, "upstream_error", set())
    assert "the connection was refused" in step.refusal.message


@pytest.mark.parametrize(("retries", "status", "calls"), [(0, 503, 1), (1, 503, 2), (5, 200, 3)])
def test_retries_are_bounded_and_send_the_same_bytes(alone, provider, one_agent, retries, status, calls):
    provider.script(Failure(503), Failure(503))
    step = one_agent(alone(retries=retries, max_retry_wait_seconds=0.01)).ask("Hi")
    assert (step.status, [request.body for request in provider.requests]) == (status, [step.sent] * calls)


@pytest.mark.parametrize("header", [{"retry-after": "0.8"}, {"retry-after-ms": "800", "retry-after": "99"}])
def test_a_retry_waits_as_long_as_it_was_told(alone, provider, one_agent, header):
    arrivals = []
    answers = iter([Failure(429, headers=header), "Now."])
    provider.always(lambda _: arrivals.append(time.monotonic()) or next(answers))
    assert one_agent(alone(retries=1)).ask("Hi").text == "Now."
    assert arrivals[1] - arrivals[0] >= 0.8


@pytest.mark.parametrize("name", ["seconds", "date", "never"])
def test_a_long_wait_is_left_to_the_client(alone, provider, one_agent, name):
    waits = {"seconds": "60", "date": formatdate(time.time() + 600, usegmt=True)}
    headers = {"retry-after": waits[name]} if name in waits else {"x-should-retry": "false"}
    provider.script(Failure(429, headers=headers))
    step = one_agent(alone(retries=3)).ask("Hi")
    assert (step.status, len(provider.requests)) == (429, 1)
    assert headers.items() <= dict(step.headers).items()


def test_after_a_rest_one_request_alone_is_let_through(monkeypatch):
    settings = SimpleNamespace(breaker=SimpleNamespace(failures=1, cooldown_seconds=30))
    breakers, target = health.Health(), SimpleNamespace(label="main/cheap", provider=settings)
    monkeypatch.setattr(health, "monotonic", lambda: 0)
    breakers.failed(target, None)
    monkeypatch.setattr(health, "monotonic", lambda: 31)
    assert [breakers.admit(target) for _ in range(3)] == [True, False, False]


def test_the_breaker_rests_a_deployment_and_lets_it_back(with_spare, provider, one_agent):
    gw = with_spare(breaker={"failures": 2, "cooldown_seconds": 600})
    provider.always(Failure(503))
    assert {answered_by(one_agent(gw).ask(f"Question {number}")) for number in range(5)} == {"spare/dear"}
    assert len(provider.requests) == 2

    gw = with_spare(breaker={"failures": 1, "cooldown_seconds": 0.2})
    one_agent(gw).ask("Trip it")
    provider.always("Back again.")
    eventually(lambda: one_agent(gw).ask("Better?").text == "Back again.")
    assert answered_by(one_agent(gw).ask("For good?")) == "main/cheap"


def test_a_resting_deployment_is_still_the_last_resort(with_spare, provider, spare, one_agent):
    gw = with_spare(breaker={"failures": 1, "cooldown_seconds": 600})
    provider.script(Failure(503))
    one_agent(gw).ask("Trip it")
    spare.always(Failure(503))
    assert answered_by(one_agent(gw).ask("Anyone?")) == "main/cheap"


def test_one_callers_rate_limit_sends_nobody_else_away(with_spare, provider, one_agent):
    gw = with_spare(api_key=None, breaker={"failures": 1})
    provider.script(Failure(429, headers={"retry-after": "60"}))
    one_agent(gw, key="sk-spent").ask("Hi")
    assert answered_by(one_agent(gw, key="sk-fresh").ask("Hi")) == "main/cheap"


def test_the_reservation_and_the_bill_follow_the_model_that_is_called(with_spare, provider, spare, one_agent):
    gw = with_spare(policy={"budgets": {"run": {"max_usd": 0.1, "max_iterations": 1}}})
    provider.always(Failure(503))
    spare.always(Reply("Yes.", usage=Usage(100, 10)))
    assert cost_header(one_agent(gw, max_tokens=100).ask("Hi")) == Decimal("0.0014")

    step = one_agent(gw, max_tokens=100, system="Long enough to be too dear. " * 2000).ask("Hi")
    assert (step.status, len(provider.requests), len(spare.requests)) == (503, 2, 1)


def test_a_thousand_mixed_failures_are_each_answered_once_and_billed_exactly(
    gateway, provider, spare, new_provider, one_agent
):
    closed = new_provider()
    closed.stop()
    failures = {"429": Failure(429), "503": Failure(503), "hang": Gate(), "event": StreamError()}
    provider.always(lambda request: failures[request.model])
    spare.always(lambda request: f"Answer to {request.user_texts[0]}")
    providers = {
        "closed": deployment(closed, breaker=NEVER_TRIPS),
        "main": deployment(provider, breaker=NEVER_TRIPS, timeouts={"first_byte_seconds": 0.5}),
        "spare": deployment(spare),
    }
    routes = [{"model": "refused", "to": ["closed/*", "spare/dear"]}, {"to": ["main/*", "spare/dear"]}]
    policy = {"routes": routes, "budgets": {"key": {"max_usd_per_day": 1000}}}
    config = {"providers": providers, "prices": {"dear": DEAR}, "keys": {"bot": {"secret": "the-secret-of-the-bot"}}}
    gw, kinds = gateway(config, policy=policy), ["refused", *failures]
    meter = Meter(gw)

    def ask_fifty(worker):
        dialect = ("chat", "responses")[worker % 2]
        bot = one_agent(gw, dialect=dialect, stream=worker % 4 < 2, key="the-secret-of-the-bot", max_tokens=50)
        for number in range(worker * 50, worker * 50 + 50):
            bot.model, bot.history = kinds[number % 5], []
            assert bot.ask(f"question {number}").text == f"Answer to question {number}"

    with ThreadPoolExecutor(20) as workers:
        list(workers.map(ask_fifty, range(20)))

    assert sorted(Counter(request.user_texts[0] for request in spare.requests).values()) == [1] * 1000
    assert {request.model for request in provider.requests} == set(failures)
    assert meter.reaches(spare.cost(**DEAR))
    account = gw.get("/v1/budget", headers={"authorization": "Bearer the-secret-of-the-bot"}).json()["key"]
    assert Decimal(str(account["total"]["spent_usd"])) == spare.cost(**DEAR)
    assert (account["held_usd"], account["estimated_usd"]) == (0, 0)
