import json
import os
import subprocess
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from gateway.config.loader import load_config
from tests.support.monitoring import DASHBOARDS, shipped
from tests.support.programs import needs

NAMES = ("TIDEGATE_ADMIN_TOKEN", "TIDEGATE_STATE_SECRET", "REDIS_PASSWORD", "GRAFANA_PASSWORD")
SECRETS = {name: f"{name.lower()}-0123456789abcdef" for name in NAMES}


def compose(secrets):
    needs("docker-compose")
    command = ["docker-compose", "--env-file", os.devnull, "config", "--format", "json"]
    env = {"PATH": os.environ["PATH"], **secrets}
    return subprocess.run(command, cwd=DASHBOARDS, env=env, text=True, capture_output=True)


@pytest.fixture(scope="module")
def services():
    done = compose(SECRETS)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)["services"]


def on_host(service, path):
    """Where a path inside the container comes from."""
    (mount,) = (each for each in service["volumes"] if Path(path).is_relative_to(each["target"]))
    return Path(mount["source"], Path(path).relative_to(mount["target"]))


@pytest.mark.parametrize("missing", NAMES)
def test_no_secret_has_a_default(missing):
    done = compose(SECRETS | {missing: ""})
    assert done.returncode != 0
    assert missing in done.stderr


def test_ports_are_on_loopback_and_mounted_files_exist(services):
    assert {port["host_ip"] for service in services.values() for port in service.get("ports", [])} == {"127.0.0.1"}
    assert "ports" not in services["redis"]
    mounts = [each for service in services.values() for each in service.get("volumes", []) if each["type"] == "bind"]
    assert mounts and all(Path(mount["source"]).exists() and mount["read_only"] for mount in mounts)


def test_the_gateway_takes_its_config(services, monkeypatch):
    gateway = services["gateway"]
    for name, value in gateway["environment"].items():
        monkeypatch.setenv(name, value)
    config = load_config(on_host(gateway, gateway["environment"]["TIDEGATE_CONFIG"]))
    assert config.admin_token.get_secret_value() == SECRETS["TIDEGATE_ADMIN_TOKEN"]
    assert urlsplit(config.state).password == services["redis"]["command"][2] == SECRETS["REDIS_PASSWORD"]


def test_the_services_find_each_other_and_their_files(services):
    scraping, grafana = shipped("stack/prometheus.yml"), services["grafana"]
    jobs = scraping["scrape_configs"] + scraping["alerting"]["alertmanagers"]
    addresses = {target for job in jobs for target in job["static_configs"][0]["targets"]}
    addresses |= {urlsplit(source["url"]).netloc for source in shipped("stack/grafana-sources.yml")["datasources"]}
    assert addresses < {f"{name}:{port['target']}" for name, each in services.items() for port in each.get("ports", [])}

    assert on_host(services["prometheus"], f"/etc/prometheus/{scraping['rule_files'][0]}") == DASHBOARDS / "rules.yml"
    (provider,) = shipped("stack/grafana-dashboards.yml")["providers"]
    assert on_host(grafana, provider["options"]["path"]) == DASHBOARDS / "grafana"
    assert on_host(grafana, grafana["environment"]["GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH"]).exists()
