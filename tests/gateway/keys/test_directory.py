import asyncio
import json

import pytest

from gateway.keys import directory
from gateway.keys.records import RECORDS, KeyRecord
from gateway.state.backend import open_state
from gateway.state.store import Entry


@pytest.fixture
async def store(tmp_path):
    state = open_state(f"sqlite:///{tmp_path}/state.db")
    yield state.store
    await state.close()


def entry(name, **fields):
    return Entry(name, 0, KeyRecord(name=name, digest=name, **fields).model_dump_json().encode())


@pytest.mark.parametrize("count", [500, 1201])
async def test_every_page_of_keys_is_read(store, count):
    await store.add(RECORDS, *(entry(f"key-{n}") for n in range(count)))
    keys = directory.KeyDirectory(store)
    await keys.read()
    assert len(keys.records) == count


async def test_a_change_that_was_never_announced_is_found(store, monkeypatch):
    monkeypatch.setattr(directory, "_IDLE_CHECK_SECONDS", 0.005)
    await store.add(RECORDS, entry("bot"))
    keys = directory.KeyDirectory(store)
    await keys.start()
    await store.add(RECORDS, entry("bot", revoked_at=1))
    async with asyncio.timeout(30):
        while keys.records["bot"].status(now=2) != "revoked":
            await asyncio.sleep(0.01)
    await keys.close()


async def test_a_field_from_a_newer_version_survives_a_change(store):
    await store.add(RECORDS, entry("bot", networks=["office"]))
    await directory.KeyDirectory(store).change("bot", lambda record: record.model_copy(update={"paused": True}))
    stored = json.loads((await store.entry(RECORDS, "bot")).value)
    assert (stored["paused"], stored["networks"]) == (True, ["office"])
