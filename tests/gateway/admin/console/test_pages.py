"""The pages, over the demo's traffic."""

import re
import socket

import pytest
from playwright.sync_api import expect

from gateway.demo.hosting import hosted_gateway
from gateway.demo.traffic import ENFORCED, connect, play, play_healthy
from tests.support.browser import visit
from tests.support.waiting import eventually


@pytest.fixture(scope="module")
def hosted():
    with socket.create_server(("127.0.0.1", 0)) as listener, hosted_gateway(listener, reply_seconds=0.005) as gateway:
        yield gateway


@pytest.fixture(scope="module")
def runs(hosted):
    with connect(hosted.url) as client:
        for _ in range(30):  # with the rest, more than one page of runs
            play_healthy(client, ENFORCED)
    return {name: transcript.run for name, transcript in play(hosted.url).incidents.items()}


@pytest.fixture
def page(console, hosted, runs):
    return console(hosted, token=hosted.admin_token)


def test_the_overview_shows_the_journals_totals_and_charts_them(page, hosted):
    total = hosted.admin.get("/admin/spend").json()["total"]
    figures = [f"${total['cost_usd']:.4f}", str(total["requests"]), f"{total['cache_hit_rate']:.0%}"]
    expect(page.locator(".stats .figure")).to_have_text([*figures, f"${total['lost_cache_usd']:.4f}"])
    page.get_by_label("Period").select_option("1")
    chart = page.get_by_role("group", name="Spend over time")
    expect(chart.locator("div")).to_have_count(61)
    assert chart.locator("i.lost_cache").first.bounding_box()["height"] > 1
    chart.press("Home")
    expect(page.locator(".readout").first).to_contain_text("$0.00 for 0 requests")


def test_runs_are_filtered_and_the_filters_outlive_a_reload(page, runs):
    rows = visit(page, "runs").locator("tbody tr")
    page.get_by_label("Status").select_option("refused")
    expect(rows).to_have_text([re.compile(f"{runs['loop']}.*loop_detected")])
    page.reload()
    expect(rows).to_have_count(1)
    page.get_by_label("Finding").fill("pii")
    page.keyboard.press("Enter")
    expect(page.get_by_text("No run matches these filters")).to_be_visible()
    page.get_by_label("Status").select_option("")
    expect(rows).to_have_text([re.compile(runs["leak"])])


def test_older_runs_are_added_and_the_key_goes_along_to_other_pages(page):
    rows = visit(page, "runs").locator("tbody tr")
    expect(rows).to_have_count(50)
    page.get_by_role("button", name="Show older runs").click()
    expect(rows).to_have_count(51)
    page.get_by_label("Key", exact=True).select_option("support-trial")
    expect(rows).to_have_count(3)
    page.get_by_role("link", name="Cache", exact=True).click()
    expect(page.get_by_text("No cache was lost")).to_be_visible()


def test_a_run_is_a_waterfall_with_its_cost_split(page, runs):
    visit(page, "runs").get_by_label("Run id").fill(runs["timestamp"])
    page.keyboard.press("Enter")
    expect(page.locator(".lead")).to_contain_text("The main cause is lost cache")
    expect(page.locator(".rows li").first).to_contain_text(re.compile("Lost cache.*timestamp at.*Fix.*freeze_volatile"))
    starts = [bar.bounding_box()["x"] for bar in page.locator("summary .track i").all()]
    assert len(starts) == 7 and starts == sorted(set(starts))


def test_a_finding_leads_to_its_open_step(page, runs):
    visit(page, "findings").get_by_role("link", name="injection").click()
    expect(page.locator("tbody tr")).to_have_count(1)
    page.get_by_role("link", name=runs["poisoned-document"]).click()
    expect(page.locator("details[open]")).to_contain_text(re.compile("read_attachment.*withheld.*upstream"))


def test_alerts_and_the_rollout_report(page, hosted, runs):
    eventually(lambda: hosted.admin.get("/admin/alerts").json())
    expect(visit(page, "alerts").get_by_role("link", name=runs["timestamp"])).to_be_visible()
    refusals = visit(page, "rollout").locator("table").first.locator("tbody tr")
    expect(refusals).to_contain_text(["support-trialloop_detected4 requests in 1 run", "tool_denied1 request in 1 run"])


def test_the_keyboard_alone_reaches_a_steps_stages(page, runs):
    def tab_to(text):
        for _ in range(60):
            page.keyboard.press("Tab")
            if text in page.evaluate("document.activeElement.textContent") and page.locator(":focus").count():
                return page.keyboard.press("Enter")
        pytest.fail(f"Tab never reached {text}")

    tab_to("Runs")
    expect(page.get_by_role("heading", name="Runs")).to_be_focused()
    expect(page.locator("tbody tr").first).to_be_visible()
    tab_to(runs["skipped-check"])
    expect(page.locator(".waterfall")).to_be_visible()
    tab_to("tool_rule")
    expect(page.locator("details[open] .stage").first).to_contain_text("authenticate")


@pytest.mark.parametrize("width", [340, 900])
def test_no_page_is_wider_than_a_narrow_window(page, runs, width):
    page.set_viewport_size({"width": width, "height": 700})
    for address in ("runs", "overview", "cache", "findings", "alerts", "rollout", f"run?name={runs['loop']}"):
        assert visit(page, address).evaluate("document.documentElement.scrollWidth") <= width, address


def test_the_colours_follow_the_system(page):
    def brightness(scheme):
        page.emulate_media(color_scheme=scheme)
        return int(re.findall(r"\d+", page.evaluate("getComputedStyle(document.body).backgroundColor"))[0])

    assert brightness("dark") < 50 and brightness("light") > 200
