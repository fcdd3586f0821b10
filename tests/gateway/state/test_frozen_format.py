"""What format 1 wrote must stay readable. Never regenerate `format-1/`: a new format gets a folder of its own."""

import asyncio
import contextlib
import json
import sqlite3
from base64 import b64decode
from pathlib import Path

import pytest

from budgets.ledger.redis import RedisLedger
from budgets.ledger.sqlite import SqliteLedger
from gateway.config.webhooks import Webhook
from gateway.state.archive import read_items, restore_items
from gateway.state.backend import open_state
from gateway.state.cipher import Cipher
from gateway.telemetry.webhook_queue import Job, WebhookQueue
from tests.support.redis import RedisServer

FROZEN = Path(__file__).with_name("format-1")
WRITTEN_AT = 1_750_000_000
STATE_SECRET = "the state secret of format 1"


@contextlib.asynccontextmanager
async def opened(url):
    state = open_state(url)
    await state.start()
    ledger = SqliteLedger if state.database else RedisLedger
    yield state.store, ledger(state.database or state.redis, clock=lambda: WRITTEN_AT)
    await state.close()


async def restore(url):
    async with opened(url) as (store, ledger):
        await restore_items(store, ledger, read_items((FROZEN / "export.jsonl").read_bytes().splitlines()))


@pytest.fixture(params=["sqlite", "redis", "export"])
def url(request, tmp_path):
    if request.param == "redis":
        with RedisServer() as server:
            for line in (FROZEN / "redis.jsonl").read_text().splitlines():
                server.command(*(word.encode("latin-1") for word in json.loads(line)))
            yield f"{server.url}?timeout=20"
        return
    path = tmp_path / "state.db"
    if request.param == "sqlite":
        with contextlib.closing(sqlite3.connect(path)) as database:
            database.executescript((FROZEN / "sqlite.sql").read_text())
    else:
        asyncio.run(restore(f"sqlite:///{path}"))
    yield f"sqlite:///{path}"


async def test_spend_and_queued_webhooks_are_read(url):
    async with opened(url) as (store, ledger):
        [account] = await ledger.read("key:bot")
        assert (account["usd"], account["month_usd"], account["tokens"]) == (123_456_789, 123_456_789, 1500)
        assert [(each["usd"], each["reason"]) async for each in ledger.estimates()] == [(123_456_789, "disconnect")]
        cipher, webhook = Cipher(STATE_SECRET), Webhook(url="http://127.0.0.1/hook", format="slack")
        [entry] = await store.entries(WebhookQueue(webhook, store, cipher).name)
        assert cipher.open(b64decode(Job.of(entry).sealed_body), entry.member) == b'{"text": "frozen"}'


def test_keys_and_the_audit_record_are_read(url, gateway, one_agent):
    gw = gateway({"state": url})
    secrets = ("tg_live_current", "tg_live_retiring", "tg_live_revoked", "sk-own")
    assert [one_agent(gw, key=secret).ask("Hi").status for secret in secrets] == [200, 200, 401, 401]
    key = gw.admin("GET", "/admin/keys/bot").json()
    assert (key["team"], key["attributes"], key["created_at"]) == ("support", {"desk": 7}, "2025-06-15T15:06:40Z")
    assert [(each["actor"], each["action"]) for each in gw.admin("GET", "/admin/audit").json()] == [
        ("ann", "key.revoke")
    ]
    gw.stop()
