"""The journal through the admin API and the commands."""

import csv
import io
import json
import os
import sqlite3
import time
from contextlib import closing
from types import SimpleNamespace

import pytest

from gateway.admin import reports
from gateway.cli.main import main
from gateway.demo.provider import Call, Failure, Reply, Usage
from gateway.journal import journal
from gateway.journal.records import unpack
from tests.support.keys import tidegate
from tests.support.money import PRICED
from tests.support.redis import RedisServer
from tests.support.waiting import eventually

KEYS = {**PRICED, "keys": {"ann": {"secret": "sk-caller"}, "bob": {"secret": "sk-bob"}}}
MILLI = Usage(996, 1)


@pytest.fixture
def redis():
    with RedisServer(durable=True) as server:
        server.url = f"redis://127.0.0.1:{server.port}"
        yield server


@pytest.fixture(params=["sqlite", "redis"])
def config(request):
    return {**KEYS, "state": request.getfixturevalue("redis").url} if request.param == "redis" else KEYS


@pytest.fixture
def ask(one_agent, provider):
    provider.always(Reply("Done.", usage=MILLI))

    def ask(served, run, text="Hi", user="", **options):
        return one_agent(served, headers={"x-tidegate-run": run, "x-tidegate-user": user}, **options).ask(text)

    return ask


def listed(served, **query):
    return [run["run"] for run in served.admin("GET", "/admin/runs", params=query).json()["runs"]]


def report(served, run, accepted, key="sk-caller"):
    return served.post(f"/v1/runs/{run}/outcome", json={"accepted": accepted}, headers={"x-tidegate-key": key})


def command(capsys, served, *words):
    capsys.readouterr()
    assert main([*words, "--config", str(served.config_path)]) == 0
    return capsys.readouterr().out


def test_a_run_is_listed_under_each_of_its_users(gateway, ask):
    served = gateway(KEYS)
    ask(served, "shared"), ask(served, "shared", user="u1"), ask(served, "shared", user="u2")

    assert listed(served, user="u1") == listed(served, user="u2") == ["shared"]
    assert listed(served, user="u3") == []
    assert served.admin("GET", "/admin/runs").json()["runs"][0]["user"] == "u1"


def test_filters_and_pages(gateway, config, provider, ask):
    served = gateway(config, policy="budgets: {request: {max_input_tokens: 2000}}")
    provider.script(Failure(400))
    ask(served, "failed"), ask(served, "long"), ask(served, "bobs", key="sk-bob", user="u1", model="other")
    listed(served)
    ask(served, "refused", "word " * 5000), ask(served, "long"), ask(served, "stranger", key="wrong")
    report(served, "long", True)

    assert listed(served) == ["long", "refused", "bobs", "failed"]
    for query in ({"key": "bob"}, {"user": "u1"}, {"model": "other"}, {"flag": "unpriced"}, {"flag": " Unpriced"}):
        assert listed(served, **query) == ["bobs"]
    assert listed(served, status="failed") == ["failed"]
    assert listed(served, status="refused") == listed(served, error="token_budget") == ["refused"]
    assert listed(served, key="ann", min_usd=0.002) == listed(served, outcome="accepted") == ["long"]
    assert listed(served, since="2999-01-01T00:00Z") == listed(served, until="2001-01-01T00:00Z") == []
    paged, query = [], {"limit": 1}
    while query.get("cursor", True):
        page = served.admin("GET", "/admin/runs", params=query).json()
        paged, query["cursor"] = paged + [run["run"] for run in page["runs"]], page["next"]
    assert paged == listed(served)
    assert served.admin("GET", "/admin/runs?cursor=x").status_code == 422
    assert served.get("/admin/runs").status_code == 401


def test_replicas_write_one_run_and_keys_stay_apart(gateway, redis, ask):
    one, two = (gateway({**KEYS, "state": redis.url}) for _ in range(2))
    ask(one, "a/b c"), ask(two, "a/b c"), ask(two, "a/b c", key="sk-bob")
    assert report(one, "a/b c", False, key="sk-bob").status_code == 200
    eventually(lambda: len(listed(one)) == 2)

    assert one.admin("GET", "/admin/runs/a%2Fb c").status_code == 409
    anns, bobs = (one.admin("GET", f"/admin/runs/a%2Fb c?key={key}").json() for key in ("ann", "bob"))
    assert [(run["steps"], run["cost_usd"], run["outcome"]) for run in (anns, bobs)] == [
        (2, 0.002, None),
        (1, 0.001, "rejected"),
    ]


def test_an_outcome_needs_a_run_of_ones_own_and_a_boolean(gateway, ask):
    served = gateway(KEYS)
    ask(served, "job")

    assert report(served, "job", True, key="sk-bob").status_code == 404
    assert report(served, "job", "yes").status_code == 400
    assert report(served, "job", True, key="wrong").status_code == 401


