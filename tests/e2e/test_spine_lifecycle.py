"""Health checks, and stopping without losing a call."""

import contextlib
import signal
from concurrent.futures import ThreadPoolExecutor

import httpx2
import pytest

from gateway.demo.provider import Gate, Reply, Usage
from tests.support.dialects import DIALECTS
from tests.support.money import PRICED
from tests.support.waiting import eventually


@pytest.mark.parametrize("path", ["/healthz", "/readyz", "/metrics"])
def test_probes_need_no_key(shared_gateway, path):
    assert shared_gateway({"keys": {"bot": {"secret": "tg-support-0123456789abcdef0123"}}}).get(path).status_code == 200


def is_ready(gateway):
    with contextlib.suppress(httpx2.TransportError):
        return gateway.get("/readyz").status_code == 200
    return False


@pytest.mark.parametrize("workers", [1, 2])
def test_sigterm_lets_calls_in_flight_finish_and_keeps_their_spend(provider, gateway_process, otlp, one_agent, workers):
    gate = Gate()
    provider.always(Reply("Before ", gate, "after.", usage=Usage(125_000, 10)))
    env = {**otlp.env(), "OTEL_BSP_SCHEDULE_DELAY": "600000"}
    served = gateway_process(PRICED, policy={"budgets": {"key": {"max_usd_per_day": 1}}}, env=env, workers=workers)
    agents = [one_agent(served, dialect=dialect, stream=stream) for dialect in DIALECTS for stream in (False, True)]

    with ThreadPoolExecutor(len(agents)) as pool:
        steps = [pool.submit(agent.ask, "Hi") for agent in agents]
        try:
            gate.wait_for(len(agents))
            served.signal(signal.SIGTERM)
            eventually(lambda: not is_ready(served))
        finally:
            gate.open()

    assert {(step.result().text, step.result().finish) for step in steps} == {("Before after.", "stop")}
    assert served.process.wait(60) in (0, -signal.SIGTERM)
    assert len(otlp.traces(len(agents))) == len(agents)
    served.start()
    assert one_agent(served).ask("Hi").code == "cost_budget"


def test_calls_that_outlast_the_drain_get_an_error_and_are_on_record(provider, gateway_process, one_agent):
    gate = Gate()
    provider.always(Reply("The answer is a long one, and it goes on. " * 9, gate, "Never."))
    served = gateway_process({**PRICED, "limits": {"drain_seconds": 0, "keep_alive_seconds": 0.05}})
    cases = [(dialect, stream) for dialect in DIALECTS for stream in (False, True)]
    agents = [one_agent(served, dialect=dialect, stream=stream, sdk=True) for dialect, stream in cases]

    with ThreadPoolExecutor(len(agents)) as pool:
        steps = [pool.submit(agent.ask, "Hi") for agent in agents]
        gate.wait_for(len(agents))
        served.stop()

    assert all("shutting down" in step.result().refusal.message for step in steps)
    assert {(step.result().status, step.result().code) for step in steps[::2]} == {(503, "overloaded")}
    assert "Exception in ASGI" not in served.log
    served.start()
    runs = served.admin("GET", "/admin/runs").json()["runs"]
    assert [(run["error"], run["cost_usd"] > 0) for run in runs] == [("overloaded", True)] * len(agents)
    explained = served.admin("GET", f"/admin/runs/{runs[0]['run']}").json()
    assert explained["timeline"][0]["attempts"][0]["estimate"] == "cut_off"
