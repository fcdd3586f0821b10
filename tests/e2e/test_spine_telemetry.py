"""Traces, metrics and logs of a real `tidegate serve`."""

import contextlib
import json
import secrets

import pytest
from prometheus_client.parser import text_string_to_metric_families

from gateway.demo.provider import Call, Failure, Reply, Usage
from tests.support.gateways import ProcessGateway
from tests.support.otlp import Collector
from tests.support.waiting import eventually

STAGES = ["authenticate", "validate", "identify", "screen", "loop_guard", "route", "cache_guard", "reserve", "upstream"]


@pytest.fixture(scope="module")
def collector():
    with contextlib.closing(Collector()) as collector:
        yield collector


@pytest.fixture(scope="module")
def served(module_provider, collector, tmp_path_factory):
    env = {**collector.env(), "OTEL_SERVICE_NAME": "edge", "OTEL_EXPORTER_OTLP_HEADERS": "x-tenant=blue"}
    gateway = ProcessGateway(tmp_path_factory.mktemp("gateway"), module_provider.url, env=env)
    gateway.start()
    yield gateway
    gateway.kill()


def traceparent(sampled=True):
    """A trace's id and the header that continues it."""
    trace_id = secrets.token_hex(16)
    return trace_id, {"traceparent": f"00-{trace_id}-00f067aa0ba902b7-0{int(sampled)}"}


def test_each_step_is_a_trace_with_a_span_a_stage(provider, served, collector, agent):
    provider.script(Reply(Call("search"), usage=Usage(900, 20)), Reply("Done.", usage=Usage(1000, 50, 600)))
    trace_id, headers = traceparent()

    agent(served, tools=["search"], headers=headers).run("Go.")

    for server, *spans in (traces := collector.traces(2, trace_id)):
        stages = sorted((span for span in spans if span.name.startswith("tidegate.")), key=lambda span: span.start)
        names = [span.name.removeprefix("tidegate.") for span in stages]
        assert [name for name in names if name in STAGES] == STAGES
        assert {"settle", "scrub"} <= set(names)
        assert all(server.start <= span.start <= span.end for span in spans)
        assert (server.parent_id, server.resource["service.name"]) == ("00f067aa0ba902b7", "edge")
    (call,) = (span for span in traces[1] if span.kind == "client")
    gemini = agent.dialect == "gemini"
    assert call.name == f"{'generate_content' if gemini else 'chat'} {agent.model}"
    assert call.attributes["gen_ai.provider.name"] == ("gcp.gemini" if gemini else agent.api)
    counts = ["input_tokens", "output_tokens", "cache_read.input_tokens"]
    assert [call.attributes[f"gen_ai.usage.{name}"] for name in counts] == [1000, 50, 600]
    assert collector.headers[-1]["x-tenant"] == "blue"


def test_spans_also_travel_over_grpc(gateway_process, otlp, one_agent):
    one_agent(gateway_process(env=otlp.env("grpc"))).ask("Hi")

    server, *spans = otlp.traces()[0]
    assert server.parent_id == ""
    assert {f"tidegate.{name}" for name in STAGES} <= {span.name for span in spans}


def test_the_callers_choice_not_to_sample_is_kept(served, collector, one_agent):
    (unsampled, first), (sampled, second) = traceparent(sampled=False), traceparent()

    one_agent(served, headers=first).ask("Hi")
    one_agent(served, headers=second).ask("Hi")

    collector.traces(1, sampled)
    assert unsampled not in {span.trace_id for span in collector.spans}


def test_a_malformed_traceparent_does_not_fail_the_request(served, one_agent):
    assert one_agent(served, headers={"traceparent": "00-xyz--"}).ask("Hi").refusal is None


def test_a_providers_failure_marks_its_span(provider, served, collector, one_agent):
    provider.always(Failure(400))
    trace_id, headers = traceparent()

    one_agent(served, headers=headers).ask("Hi")

    (call,) = (span for span in collector.traces(1, trace_id)[0] if span.kind == "client")
    assert call.is_error and call.attributes["error.type"]


def test_no_content_or_key_reaches_spans_logs_metrics_or_the_disk(provider, served, collector, raw_agent):
    provider.script(Call("search", {"q": "quokka-argument"}), "quokka-answer for marta.kowal@fastmail.com")
    trace_id, headers = traceparent()
    client = raw_agent(served, key="sk-quokka-key", system="quokka-system", tools=["search"], headers=headers)

    run = client.run("quokka-question", "quokka-result")[-1].run

    collector.traces(2, trace_id)
    eventually(lambda: served.log.count(run) >= 2)
    stored = [path.read_bytes() for path in served.data_dir.rglob("*") if path.is_file()]
    for place in [*collector.payloads, served.log.encode(), served.get("/metrics").content, *stored]:
        assert b"quokka" not in place and b"kowal" not in place


def test_every_log_line_is_json_and_a_request_names_its_run_and_trace(served, one_agent):
    trace_id, headers = traceparent()
    run = one_agent(served, headers={**headers, "x-tidegate-user": 'a"b\\n'}).ask("Hi").run

    eventually(lambda: run in served.log)
    (record,) = (record for record in map(json.loads, served.log.splitlines()) if run in record.values())
    assert {trace_id, 200} <= {value for value in record.values() if isinstance(value, str | int)}


def test_metric_families_exist_before_any_request_and_then_count(provider, gateway, one_agent):
    fresh = gateway()

    def families():
        return {family.name for family in text_string_to_metric_families(fresh.get("/metrics").text)}

    declared = families()
    provider.script(Reply("Hi", usage=Usage(1000, 50)))
    one_agent(fresh).ask("Hi")

    assert eventually(lambda: fresh.metric("tidegate_tokens_total")) == 1050
    assert {"tidegate_cost_usd", "tidegate_tokens"} <= declared == families()