def test_steps_wait_out_an_outage_within_a_bound(gateway, redis, ask, monkeypatch):
    served = gateway({**KEYS, "state": redis.url})
    redis.kill()
    monkeypatch.setattr(journal, "MAX_WAITING_BYTES", 1)
    assert [ask(served, run).status for run in ("kept", "dropped")] == [200, 200]
    eventually(lambda: served.metric("tidegate_telemetry_dropped_total", sink="journal") == 1)

    redis.start()

    eventually(lambda: served.admin("GET", "/admin/runs").status_code == 200)
    assert listed(served) == ["kept"]
    assert served.admin("GET", "/admin/spend").json()["total"]["cost_usd"] == 0.002


@pytest.mark.parametrize("limit, left", [({"max_steps": 2}, ["new", "old"]), ({"days": 1e-9}, [])])
def test_retention(gateway, config, ask, monkeypatch, limit, left):
    monkeypatch.setattr(journal, "WRITE_SECONDS", 0.02)
    monkeypatch.setattr(journal, "_PRUNE_SECONDS", 0.05)
    served = gateway({**config, "journal": limit})
    for run in ("oldest", "old", "old", "new"):
        ask(served, run), listed(served)

    eventually(
        lambda: listed(served) == left and (not left or served.admin("GET", "/admin/runs/old").json()["steps"] == 1)
    )

    assert served.admin("GET", "/admin/runs/oldest").status_code == 404
    assert served.admin("GET", "/admin/spend").json()["total"]["requests"] == 4
    if left:
        parts = served.admin("GET", "/admin/runs/old").json()["cost_split"]
        assert {part["cause"]: part["usd"] for part in parts} == {
            "prompt": 0.000996,
            "output": 4e-6,
            "unrecorded": 0.001,
        }


@pytest.mark.parametrize("wanted", [False, True])
def test_content_is_kept_only_when_asked_and_never_in_the_clear(gateway, ask, wanted):
    served = gateway({**KEYS, "journal": {"content": wanted}})
    ask(served, "job", "Tell marta.kowal@fastmail.com about the quokka.")

    found = served.admin("GET", "/admin/runs/job").text

    assert ("quokka" in found, "kowal" in found) == (wanted, False)
    with closing(sqlite3.connect(served.data_dir / "tidegate.db")) as database:
        stored = [line for (value,) in database.execute("SELECT value FROM store_rows") for line in unpack(value)]
    assert stored and b"quokka" not in b"".join(stored)


def test_erasing_a_user_takes_their_runs_outcome_too(gateway, config, ask):
    served = gateway(config)
    ask(served, "job", user="marta")
    report(served, "job", True).raise_for_status()
    served.admin("DELETE", "/admin/users/marta")
    ask(served, "job", user="jan")
    assert eventually(lambda: served.admin("GET", "/admin/runs").json()["runs"])[0]["outcome"] is None


def test_erasing_a_user_leaves_the_steps_that_were_written_beside_theirs(gateway, config, ask):
    served = gateway(config)
    ask(served, "hers", user="marta"), ask(served, "his", user="jan"), ask(served, "bobs", user="marta", key="sk-bob")

    assert served.admin("DELETE", "/admin/users/marta?key=ann").json()["steps"] == 1

    assert listed(served) == ["bobs", "his"]
    assert served.admin("GET", "/admin/runs/hers").status_code == 404
    assert len(served.admin("GET", "/admin/runs/his").json()["timeline"]) == 1


def test_the_rollout_report(gateway, provider, one_agent, capsys):
    served = gateway(KEYS, policy="{mode: observe, budgets: {run: {max_iterations: 2}}}")
    for number, steps in enumerate((1, 2, 2, 4)):
        provider.script(
            *(Reply(Call("search", {"n": n}), usage=MILLI) for n in range(1, steps)), Reply("Ok", usage=MILLI)
        )
        run = one_agent(served, tools=["search"]).run(f"Job {number}")[-1].run
        if number:
            report(served, run, accepted=steps < 4)

    (ann,) = served.admin("GET", "/admin/rollout").json()

    assert (ann["runs"], ann["steps"]["usual"], ann["steps"]["p99"], ann["run_cost_usd"]["p99"]) == (4, 2, 4, 0.004)
    assert ann["would_refuse"] == [{"code": "iteration_limit", "requests": 2, "runs": 1, "examples": [run]}]
    assert (ann["accepted"], ann["rejected"], ann["cost_per_accepted_usd"]) == (2, 1, 0.004)
    assert [version["runs"] for version in ann["prompt_versions"].values()] == [4]
    found = served.admin("GET", "/admin/findings?name=iteration_limit").json()
    assert [(each["run"], each["detail"]) for each in found] == [(run, {"would_refuse": True})] * 2
    assert "iteration_limit" in command(capsys, served, "runs", "--rollout", "--since", "1h")


