"""One contract for every store."""

import asyncio
import random

import pytest

from budgets.storage.errors import StateFormatError
from budgets.storage.redis import RedisLink
from budgets.storage.sqlite import Database
from gateway.state.redis_store import RedisStore
from gateway.state.sqlite_store import SqliteStore
from gateway.state.store import Entry, Page, Row
from tests.support.redis import RedisServer
from tests.support.redis_fleets import cluster_redis

ODD_NAMES = ["", "a b\r\n", "}{", "{}", "*", "%7B", "ключ", "\ud800", "nul\0l", "'; --"]


@pytest.fixture(scope="module")
def server():
    with RedisServer() as server:
        yield server.url, [server]


@pytest.fixture(scope="module")
def cluster():
    with cluster_redis() as cluster:
        yield cluster.url, cluster.nodes


@pytest.fixture(params=["sqlite", "server", "cluster"])
async def store(request, tmp_path):
    if request.param == "sqlite":
        store = SqliteStore(connection := Database(tmp_path / "state.db"))
    else:
        url, nodes = request.getfixturevalue(request.param)
        for node in nodes:
            node.flush()
        store = RedisStore(connection := RedisLink(f"{url}?timeout=20"))
    await store.start()
    yield store
    await store.close()
    await connection.close()


def members(entries):
    return "".join(entry.member for entry in entries)


async def test_values_come_back_as_they_were_put(store):
    await store.put_many([("a", b"\x00\xff", None), ("b", b"", 60), ("c", b"x" * 2_000_000, 60)])
    assert await store.get_many(["a", "missing", "b", "c"]) == [b"\x00\xff", None, b"", b"x" * 2_000_000]
    assert await store.get_many([]) == []


async def test_put_many_deletes_before_it_writes(store):
    await store.put_many([("a", b"1", None), ("b", b"1", None), ("c", b"1", None)])
    await store.put_many([("a", b"2", None)], delete=["a", "b"])
    await store.delete("c", "missing")
    await store.delete()
    assert await store.get_many(["a", "b", "c"]) == [b"2", None, None]


async def test_values_expire_unless_written_again(store):
    await store.put_many([("gone", b"1", 0.02), ("kept", b"1", 0.02), ("at once", b"1", 0)])
    await store.put("kept", b"2")
    await asyncio.sleep(0.05)
    assert await store.get_many(["gone", "kept", "at once"]) == [None, b"2", None]
    assert await store.swap("gone", None, b"again")


async def test_swap_tells_empty_from_absent(store):
    assert not await store.swap("k", b"", b"1")
    assert await store.swap("k", None, b"", 60)
    assert not await store.swap("k", None, b"1")
    assert await store.swap("k", b"", None)
    assert await store.get("k") is None


async def test_one_of_many_simultaneous_swaps_wins(store):
    assert sum(await asyncio.gather(*(store.swap("k", None, b"%d" % n) for n in range(50)))) == 1
    swaps = (store.swap_entry("c", None, Entry("m", n, b"%d" % n)) for n in range(50))
    winner = (await asyncio.gather(*swaps)).index(True)
    assert await store.entries("c") == [Entry("m", winner, b"%d" % winner)]
    assert not await store.swap_entry("c", b"other", Entry("m", 0, b"next"))
    assert await store.swap_entry("c", b"%d" % winner, Entry("m", 0, b"next"))


async def test_entries_are_ordered_by_score_then_member(store):
    await store.add("c", Entry("d", 3), Entry("c", 2), Entry("b", 2), Entry("a", 9))
    await store.add("c", Entry("a", -1.5, b"new"))
    assert members(await store.entries("c")) == "abcd"
    assert members(await store.entries("c", reverse=True, limit=2, offset=1)) == "cb"
    assert members(await store.entries("c", low=2, high=2)) == "bc"
    assert await store.entries("c", limit=0) == []
    assert await store.entry("c", "a") == Entry("a", -1.5, b"new")
    assert await store.entry("c", "z") is None
    assert await store.remove("c", "a", "z") == 1
    assert await store.count("c") == 3


