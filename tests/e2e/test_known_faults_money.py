"""Faults that users have reported against other gateways: bills and budgets."""

from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import pytest

from gateway.demo.provider import Gate, Raw, Reply, Usage
from tests.support.dialects import DIALECTS
from tests.support.money import PRICED, RATES, Meter, cost_header
from tests.support.redis import RedisServer
from tests.support.waiting import eventually

streamed = pytest.mark.parametrize("stream", [True], ids=["streamed"])


@pytest.fixture(scope="module")
def redis_server():
    with RedisServer() as server:
        yield server


@pytest.fixture(params=["sqlite", "redis"])
def state(request):
    """The config for an empty store of each kind."""
    if request.param == "sqlite":
        return PRICED
    server = request.getfixturevalue("redis_server")
    server.flush()
    return {**PRICED, "state": server.url, "state_secret": "s" * 40}


def daily(dollars):
    return {"budgets": {"key": {"max_usd_per_day": dollars}}}


def test_a_stream_of_nearly_all_cache_reads_costs_what_the_whole_response_does(
    provider, shared_gateway, one_agent, dialect
):
    provider.always(Reply("Done.", usage=Usage(100_000, 50, cache_read_tokens=99_900)))
    meter = Meter(gateway := shared_gateway(PRICED))
    cost = Decimal("0.01029")  # 100 + 99,900 × 0.1 + 50 × 4, in millionths

    assert cost_header(one_agent(gateway, dialect=dialect).ask("Hi")) == cost
    one_agent(gateway, dialect=dialect, stream=True).ask("Hi")
    assert meter.reaches(2 * cost)


def test_usage_in_message_delta_replaces_that_in_message_start(provider, shared_gateway, one_agent):
    start = b'"usage":{"input_tokens":700,"cache_read_input_tokens":1000,"output_tokens":5}'
    provider.script(
        Raw(
            [
                b'event: message_start\ndata: {"type":"message_start","message":{"content":[],%b}}\n\n' % start,
                b'event: message_delta\ndata: {"type":"message_delta","delta":{"stop_reason":"end_turn"},'
                b'"usage":{"input_tokens":900,"output_tokens":50}}\n\n',
                b'event: message_stop\ndata: {"type":"message_stop"}\n\n',
            ]
        )
    )
    meter = Meter(gateway := shared_gateway(PRICED))

    one_agent(gateway, dialect="messages", stream=True).ask("Hi")

    assert meter.reaches(Decimal("0.0012"))  # 900 + 1,000 × 0.1 + 50 × 4


def test_simultaneous_calls_on_a_nearly_spent_budget_do_not_overshoot(provider, gateway, one_agent, state, tmp_path):
    replicas = [gateway(state, policy=daily(1), data_dir=tmp_path) for _ in range(2)]
    provider.script(Reply("Costly.", usage=Usage(800_000, 1)))
    one_agent(replicas[0]).ask("Hi")
    provider.always(Reply(gate := Gate(), "Done.", usage=Usage(10, 10_000)))
    cases = [(replica, dialect, stream) for replica in replicas for dialect in DIALECTS for stream in (False, True)]
    agents = [one_agent(to, dialect=dialect, stream=stream, max_tokens=10_000) for to, dialect, stream in cases * 2]

    with ThreadPoolExecutor(len(agents)) as pool:
        calls = [pool.submit(agent.ask, "Hi") for agent in agents]
        try:
            eventually(lambda: gate.arrivals + sum(call.done() for call in calls) >= len(calls))
        finally:
            gate.open()

    assert {call.result().code for call in calls} <= {None, "budget_held", "cost_budget"}
    assert Decimal("0.95") < provider.cost(**RATES) <= 1


@streamed
def test_a_client_that_hangs_up_closes_the_upstream_and_is_billed_an_estimate(provider, shared_gateway, raw_agent):
    provider.script(Reply(*["Ten words of an answer that nobody will ever finish. "] * 40, Gate()))
    meter = Meter(gateway := shared_gateway(PRICED))
    client = raw_agent(gateway)

    with client.open(client.body("A question of some length. " * 80)) as response:
        chunks = response.iter_bytes()
        while client.received.count(b"Ten words") < 38:
            next(chunks)

    assert provider.last.wait().hung_up
    real = float(provider.cost(**RATES))
    assert real / 2 < eventually(lambda: meter.read() > 1e-9 and meter.read()) < real * 2
