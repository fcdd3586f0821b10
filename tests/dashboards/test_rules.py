import re
import subprocess
from pathlib import Path

import pytest

from tests.support.gateways import ROOT
from tests.support.monitoring import shipped
from tests.support.programs import needs
from tests.support.spike import play_a_spike

HERE = Path(__file__).parent
RULES = [rule for group in shipped("rules.yml")["groups"] for rule in group["rules"]]
ALERTS = {rule["alert"]: rule for rule in RULES if "alert" in rule}


@pytest.mark.parametrize("cases", ["rules.test.yml", "habits.test.yml"])
def test_alerts_fire_and_stay_quiet(cases):
    needs("promtool")
    done = subprocess.run(["promtool", "test", "rules", HERE / cases], text=True, capture_output=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_every_alert_has_a_case_and_a_runbook_entry():
    assert set(re.findall(r'alertname="(\w+)"', (HERE / "rules.test.yml").read_text())) == set(ALERTS)
    assert re.findall(r"^## (.+)", (ROOT / "docs/runbook.md").read_text(), re.MULTILINE) == list(ALERTS)
    for name, alert in ALERTS.items():
        assert alert["annotations"]["runbook"] == f"docs/runbook.md#{name.lower()}"


def test_the_rules_read_only_metrics_that_the_gateway_declares(gateway):
    read = {name for rule in RULES for name in re.findall(r"(?<![:\w])tidegate_\w+", rule["expr"])}
    declared = set(re.findall(r"# TYPE (\w+)", gateway().get("/metrics").text))
    assert {re.sub("_(bucket|count)$", "", name) for name in read} < declared


@pytest.mark.slow
def test_a_cost_spike_reaches_the_built_in_webhook_and_a_real_alertmanager(tmp_path):
    own, routed = play_a_spike(tmp_path, hurried=True)

    assert (own.body["type"], own.body["data"]["key"]) == ("alert.cost_spike", "bot")
    (alert,) = routed.body["alerts"]
    assert alert["labels"] == {"alertname": "TidegateCostSpike", "key": "bot", "severity": "critical"}
    assert alert["annotations"]["summary"].startswith("Key bot spent $1.00 in five minutes")
