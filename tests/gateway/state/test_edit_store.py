import asyncio
import json
import time
from types import SimpleNamespace

import pytest

from gateway.state import edit_store
from gateway.state.backend import open_state
from gateway.state.cipher import Cipher
from gateway.state.edit_store import EditRecord, erase_conversation, erase_user
from gateway.state.store import Row

HOUR = 3600


@pytest.fixture
async def services(tmp_path):
    state = open_state(f"sqlite:///{tmp_path}/state.db")
    await state.start()
    yield SimpleNamespace(store=state.store, cipher=Cipher("secret"))
    await state.close()


async def loaded(services, tenant="bot", user="", conversation="c"):
    record = EditRecord(services, tenant, user, conversation)
    await record.load()
    return record


async def write(services, entries, **names):
    record = await loaded(services, **names)
    for key, value in entries.items():
        record.set(key, value)
    return await record.save(HOUR)


async def rows(services):
    return [each async for each in services.store.export() if isinstance(each, Row) and each.key.startswith("edits")]


async def test_a_record_is_encrypted_expires_and_belongs_to_one_tenant(services):
    await write(services, {"a": "plain words \ud800"})
    (row,) = await rows(services)
    assert b"plain words" not in row.value
    assert HOUR < row.ttl <= 2 * HOUR
    assert (await loaded(services)).get("a") == "plain words \ud800"
    await services.store.put(row.key.replace("bot", "other"), row.value)
    assert not await loaded(services, tenant="other")


async def test_a_turn_without_edits_stores_nothing(services):
    assert await write(services, {"a": None}) == ""
    assert await rows(services) == []


async def test_branches_that_write_at_once_lose_nothing(services):
    generation = await write(services, {"gone": 1})
    records = [await loaded(services) for _ in range(5)]
    for index, record in enumerate(records):
        record.set(str(index), index)
    records[0].set("gone", None)
    assert await asyncio.gather(*(record.save(HOUR) for record in records)) == [generation] * 5
    merged = await loaded(services)
    assert [merged.get(key) for key in ("0", "1", "2", "3", "4", "gone")] == [0, 1, 2, 3, 4, None]


async def test_a_record_in_use_is_renewed_but_not_on_every_turn(services, monkeypatch):
    await write(services, {"a": 1})
    (first,) = await rows(services)
    await write(services, {})
    assert (await rows(services))[0].value == first.value
    monkeypatch.setattr(edit_store, "time", SimpleNamespace(time=lambda: time.time() + HOUR / 2))
    await write(services, {})
    assert (await rows(services))[0].value != first.value


async def test_a_full_record_forgets_its_oldest_entries_and_says_so(services, monkeypatch):
    monkeypatch.setattr(edit_store, "MAX_RECORD_BYTES", 1000)
    relied_on = await write(services, {str(n): "x" * 100 for n in range(20)})
    record = await loaded(services)
    assert len(json.dumps([record.get(str(n), "") for n in range(20)])) < 1000
    assert (record.get("0"), record.get("19")) == (None, "x" * 100)
    assert record.generation not in ("", relied_on)


async def test_a_turn_in_flight_does_not_bring_an_erased_record_back(services):
    await write(services, {"old": 1})
    in_flight = await loaded(services)
    assert await erase_conversation(services.store, "bot", "c")
    in_flight.set("new", 2)
    relied_on = await in_flight.save(HOUR)
    record = await loaded(services)
    assert (record.get("old"), record.get("new")) == (None, 2)
    assert record.generation != relied_on


async def test_a_user_who_joins_a_conversation_late_can_be_erased(services):
    await write(services, {"a": 1}, tenant="a key")
    await write(services, {}, tenant="a key", user="kim")
    assert await erase_user(services.store, "kim", "another") == 0
    assert await erase_user(services.store, "kim") == 1
    assert await rows(services) == []
