import contextlib
import json
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from gateway.cli.main import main
from gateway.demo.provider import Call, Gate, Reply
from tests.support.agent import tool
from tests.support.gateways import ADMIN_TOKEN
from tests.support.keys import create_key
from tests.support.redis import RedisServer
from tests.support.waiting import eventually
from tests.support.webhooks import Receiver

TOOLS = [tool("refund", amount="number"), "search"]
RULES = [{"tool": "refund", "when": "args.amount > 100", "action": "approve"}]
ANN, VIC = "token-of-ann-the-approver", "token-of-vic-the-viewer"
LARGE = Call("refund", {"amount": 500, "note": "MARKER"})


def config(*, budgets=None, settings=None, **tools):
    return {
        "admin_tokens": {"ann": {"token": ANN, "role": "approver"}, "vic": {"token": VIC, "role": "viewer"}},
        "limits": {"keep_alive_seconds": 0.05},
        "policies": {
            "default": {"tools": {"rules": RULES, "approval_timeout_seconds": 30, **tools}, "budgets": budgets}
        },
        **(settings or {}),
    }


@pytest.fixture
def background():
    with ThreadPoolExecutor(4) as pool:
        yield pool.submit


@pytest.fixture
def desk(shared_gateway):
    return shared_gateway(config())


def pending(gateway, count=1):
    return eventually(lambda: len(found := gateway.admin("GET", "/admin/approvals").json()) == count and found)


def decide(gateway, approval, verb="approve", token=ANN, **body):
    return gateway.admin("POST", f"/admin/approvals/{approval['id']}/{verb}", token=token, json=body or None)


def test_a_call_is_held_until_it_is_approved(desk, provider, agent, background):
    provider.script(Reply("One moment.\n", Call("search", {"q": "MARKER"}), LARGE))
    client = agent(desk, tools=TOOLS)
    assert client.client  # an SDK's first import is slow, and must not count against the wait below
    step = background(client.ask, "Refund me.")
    [held] = pending(desk)
    assert (held["tool"], json.loads(held["arguments"])) == ("refund", LARGE.arguments)
    if agent.stream:
        size = eventually(lambda: b"One moment." in client.received and len(client.received))
        eventually(lambda: len(client.received) > size)  # keep-alives
    assert b"MARKER" not in client.received and not step.done()
    assert decide(desk, held).json()["decided_by"] == "ann"
    assert [call.name for call in step.result().calls] == ["search", "refund"]
    assert desk.admin("GET", f"/admin/approvals/{held['id']}").json()["released"]


def test_a_denial_gives_its_reason_and_no_byte_of_the_call(desk, provider, raw_agent, background):
    provider.script(Reply(LARGE, Call("refund", {"amount": 900})))
    step = background(raw_agent(desk, tools=TOOLS).ask, "Refund me twice.")
    first, second = pending(desk, 2)
    decide(desk, first, "deny", reason="Already refunded.")
    step = step.result()
    assert step.code == "tool_denied" and "Already refunded." in step.refusal.message
    assert b"MARKER" not in step.raw
    assert desk.admin("GET", f"/admin/approvals/{second['id']}").json()["status"] == "withdrawn"


def test_silence_denies(shared_gateway, provider, raw_agent):
    impatient = shared_gateway(config(approval_timeout_seconds=0.1))
    provider.script(LARGE)
    step = raw_agent(impatient, tools=TOOLS).ask("Refund me.")
    assert step.code == "tool_denied" and b"MARKER" not in step.raw
    expired = impatient.admin("GET", "/admin/approvals?status=all").json()[0]
    assert (expired["status"], decide(impatient, expired).status_code) == ("expired", 409)


def test_a_webhook_tells_of_an_approval_that_expired(gateway, provider, one_agent):
    with Receiver() as receiver:
        impatient = gateway(config(settings={"webhooks": [receiver.config()]}, approval_timeout_seconds=0.1))
        provider.script(LARGE)
        one_agent(impatient, tools=TOOLS).ask("Refund me.")
        assert receiver.wait("approval.expired")["data"]["id"] == receiver.wait("approval.requested")["data"]["id"]


