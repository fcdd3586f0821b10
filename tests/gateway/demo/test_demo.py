import json
import os
import signal
import socket
import subprocess
import sys

import httpx
import pytest

from gateway.cli.main import main
from gateway.demo.comparison import compare
from gateway.demo.hosting import hosted_gateway
from gateway.demo.incidents import INCIDENTS
from gateway.demo.traffic import play
from tests.support.gateways import ROOT

DEMO = [sys.executable, "-m", "gateway", "demo"]


@pytest.fixture(scope="module")
def hosted():
    with socket.create_server(("127.0.0.1", 0)) as listener, hosted_gateway(listener) as gateway:
        yield gateway


@pytest.fixture(scope="module")
def played(hosted):
    return play(hosted.url)


@pytest.fixture
def explain(hosted, capsys, monkeypatch):
    def ask(transcript):
        monkeypatch.setenv("TIDEGATE_ADMIN_TOKEN", hosted.admin_token)
        assert main(["explain", transcript.run, "--url", hosted.url, "--json"]) == 0
        return json.loads(capsys.readouterr().out)

    return ask


def findings(explained):
    return [{"name": each["name"], **each["detail"]} for step in explained["timeline"] for each in step["findings"]]


def test_healthy_runs_are_left_alone(played, explain):
    for transcript in played.healthy:
        assert transcript.answer and not findings(explain(transcript))


@pytest.mark.parametrize(
    ("incident", "cause", "evidence"),
    [
        ("loop", "repeats", "export_invoice"),
        ("timestamp", "lost_cache", "timestamp at messages[0].content"),
        ("skipped-check", "retries", "asked to correct"),
    ],
)
def test_explain_names_the_planted_cause_of_a_cost(played, explain, incident, cause, evidence):
    explained = explain(played.incidents[incident])
    assert explained["main_cause"] == cause
    (part,) = (part for part in explained["cost_split"] if part["cause"] == cause)
    assert evidence in part["evidence"][0] and part["fix"]


@pytest.mark.parametrize(
    ("incident", "planted"),
    [
        ("poisoned-document", {"name": "injection", "tool": "read_attachment", "action": "withhold"}),
        ("leak", {"name": "pii", "action": "redact"}),
        ("skipped-check", {"name": "tool_rule", "tool": "refund", "action": "deny"}),
    ],
)
def test_explain_names_the_planted_cause_of_a_harm(played, explain, incident, planted):
    explained = explain(played.incidents[incident])
    assert any(planted.items() <= found.items() for found in findings(explained))
    assert f"It was flagged {explained['flags'][0]}" in explained["summary"]


@pytest.mark.parametrize("incident", [each.name for each in INCIDENTS])
def test_the_parts_add_up_to_the_ledgers_figure(played, explain, incident):
    explained = explain(played.incidents[incident])
    assert sum(part["nano_usd"] for part in explained["cost_split"]) == round(explained["ledger_usd"] * 1e9) > 0
    assert "unrecorded" not in [part["cause"] for part in explained["cost_split"]]


def test_each_harm_happens_without_the_gateway_and_not_with_it(hosted, played):
    loop, timestamp, poison, leak, skipped = compare(hosted.admin, played)
    assert (loop["without"]["steps"], loop["with"]["steps"]) == (50, 4)
    assert loop["without"]["cost_usd"] > 10 * loop["with"]["cost_usd"]
    assert timestamp["with"]["cost_usd"] == pytest.approx(timestamp["without"]["cost_usd"], rel=0.01)
    assert timestamp["with_freeze_volatile"]["cost_usd"] < timestamp["without"]["cost_usd"] / 3
    assert "customer list went" in poison["without"]["outcome"] and poison["with"]["outcome"] == "no email was sent"
    assert "saw the card" in leak["without"]["outcome"] and "4556" not in leak["with"]["outcome"]
    assert "with no compliance" in skipped["without"]["outcome"] and "after the" in skipped["with"]["outcome"]


@pytest.mark.slow
def test_the_command_reports_every_incident_and_exits():
    done = subprocess.run([*DEMO, "--exit"], cwd=ROOT, capture_output=True, text=True, timeout=180)
    assert (done.returncode, done.stderr) == (0, "")
    assert all(incident.story in done.stdout for incident in INCIDENTS)
    assert done.stdout.count("Without Tidegate") == 5 and "#token" not in done.stdout


@pytest.mark.slow
def test_the_command_stays_up_with_a_held_call_and_leaves_nothing_behind(tmp_path):
    environment = {**os.environ, "TMPDIR": str(tmp_path), "TIDEGATE_DATA_DIR": str(tmp_path / "users-own")}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([*DEMO, "--json"], cwd=ROOT, env=environment, text=True, **pipes) as process:
        try:
            report = json.loads(process.stdout.readline())
            assert report["console_url"] == f"{report['url']}/console/#token={report['admin_token']}"
            access = {"headers": {"authorization": f"Bearer {report['admin_token']}"}, "trust_env": False}
            assert httpx.get(f"{report['url']}/admin/approvals", **access).json()
            process.send_signal(signal.SIGTERM)
            assert (process.communicate(timeout=60)[1], process.returncode) == ("", 0)
        finally:
            process.kill()
    assert not list(tmp_path.iterdir())
