import asyncio
import contextlib
import json
import time

import pytest

from gateway.config.loader import ConfigError, load_config
from gateway.config.root import Config
from gateway.services import Services
from gateway.telemetry import webhook_queue
from tests.support.redis import RedisServer
from tests.support.waiting import eventually
from tests.support.webhooks import SECRET, Receiver

ONE_STEP = {"budgets": {"run": {"max_iterations": 1}}}


@pytest.fixture
def receiver():
    with Receiver() as receiver:
        yield receiver


@pytest.fixture
def redis():
    with RedisServer(durable=True) as server:
        yield server


@pytest.fixture(params=["sqlite", "redis"])
def state(request):
    return f"{request.getfixturevalue('redis').url}?timeout=20" if request.param == "redis" else None


@pytest.fixture
def replica(tmp_path):
    @contextlib.asynccontextmanager
    async def running(*webhooks, state=None):
        settings = {"data_dir": tmp_path, "state": state or f"sqlite:///{tmp_path}/state.db", "webhooks": webhooks}
        services = Services(Config.model_validate(settings))
        async with services.running():
            yield services

    return running


async def until(check):
    return await asyncio.to_thread(eventually, check)


async def until_empty(services):
    async with asyncio.timeout(30):
        for webhook in services.config.webhooks:
            while await services.store.count(webhook_queue.WebhookQueue(webhook, services.store, services.cipher).name):
                await asyncio.sleep(0.02)


def test_a_stopped_run_is_reported_although_the_gateway_is_killed(gateway_process, one_agent, receiver, state):
    receiver.status = 500
    gw = gateway_process({"state": state, "webhooks": [receiver.config(events=["run.*"])]}, policy=ONE_STEP)
    caller = one_agent(gw, headers={"x-tidegate-run": "ticket-7"})
    assert [caller.ask("Hi").status, caller.ask("More").status] == [200, 402]
    eventually(lambda: "a webhook will be retried" in gw.log)
    gw.kill()
    receiver.status = 204
    gw.start()
    assert "ticket-7" in json.dumps(eventually(lambda: receiver.events, timeout=60)[0]["data"])
    assert len({delivery.headers["webhook-id"] for delivery in receiver.deliveries}) == 1
    assert SECRET not in gw.log and receiver.url not in gw.log


async def test_replicas_deliver_each_event_once_and_one_for_an_incident(replica, receiver, state):
    async with replica(receiver.config(), state=state) as a, replica(receiver.config(), state=state) as b:
        sends = [each.webhooks.send("test", {"n": n}, once=str(n)) for n in range(30) for each in (a, b)]
        await asyncio.gather(*sends)
        await until_empty(a)
    assert sorted(event["data"]["n"] for event in receiver.events) == list(range(30))


@pytest.mark.parametrize("status", [503, 307])
async def test_a_failure_is_retried_with_the_same_id_and_no_redirect_is_followed(replica, receiver, status):
    receiver.status = status
    async with replica(receiver.config()) as services:
        await services.webhooks.send("test", {"text": "Grüße \ud800"})
        await until(lambda: receiver.deliveries)
        receiver.status = 200
        await until_empty(services)
    first, *_, last = receiver.deliveries
    assert len(receiver.deliveries) <= 3 and first.headers["webhook-id"] == last.headers["webhook-id"]
    assert first.verified() == last.verified() and last.verified()["data"] == {"text": "Grüße \ud800"}


async def test_a_start_ends_the_pause_and_the_queue_is_encrypted(replica, receiver, tmp_path):
    async with replica(receiver.config()) as stopped:
        queue = webhook_queue.WebhookQueue(stopped.config.webhooks[0], stopped.store, stopped.cipher)
        await stopped.webhooks.close()
        await stopped.webhooks.send("test", {"message": "confidential"})
        [entry] = await stopped.store.entries(queue.name)
        job = webhook_queue.Job.of(entry)._replace(due=time.time() + 300, failures=9)
        await stopped.store.add(queue.name, job.entry(entry.member))
    assert not any(b"confidential" in file.read_bytes() for file in tmp_path.iterdir())
    async with replica(receiver.config()):
        assert await until(lambda: receiver.events)


async def test_a_stalled_endpoint_holds_up_no_other_and_each_gets_its_own_events(replica, receiver):
    with Receiver() as stalled:
        stalled.answering.clear()
        async with replica(stalled.config(), receiver.config(events=["budget.*"])) as services:
            await services.webhooks.send("run.stopped", {})
            await until(lambda: stalled.deliveries)
            await services.webhooks.send("budget.warning", {})
            assert [event["type"] for event in await until(lambda: receiver.events)] == ["budget.warning"]
            assert len(stalled.deliveries) == 1
            stalled.answering.set()


async def test_slack_gets_text_that_pings_nobody(replica, receiver):
    async with replica({"url": receiver.url, "format": "Slack"}) as services:
        await services.webhooks.send("run.stopped", {"message": "Run <!channel> & co was stopped."})
        [delivery] = await until(lambda: receiver.deliveries)
    assert json.loads(delivery.body)["text"] == "Tidegate run.stopped: Run &lt;!channel&gt; &amp; co was stopped."


async def test_an_event_outlasts_a_redis_outage(replica, receiver, redis):
    async with replica(receiver.config(), state=redis.url) as services:
        redis.kill()
        await services.webhooks.send("test", {}, once="incident")
        await services.webhooks.send("test", {}, once="incident")
        redis.start()
        await until(lambda: receiver.events)
        await until_empty(services)
    assert len(receiver.events) == 1


async def test_the_queue_keeps_the_newest_and_gives_up_in_the_end(replica, receiver, monkeypatch, caplog):
    monkeypatch.setattr(webhook_queue, "MAX_QUEUED", 3)
    async with replica(receiver.config()) as stopped:
        await stopped.webhooks.close()
        for n in range(5):
            await stopped.webhooks.send("test", {"n": n})
    receiver.status = 500
    monkeypatch.setattr(webhook_queue, "GIVE_UP_SECONDS", 0)
    async with replica(receiver.config()) as services:
        await until_empty(services)
    assert sorted(delivery.verified()["data"]["n"] for delivery in receiver.deliveries) == [2, 3, 4]
    assert "queue is full" in caplog.text and "given up" in caplog.text


@pytest.mark.parametrize(
    ("webhooks", "reason"),
    [
        ("{url: 'http://127.0.0.1/hunter2'}", "openssl rand"),
        ("{url: 'http://127.0.0.1/', secret: hunter2}", "base64"),
        ("{url: 'ftp://127.0.0.1/hunter2', format: slack}", "https://"),
        ("{url: 'http://127.0.0.1/', format: slack}, {url: 'http://127.0.0.1/', format: slack}", "twice"),
        ("{url: 'http://127.0.0.1/', format: slack, events: [run.stoped]}", "did you mean `run.stopped`"),
    ],
)
def test_a_webhook_that_cannot_work_is_an_error_at_start(tmp_path, webhooks, reason):
    (path := tmp_path / "tidegate.yaml").write_text(f"webhooks: [{webhooks}]")
    with pytest.raises(ConfigError, match=reason) as error:
        load_config(path)
    assert "hunter2" not in str(error.value)