def test_a_reply_with_too_many_calls_to_approve_asks_nobody(gateway, provider, one_agent):
    served = gateway(config(approval_timeout_seconds=0.1))
    provider.script(Reply(*(Call("refund", {"amount": 500 + n}) for n in range(65))))
    assert "more than the limit of 64 calls" in one_agent(served, tools=TOOLS).ask("Refund all.").refusal.message
    assert served.admin("GET", "/admin/approvals?status=all").json() == []


def test_an_approval_covers_one_call_once(desk, provider, one_agent, background):
    provider.always(LARGE)
    steps = [background(one_agent(desk, tools=TOOLS, stream=True).ask, "Refund me once.") for _ in range(2)]
    eventually(lambda: len(provider.requests) == 2)
    [first] = pending(desk)
    decide(desk, first)
    [second] = pending(desk)
    assert second["id"] != first["id"]
    decide(desk, second, "deny")
    assert {step.result().code for step in steps} == {None, "tool_denied"}


def test_an_approver_sees_whether_the_client_still_waits(gateway, provider, one_agent, background, monkeypatch, capsys):
    monkeypatch.setattr("gateway.approvals.desk.PRESENCE_SECONDS", 1.5)
    monkeypatch.setenv("TIDEGATE_ADMIN_TOKEN", ANN)
    served = gateway(config())
    client = one_agent(served, tools=TOOLS, stream=True)
    provider.script(LARGE, LARGE)

    def is_listed_as_left():
        assert main(["approvals", "--url", served.url]) == 0
        return "pending, client left" in capsys.readouterr().out

    with client.open(client.body("Refund me.")):
        assert pending(served)[0]["client"] == "waiting"
        time.sleep(2)
        assert not is_listed_as_left()
    eventually(is_listed_as_left)
    retry = background(one_agent(served, tools=TOOLS).ask, "Refund me.")
    eventually(lambda: not is_listed_as_left())
    decide(served, *pending(served))
    assert retry.result().calls
    assert served.admin("GET", "/admin/approvals?status=all").json()[0]["client"] == "answered"


def test_the_retry_finds_its_approval_after_a_restart_and_other_calls_do_not(gateway, provider, one_agent, background):
    served = gateway(config())
    client = one_agent(served, tools=TOOLS, stream=True)
    provider.script(LARGE)
    with client.open(client.body("Refund me.")):
        [held] = pending(served)
    served.restart()
    assert decide(served, held).status_code == 200

    for text, call in (("Refund me.", Call("refund", {"amount": 501, "note": "MARKER"})), ("Refund her.", LARGE)):
        provider.script(call)
        other = background(one_agent(served, tools=TOOLS).ask, text)
        decide(served, *pending(served), "deny")
        assert other.result().code == "tool_denied"

    provider.script(Call("refund", '{"note":"MARKER","amount":500}'))
    assert one_agent(served, tools=TOOLS).ask("Refund me.").calls[0].arguments == LARGE.arguments


@pytest.mark.parametrize("store", ["sqlite", "redis"])
def test_an_approval_on_one_process_releases_a_call_held_on_another(
    gateway, gateway_process, provider, one_agent, background, store, tmp_path
):
    with RedisServer() if store == "redis" else contextlib.nullcontext() as redis:
        state = {"state": redis.url if redis else f"sqlite:///{tmp_path}/shared.db", "state_secret": "s" * 32}
        holding, deciding = gateway_process(config(settings=state)), gateway(config(settings=state))
        provider.always(LARGE)
        cases = [(name, stream) for name in ("chat", "responses", "messages", "gemini") for stream in (False, True)]
        for dialect, stream in cases:
            step = background(one_agent(holding, dialect=dialect, stream=stream, tools=TOOLS).ask, "Refund me.")
            decide(deciding, *pending(deciding))
            assert step.result().calls[0].arguments == LARGE.arguments
        deciding.stop()


def test_the_wait_is_not_on_the_runs_clock(gateway, provider, one_agent, background):
    served = gateway(config(budgets={"run": {"max_seconds": 2}}))
    provider.script(LARGE, "Refunded.")
    steps = background(one_agent(served, tools=TOOLS).run, "Refund me.")
    [held] = pending(served)
    time.sleep(2.2)
    decide(served, held)
    assert steps.result()[-1].text == "Refunded."