async def test_a_time_survives_as_a_score_to_the_last_digit(store):
    await store.add("c", Entry("m", 1798241509.1234567))
    assert (await store.entry("c", "m")).score == 1798241509.1234567


async def test_an_expired_collection_does_not_come_back(store):
    await store.add("c", Entry("a", 1), ttl=0.02)
    await asyncio.sleep(0.05)
    assert (await store.entries("c"), await store.count("c"), await store.entry("c", "a")) == ([], 0, None)
    await store.add("c", Entry("b", 1))
    assert members(await store.entries("c")) == "b"


async def test_trim_removes_the_lowest(store):
    await store.add("c", *(Entry(str(n), n) for n in range(2000)))
    assert await store.trim("c") == 0
    assert await store.trim("c", below=700, keep=5000) == 700
    assert await store.trim("c", keep=2) == 1298
    assert [entry.score for entry in await store.entries("c")] == [1998, 1999]


async def test_an_entry_is_claimed_once_until_its_lease_ends(store):
    await store.add("q", *(Entry(str(n), n, b"job") for n in range(10)))
    claims = await asyncio.gather(*(store.claim("q", due=6, until=100, limit=2) for _ in range(8)))
    assert sorted(entry for claim in claims for entry in claim) == [Entry(str(n), 100, b"job") for n in range(7)]
    assert len(await store.claim("q", due=100, until=200, limit=50)) == 10


async def test_any_text_is_a_name_and_is_exported(store):
    for name in ODD_NAMES:
        await store.put(name, b"row")
        if name:
            await store.add(name, Entry(name, 1, b"entry"))
    exported = [item async for item in store.export()]
    assert sorted(item for item in exported if isinstance(item, Row)) == sorted((n, b"row", None) for n in ODD_NAMES)
    pages = sorted(item for item in exported if isinstance(item, Page))
    assert pages == sorted((name, [Entry(name, 1, b"entry")], None) for name in ODD_NAMES if name)


async def test_export_covers_large_data_with_the_time_left(store):
    await store.put_many([(str(n), b"v", 600) for n in range(1200)] + [("gone", b"v", 0)])
    await store.add("c", *(Entry(str(n), n) for n in range(1200)), ttl=600)
    await asyncio.sleep(0.01)
    exported = [item async for item in store.export()]
    assert len({item.key for item in exported if isinstance(item, Row)}) == 1200
    assert len({entry for item in exported if isinstance(item, Page) for entry in item.entries}) == 1200
    assert all(500 < item.ttl <= 600 for item in exported)


async def test_random_operations_match_a_dictionary(store):
    chance, model = random.Random(7), {}
    for _ in range(300):
        entry = Entry(chance.choice("abcdefghé"), chance.randrange(5), chance.randbytes(2))
        action = chance.randrange(5)
        if action == 0:
            assert await store.remove("c", entry.member) == (model.pop(entry.member, None) is not None)
        elif action == 1:
            await store.trim("c", below=1, keep=4)
            kept = sorted((e for e in model.values() if e.score >= 1), key=lambda e: (e.score, e.member))[-4:]
            model = {e.member: e for e in kept}
        else:
            await store.add("c", entry)
            model[entry.member] = entry
        assert await store.entries("c") == sorted(model.values(), key=lambda e: (e.score, e.member))


async def test_the_sweep_frees_expired_rows_a_batch_at_a_time(tmp_path):
    store = SqliteStore(database := Database(tmp_path / "state.db"))
    await store.put_many([(str(n), b"v", 0 if n % 4 else None) for n in range(2000)])
    await store.add("c", Entry("m", 1), ttl=0)
    assert [await store.sweep() for _ in range(5)] == [376, 375, 375, 375, 0]
    sizes = "SELECT (SELECT count(*) FROM store_rows), (SELECT count(*) FROM store_entries)"
    assert database.read(lambda db: db.execute(sizes).fetchone()) == (500, 0)
    await database.close()


async def test_a_redis_from_a_newer_version_is_refused(server):
    url, (node,) = server
    node.command("SET", "tidegate:store:format", 99)
    link = RedisLink(url)
    with pytest.raises(StateFormatError, match="newer Tidegate"):
        await RedisStore(link).start()
    await link.close()
