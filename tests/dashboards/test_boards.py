import json
import math
import re
import time
from string import Template

import pytest

from gateway.demo.model import demo_provider
from gateway.demo.shop import MODEL
from gateway.demo.traffic import ENFORCED, gateway_config, play, secret_of
from tests.support.agent import Agents
from tests.support.gateways import ThreadGateway
from tests.support.monitoring import DASHBOARDS, prometheus

FILES = {file.name: file.read_text() for file in sorted((DASHBOARDS / "grafana").iterdir())}
BOARDS = [json.loads(text) for text in FILES.values()]


# The SDK's newer format is not one that every Grafana can load from a file.
@pytest.mark.filterwarnings("ignore:Prefer using dashboardv2")
def test_the_committed_dashboards_are_current():
    from dashboards.boards import rendered

    assert rendered() == FILES, "run `make docs`"


@pytest.fixture(scope="module")
def scraped(tmp_path_factory):
    """The demo's traffic, once before the first scrape and once under Prometheus's eyes."""
    folder = tmp_path_factory.mktemp("scraped")
    with demo_provider() as provider, Agents(stream=True, sdk=False) as agents:
        gateway = ThreadGateway(folder, provider.url, gateway_config(provider.url))
        gateway.start()
        try:
            play(gateway.url, healthy_runs=3)
            with prometheus(folder, gateway) as server:
                server.wait_for_a_scrape()
                server.wait_for_a_scrape()
                first_spend = figure(server, "Spend"), gateway.metric("tidegate_cost_usd_total")
                play(gateway.url, healthy_runs=3)
                # The demo has no stream of its own.
                provider.script("It is on its way.")
                assert agents(gateway, key=secret_of(ENFORCED), model=MODEL).ask("Where is my order?").text
                server.wait_for_a_scrape()
                yield server, first_spend
        finally:
            gateway.stop()


def expand(board, expression, **chosen):
    """As Grafana would. A variable that the board does not declare is an error."""
    variables = {each["name"]: each["allValue"] for each in board["templating"]["list"] if each["type"] == "query"}
    return Template(expression).substitute(variables | chosen, __interval="1m", __range="21600s")


def figure(server, title, **chosen):
    board, panel = next((board, panel) for board in BOARDS for panel in board["panels"] if panel["title"] == title)
    (series,) = server.query(expand(board, panel["targets"][0]["expr"], **chosen))
    return float(series["value"][1])


@pytest.mark.slow
@pytest.mark.parametrize("board", BOARDS, ids=list(FILES))
def test_every_query_returns_data_from_the_demos_traffic(scraped, board):
    server, now = scraped[0], time.time()
    for panel in board["panels"]:
        for target in panel["targets"]:
            span = {"start": now - 3600, "end": now, "step": 60} if target["range"] else {}
            query = expand(board, target["expr"])
            found = server.get("query_range" if span else "query", query=query, **span)["result"]
            values = [float(value) for series in found for _, value in series.get("values") or [series["value"]]]
            assert values and all(map(math.isfinite, values)) and max(values) > 0, panel["title"]
            named = set(re.findall(r"{{(\w+)}}", target["legendFormat"]))
            assert all(set(series["metric"]) == named for series in found), panel["title"]


@pytest.mark.slow
def test_what_a_series_counted_before_its_first_scrape_is_shown(scraped):
    shown, billed = scraped[1]
    assert shown == pytest.approx(billed)


@pytest.mark.slow
def test_the_key_picker_offers_the_keys_and_narrows_a_panel(scraped):
    server, board = scraped[0], BOARDS[0]
    picker = next(each for each in board["templating"]["list"] if each["name"] == "key")
    series, label = re.fullmatch(r"label_values\((.+), (\w+)\)", expand(board, picker["query"])).groups()
    keys = server.get(f"label/{label}/values", **{"match[]": series})
    assert ENFORCED in keys
    assert 0 < figure(server, "Spend", key=ENFORCED) < figure(server, "Spend")


@pytest.mark.slow
def test_every_rule_evaluates_on_the_demos_traffic(scraped):
    server = scraped[0]
    assert {rule["health"] for group in server.get("rules")["groups"] for rule in group["rules"]} == {"ok"}
    for matcher in ('finding="injection"', 'error="loop_detected"', 'type="cache_read"', 'outcome="ok"'):
        assert server.query(f'{{__name__=~".+:increase5m", {matcher}}} > 0'), matcher