def test_with_retries_the_model_hears_the_reason(gateway, provider, one_agent, background):
    served = gateway(config(retries=1))
    provider.script(LARGE, Call("refund", {"amount": 100}))
    step = background(one_agent(served, tools=TOOLS).ask, "Refund me.")
    decide(served, *pending(served), "deny", reason="At most 100.")
    assert step.result().calls[0].arguments == {"amount": 100}
    assert "At most 100." in provider.last.tool_results[0]


def test_roles_decide_who_may_approve_and_the_record_says_who_did(desk, provider, one_agent, background):
    provider.script(LARGE)
    step = background(one_agent(desk, tools=TOOLS).ask, "Refund me, on record.")
    [held] = pending(desk)
    assert desk.admin("GET", f"/admin/approvals/{held['id']}", token=VIC).status_code == 200
    assert [decide(desk, held, token=token).status_code for token in ("sk-caller", VIC)] == [401, 403]
    assert decide(desk, held, reason="x" * 1001).status_code == 422
    assert [decide(desk, held, reason="Fine.").status_code for _ in range(2)] == [200, 409]
    assert decide(desk, {"id": "ap_0"}).status_code == 404
    assert step.result().calls and decide(desk, held, "deny").status_code == 409
    [entry] = desk.admin("GET", f"/admin/audit?target={held['id']}").json()
    assert (entry["actor"], entry["action"], entry["detail"]["reason"]) == ("ann", "approval.approve", "Fine.")


def test_webhooks_announce_it_and_no_argument_rests_in_the_clear(gateway, provider, one_agent, background):
    with Receiver() as receiver:
        served = gateway(config(settings={"webhooks": [receiver.config()]}))
        provider.script(LARGE)
        step = background(one_agent(served, tools=TOOLS).ask, "Refund me.")
        asked = receiver.wait("approval.requested")["data"]
        assert (asked["tool"], asked["status"]) == ("refund", "pending")
        decide(served, asked)
        assert receiver.wait("approval.decided")["data"]["decided_by"] == "ann"
        assert step.result().calls
    assert "MARKER" not in json.dumps(receiver.events)
    assert not any(b"MARKER" in file.read_bytes() for file in served.data_dir.iterdir() if file.is_file())


@pytest.mark.parametrize("over_http", [False, True])
def test_the_command_lists_shows_and_decides(desk, provider, one_agent, background, capsys, monkeypatch, over_http):
    def tidegate(*words):
        place = ["--url", desk.url] if over_http else ["--config", str(desk.config_path)]
        return main(["approvals", *words, *place]), "".join(capsys.readouterr())

    monkeypatch.setenv("TIDEGATE_ADMIN_TOKEN", ADMIN_TOKEN)
    provider.script(Call("refund", '{"amount": 500, "note": "\u202e' + "long " * 30 + 'END"}'))
    step = background(one_agent(desk, tools=TOOLS).ask, "Refund me from the shell.")
    [held] = pending(desk)
    listed, shown = tidegate()[1], tidegate("show", held["id"])[1]
    assert held["id"] in listed and "more characters" in listed
    assert "END" in shown and "args.amount > 100" in shown and "\u202e" not in listed + shown
    assert json.loads(tidegate("list", "--json")[1]) == [held]
    assert tidegate("approve") == (1, "tidegate: `approve` needs an id from `approvals list`\n")
    assert tidegate("deny", held["id"], "--reason", "Not today")[0] == 0
    message = step.result().refusal.message
    assert "Not today. No call" in message and "Do not send the request again" in message
    status, error = tidegate("approve", held["id"])
    assert status == 1 and "no longer pending" in error


def left_behind(served, client, *texts):
    """The approval of a client that has hung up."""
    *earlier, last = texts
    for text in earlier:
        client.ask(text)
    with client.open(client.body(last)):
        return pending(served)[0]


@pytest.mark.parametrize("differing", ["history", "run"])
def test_another_conversations_yes_does_not_collect_an_approval(gateway, provider, one_agent, background, differing):
    served = gateway(config())
    provider.always(lambda got: LARGE if got.user_texts[-1] == "Yes" else "Shall I?")
    ann, bob = (
        one_agent(served, tools=TOOLS, stream=True, headers={"x-tidegate-run": name} if differing == "run" else {})
        for name in ("ann", "bob")
    )
    decide(served, left_behind(served, ann, "Refund order 1", "Yes"))
    bob.ask("Refund order 1" if differing == "run" else "Refund order 2")
    step = background(bob.ask, "Yes")
    decide(served, *pending(served), "deny")
    assert step.result().code == "tool_denied"


