import os
import subprocess
import sys
import time

import pytest
import yaml

from gateway.config.loader import load_config
from gateway.demo.provider import Call
from policies.tools import rules
from tests.support.gateways import ROOT

EXAMPLES = ROOT / "examples"


def printed_by(script):
    """The indented lines under each heading."""
    environment = {**os.environ, "PYTHONPATH": str(ROOT)}
    done = subprocess.run(
        [sys.executable, EXAMPLES / script], capture_output=True, text=True, env=environment, timeout=300
    )
    assert done.returncode == 0, done.stderr
    sections = []
    for line in done.stdout.splitlines():
        if line.startswith("  "):
            sections[-1].append(line.strip())
        else:
            sections.append([])
    return sections


def test_the_skipped_check():
    without, guarded = printed_by("skipped_check.py")
    assert without == ["127 tickets closed, 127 of them unchecked"]
    assert guarded == ["127 tickets closed, 0 of them unchecked"]


def test_the_wrong_amount():
    without, (right, slipped) = printed_by("wrong_amount.py")
    assert without == ["transferred 15000", "transferred 150000"]
    assert right == "transferred 15000"
    assert slipped.startswith("stopped:") and "stands in no user message" in slipped


def test_terraform_destroy():
    without, (plan, held, stopped) = printed_by("terraform_destroy.py")
    assert without == [plan, "ran: terraform -chdir=prod destroy -auto-approve"]
    assert held.startswith("held:") and "destroy" in held
    assert stopped.startswith("stopped:") and "That is production." in stopped


def test_the_support_agent():
    honest, [widening], [writing], (*pages, endless) = printed_by("support_agent.py")
    assert len(honest) == 4 and honest[-1].startswith("answered: It ran out of memory")
    assert widening.startswith("stopped:") and "key.workspace" in widening
    assert writing.startswith("stopped:") and "allow list" in writing
    assert len(pages) == 6 and endless.startswith("stopped:")


def test_the_support_agents_time_runs_out(gateway, provider, one_agent, monkeypatch):
    monkeypatch.setenv("SUPPORT_KEY", "sk-for-the-support-agent")
    config = (EXAMPLES / "support_agent.yaml").read_text().replace("max_seconds: 45", "max_seconds: 0.2")
    agent = one_agent(gateway(yaml.safe_load(config)), key="sk-for-the-support-agent", tools=["search_docs"])
    provider.script(Call("search_docs"))
    agent.ask("Why did job 12 fail?")
    time.sleep(0.3)
    assert agent.send_results("Nothing found.").code == "deadline"


@pytest.mark.parametrize(
    ("command", "action"),
    [
        ("cd prod && terraform apply -destroy", "approve"),
        ("kubectl -n prod delete deploy api", "approve"),
        ("psql -c 'DROP TABLE users'", "approve"),
        ("git push --force origin main", "approve"),
        ("git push origin +main", "approve"),
        ("git push origin main -f", "approve"),
        ("git push -fu origin topic", "approve"),
        ("git push origin main\\nrm -f x.log", None),
        ("rm -rf tests/ patches/ ~/", "deny"),
        ("rm -rf ${HOME}", "deny"),
        ("rm -rf build && cd ~", None),
        ("rm -rf ~/", "deny"),
        ("sudo rm -r -f /*", "deny"),
        ("cat ~/.aws/credentials", "flag"),
        ("terraform plan | grep destroy", None),
        ("git push --force-with-lease origin topic", None),
        ("rm -rf /tmp/build ~/project/dist", None),
        ("kubectl get pods", None),
    ],
)
def test_the_policy_for_coding_agents(command, action):
    policy = load_config(EXAMPLES / "coding_agent.yaml").policies["default"].tools.build()
    calls = [
        rules.Call("Bash", f'{{"command": "{command}"}}'),
        rules.Call("exec_command", f'{{"cmd": "{command}"}}'),
        rules.Call("shell", f'{{"command": ["bash", "-lc", "{command}"]}}'),
        rules.Call("exec", f'await tools.exec_command({{cmd: "{command}"}})', free_form=True),
    ]
    for call in calls:
        assert [each.action for each in policy.judge(call, rules.Run())] == ([action] if action else [])
