"""A real Prometheus and Alertmanager on loopback, on the files that `dashboards/` ships."""

import contextlib
import subprocess
import time

import httpx2
import yaml

from tests.support.gateways import ROOT
from tests.support.programs import needs
from tests.support.waiting import eventually, free_port

DASHBOARDS = ROOT / "dashboards"


def shipped(name):
    return yaml.safe_load((DASHBOARDS / name).read_text())


class Prometheus:
    def __init__(self, address):
        self.address = address

    def get(self, path, **parameters):
        answer = httpx2.get(f"http://{self.address}/api/v1/{path}", params=parameters, trust_env=False, timeout=60)
        assert answer.status_code == 200, answer.text
        return answer.json()["data"]

    def query(self, expression):
        return self.get("query", query=expression)["result"]

    def wait_for_a_scrape(self):
        fresh = f"timestamp(tidegate_state_up) > {time.time()}"
        eventually(lambda: time.sleep(0.2) or self.query(fresh), timeout=120)


@contextlib.contextmanager
def prometheus(folder, gateway, alertmanager=None, *, hurried=True, past=None):
    """`hurried` makes every interval a second. `past` gives series a steady value over the last hour."""
    needs("prometheus", "promtool")
    config, rules, target = shipped("stack/prometheus.yml"), shipped("rules.yml"), f"127.0.0.1:{gateway.port}"
    config["scrape_configs"][0]["static_configs"] = [{"targets": [target]}]
    config["alerting"]["alertmanagers"][0]["static_configs"] = [{"targets": [alertmanager] if alertmanager else []}]
    if hurried:
        config["global"]["scrape_interval"] = "1s"
        for group in rules["groups"]:
            group["interval"] = "1s"
    (folder / "prometheus.yml").write_text(yaml.safe_dump(config))
    (folder / "rules.yml").write_text(yaml.safe_dump(rules))
    if past:
        _backfill(folder, {**past, f'up{{instance="{target}",job="tidegate"}}': 1})
    with _serving(folder, "prometheus", "--config.file=prometheus.yml", "--storage.tsdb.path=tsdb") as address:
        yield Prometheus(address)


@contextlib.contextmanager
def alertmanager(folder, webhook_url, *, hurried=True):
    """Yields its address."""
    needs("prometheus-alertmanager")
    config = shipped("stack/alertmanager.yml")
    config["receivers"][0]["webhook_configs"] = [{"url": webhook_url}]
    if hurried:
        config["route"]["group_wait"] = "0s"
    (folder / "alertmanager.yml").write_text(yaml.safe_dump(config))
    flags = "--config.file=alertmanager.yml", "--storage.path=alerts", "--cluster.listen-address="
    with _serving(folder, "prometheus-alertmanager", *flags) as address:
        yield address


def _backfill(folder, values):
    now = int(time.time())
    lines = [f"{series} {value} {at}\n" for series, value in values.items() for at in range(now - 3600, now, 60)]
    (folder / "past.txt").write_text("".join(lines) + "# EOF\n")
    command = ["promtool", "tsdb", "create-blocks-from", "openmetrics", "past.txt", "tsdb"]
    subprocess.run(command, cwd=folder, check=True, capture_output=True)


@contextlib.contextmanager
def _serving(folder, program, *flags):
    address, log_path = f"127.0.0.1:{free_port()}", folder / f"{program}.log"

    def is_ready():
        assert process.poll() is None, log_path.read_text()
        with contextlib.suppress(httpx2.TransportError):
            return client.get(f"http://{address}/-/ready").status_code == 200

    command = [program, *flags, f"--web.listen-address={address}"]
    with (
        log_path.open("wb") as log,
        httpx2.Client(trust_env=False) as client,
        subprocess.Popen(command, cwd=folder, stdout=log, stderr=log) as process,
    ):
        try:
            eventually(is_ready, timeout=120)
            yield address
        finally:
            process.kill()