def test_an_approval_can_be_taken_back_until_it_is_released(gateway, provider, one_agent):
    served = gateway(config())
    provider.always(LARGE)
    held = left_behind(served, one_agent(served, tools=TOOLS, stream=True), "Refund me.")
    assert [decide(served, held, verb).status_code for verb in ("approve", "deny", "approve")] == [200, 200, 409]
    assert one_agent(served, tools=TOOLS).ask("Refund me.").code == "tool_denied"
    eventually(lambda: served.metric("tidegate_findings_total", finding="approval") == 2)


@pytest.mark.parametrize(
    ("method", "path"), [("POST", "runs/job/stop"), ("POST", "keys/bot/revoke"), ("DELETE", "users/kim")]
)
def test_a_stop_a_revocation_and_an_erasure_end_a_hold(gateway, provider, one_agent, background, method, path):
    served = gateway(config(settings={"keys": {"bot": {"secret": "sk-caller"}}}))
    provider.always(LARGE)
    client = one_agent(served, tools=TOOLS, headers={"x-tidegate-run": "job", "x-tidegate-user": "kim"})
    step = background(client.ask, "Refund me.")
    [held] = pending(served)
    assert served.admin(method, f"/admin/{path}").is_success
    assert "was withdrawn, so no call was passed on. Do not try again" in step.result().refusal.message
    assert decide(served, held).status_code == (404 if method == "DELETE" else 409)


@pytest.mark.parametrize(("holder", "revoked"), [("virtual", "copy"), ("copy", "virtual")])
def test_a_revocation_under_another_name_ends_a_hold(gateway, provider, one_agent, background, holder, revoked):
    served = gateway(config())
    secret = create_key(served, "virtual")
    provider.always(LARGE)
    for name in ("virtual", "copy"):
        eventually(lambda name=name: served.admin("GET", f"/admin/keys/{name}").is_success)
        if name == holder:
            step = background(one_agent(served, tools=TOOLS, key=secret).ask, "Refund me.")
            [held] = pending(served)
        served.write_config(config(settings={"keys": {"copy": {"secret": secret}}}))
    served.admin("POST", f"/admin/keys/{revoked}/revoke")
    assert (held["key"], decide(served, held).status_code) == (holder, 409)
    assert "was withdrawn" in step.result().refusal.message


def test_a_webhook_closes_an_approval_that_is_withdrawn(gateway, provider, one_agent):
    with Receiver() as receiver:
        served = gateway(config(settings={"webhooks": [receiver.config()]}))
        provider.always(LARGE)
        client = one_agent(served, tools=TOOLS, stream=True, headers={"x-tidegate-run": "job"})
        held = left_behind(served, client, "Refund me.")
        served.admin("POST", "/admin/runs/job/stop")
        assert receiver.wait("approval.withdrawn")["data"]["id"] == held["id"]


def test_a_run_that_is_stopped_while_its_model_writes_asks_for_no_approval(gateway, provider, one_agent, background):
    served, gate = gateway(config()), Gate()
    provider.script(Reply(gate, LARGE))
    step = background(one_agent(served, tools=TOOLS, headers={"x-tidegate-run": "job"}).ask, "Refund me.")
    gate.wait_for()
    served.admin("POST", "/admin/runs/job/stop")
    gate.open()
    assert (step.result().code, served.admin("GET", "/admin/approvals").json()) == ("not_permitted", [])


def test_a_restore_neither_revives_an_approval_nor_hides_later_runs(gateway, provider, one_agent, tmp_path):
    served = gateway(config())
    provider.always(LARGE)
    held = left_behind(served, one_agent(served, tools=TOOLS, stream=True), "Refund me.")
    decide(served, held)
    eventually(lambda: served.admin("GET", "/admin/runs").json()["runs"])
    place = [str(tmp_path / "backup.jsonl"), "--config", str(served.config_path)]
    assert main(["state", "export", *place]) == 0
    later = one_agent(served, tools=TOOLS).ask("Refund me.")
    served.stop()
    assert main(["state", "restore", "--force", *place]) == 0
    served.start()
    assert served.admin("GET", f"/admin/approvals/{held['id']}").json()["released"]
    assert served.admin("GET", f"/admin/runs/{later.run}").is_success