@pytest.mark.parametrize("hours, bucket", [(1, 60), (24, 3600), (1000, 86400)])
def test_spend_over_time(gateway, provider, ask, hours, bucket):
    served = gateway(KEYS)
    provider.script(Reply("Hi", usage=Usage(996, 1, 500)))
    ask(served, "one"), ask(served, "two", key="sk-bob")

    spend = served.admin("GET", f"/admin/spend?hours={hours}").json()

    assert (spend["bucket_seconds"], list(spend["by_key"])) == (bucket, ["bob", "ann"])
    assert sum(point["cost_usd"] for point in spend["points"]) == pytest.approx(0.00155)
    assert spend["total"]["cache_hit_rate"] == 500 / 1992


def test_the_commands_keep_callers_text_as_text_after_a_restart(gateway, provider, ask, capsys):
    served = gateway(KEYS)
    provider.script(Call("t\x1b[2J\n\ud800"))
    ask(served, '=HYPERLINK("x")', user="@sum,1", model="-m")
    served.stop()

    (row,) = csv.DictReader(io.StringIO(command(capsys, served, "runs", "--csv")))
    (run,) = json.loads(command(capsys, served, "runs", "--json", "--status", "OK"))
    shown = command(capsys, served, "runs") + command(capsys, served, "explain", run["run"])

    assert (row["run"], row["user"], row["models"]) == ("'" + run["run"], "'@sum,1", "'-m")
    assert "total, as in the ledger" in shown and r"t\x1b[2J\n?" in shown
    assert main(["explain", "nothing", "--config", str(served.config_path)]) == 1
    assert "has no run `nothing`" in capsys.readouterr().err


def test_the_spec_types_every_answer(gateway):
    paths = gateway().admin("GET", "/admin/openapi.json").json()["paths"]

    for path in ("runs", "runs/{run}", "spend", "mutations", "findings", "rollout", "alerts"):
        assert "#/components/schemas/" in json.dumps(paths[f"/{path}"]["get"]["responses"]["200"])


@pytest.mark.parametrize(("written", "codes"), [(100, []), (101, ["output_cut"])])
def test_the_rollout_report_shows_answers_that_enforcing_would_cut(gateway, provider, ask, written, codes):
    served = gateway(KEYS, policy="{mode: observe, budgets: {request: {max_output_tokens: 100}}}")
    provider.script(Reply("Long.", usage=Usage(10, written)))
    ask(served, "one")

    (ann,) = served.admin("GET", "/admin/rollout").json()

    assert [each["code"] for each in ann["would_refuse"]] == codes


def test_the_rollout_report_shows_calls_that_would_wait_for_a_person(gateway, provider, one_agent):
    served = gateway(KEYS, policy="{mode: observe, tools: {rules: [{tool: refund, action: approve}]}}")
    provider.script(Call("search"), Call("refund"), "Done.")
    run = one_agent(served, tools=["search", "refund"]).run("Go")[-1].run

    (ann,) = served.admin("GET", "/admin/rollout").json()

    assert ann["would_refuse"] == [{"code": "approval_required", "requests": 1, "runs": 1, "examples": [run]}]


def test_the_rollout_report_shows_no_wait_beside_a_denied_call(gateway, provider, one_agent):
    rules = "[{tool: refund, action: approve}, {tool: wipe, action: deny}]"
    served = gateway(KEYS, policy=f"{{mode: observe, tools: {{rules: {rules}}}}}")
    provider.script(Reply(Call("refund"), Call("wipe")), "Done.")
    one_agent(served, tools=["refund", "wipe"]).run("Go")

    (ann,) = served.admin("GET", "/admin/rollout").json()

    assert [each["code"] for each in ann["would_refuse"]] == ["tool_denied"]


def test_the_rollout_report_covers_all_that_the_journal_has(gateway, ask, monkeypatch):
    served = gateway({**KEYS, "journal": {"days": 30}})
    ask(served, "one")
    monkeypatch.setattr(reports, "time", SimpleNamespace(time=lambda: time.time() + 12 * 86400))

    assert [len(served.admin("GET", f"/admin/rollout{query}").json()) for query in ("", "?hours=168")] == [1, 0]


@pytest.mark.parametrize(("days", "shown"), [(7, 8), (30, 30)])
def test_spend_begins_where_the_totals_do(gateway, days, shown):
    spend = gateway({"journal": {"days": days}}).admin("GET", "/admin/spend?hours=720").json()

    assert spend["is_partial"] == (shown < 30)
    assert len(spend["points"]) == shown + 1


def test_the_commands_print_names_that_the_terminal_cannot_encode(gateway, ask):
    served = gateway(KEYS)
    ask(served, "one", model="модель")
    served.stop()
    options = {"env": os.environ | {"PYTHONIOENCODING": "ascii"}, "encoding": "utf-8"}

    assert "модель" in tidegate("runs", "--csv", "--config", served.config_path, **options).stdout
    assert r"\u043c\u043e" in tidegate("explain", "one", "--config", served.config_path, **options).stdout


@pytest.mark.parametrize(
    ("words", "cause"),
    [(["explain", "."], "`.` is not a name"), (["runs", "--url", "http://127.0.0.1:99999#token=t"], "port must be")],
)
def test_a_slip_in_a_command_is_named(capsys, words, cause):
    assert main(words) == 1
    assert cause in capsys.readouterr().err
