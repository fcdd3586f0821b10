import asyncio
import time
from contextlib import aclosing

import pytest

from budgets.storage.errors import StateUnavailable
from budgets.storage.redis import RedisLink, Script
from budgets.storage.redis_url import RedisUrl
from tests.support.backlog import backlog
from tests.support.redis import RedisServer
from tests.support.redis_fleets import cluster_redis, sentinel_redis, tls_redis

COUNT = Script("return redis.call('INCR', KEYS[1])")


class Link(RedisLink):
    async def aclose(self):
        await self.close()

    async def once_back(self, *command):
        async with asyncio.timeout(60):
            while True:
                try:
                    return await self.call(*command)
                except StateUnavailable:
                    await asyncio.sleep(0.05)


@pytest.fixture
def server():
    with RedisServer() as server:
        yield server


async def test_a_frozen_server_holds_up_only_the_first_callers_and_nothing_runs_twice(server):
    async with aclosing(Link(f"{server.url}?timeout=0.3")) as link:
        await link.once_back("SET", "n", 0)
        server.freeze()
        with pytest.raises(StateUnavailable) as first:
            await link.run(COUNT, ["n"])
        with pytest.raises(StateUnavailable) as second:
            await link.run(COUNT, ["n"])
        assert (first.value.maybe_applied, second.value.maybe_applied) == (True, False)
        server.thaw()
        assert await link.once_back("GET", "n") in (b"0", b"1")


async def test_scripts_work_after_a_restart_and_a_flush(server):
    async with aclosing(Link(f"{server.url}?timeout=20")) as link:
        await link.run(COUNT, ["n"])
        server.kill()
        server.start()
        await link.once_back("PING")
        assert await link.run(COUNT, ["n"]) == 1
        server.command("SCRIPT", "FLUSH")
        assert await link.run(COUNT, ["n"]) == 2


async def test_a_full_redis_refuses_writes_and_still_reads(server):
    async with aclosing(Link(f"{server.url}?timeout=20")) as link:
        await link.call("SET", "n", 1)
        server.command("CONFIG", "SET", "maxmemory", 1)
        with pytest.raises(StateUnavailable, match="maxmemory"):
            await link.run(COUNT, ["n"])
        assert await link.call("GET", "n") == b"1"


async def test_tls_with_a_client_certificate_and_a_password(tmp_path):
    with tls_redis(tmp_path, "requirepass p@ss/word") as url:
        url = url.replace("://", "://:p%40ss%2Fword@") + "&timeout=20"
        async with aclosing(Link(url)) as link:
            assert await link.run(COUNT, ["n"]) == 1
        untrusted, wrong_password = url.replace("ssl_ca_certs=", "ssl_certfile="), url.replace("word@", "phrase@")
        for bad, reason in ((untrusted, "certificate verify failed"), (wrong_password, "password")):
            async with aclosing(Link(bad)) as link:
                with pytest.raises(StateUnavailable, match=reason) as refusal:
                    await link.call("PING")
                assert "p@ss" not in str(refusal.value)


async def test_sentinel_leads_to_the_new_master():
    with sentinel_redis() as fleet:
        async with aclosing(Link(f"{fleet.url}?timeout=20")) as link:
            assert await link.run(COUNT, ["n"]) == 1
            assert await link.call("WAIT", 1, 15000) == 1
            fleet.master.kill()
            assert await link.once_back("INCR", "n") == 2


async def test_a_frozen_sentinel_is_passed_over_while_the_loop_is_busy(server):
    with sentinel_redis() as fleet:
        server.freeze()
        url = f"redis+sentinel://127.0.0.1:{server.port},127.0.0.1:{fleet.sentinel.port}/main?timeout=0.1"
        with backlog(asyncio.get_running_loop(), 0.02):
            async with aclosing(Link(url)) as link:
                assert await link.run(COUNT, ["n"]) == 1
        server.thaw()


async def test_a_planned_failover_is_followed_before_the_old_master_knows_of_it():
    with sentinel_redis() as fleet:
        async with aclosing(Link(f"{fleet.url}?timeout=20")) as link:
            await link.call("PING")
            fleet.master.command("ACL", "SETUSER", "default", "-slaveof", "-replicaof")  # so it stays a master
            fleet.sentinel.command("SENTINEL", "FAILOVER", "main")
            async with asyncio.timeout(30):
                while (await link.call("CONFIG", "GET", "port"))[1] != b"%d" % fleet.replica.port:
                    await asyncio.sleep(0.05)


@pytest.mark.parametrize("change", [("-@scripting",), ("-incr",), (">new", "resetpass", ">other")])
async def test_lost_access_is_an_outage(server, change):
    async with aclosing(Link(f"{server.url}?timeout=20")) as link:
        server.command("ACL", "SETUSER", "default", *change)
        for _ in range(2):
            with pytest.raises(StateUnavailable):
                await link.run(COUNT, ["n"], range(20))


async def test_a_cluster_s_slot_is_followed_while_it_moves(caplog):
    with cluster_redis() as cluster:
        async with aclosing(Link(f"{cluster.url}?timeout=20")) as link:
            assert await link.run(COUNT, ["n"]) == 1
            slot = cluster.nodes[0].command("CLUSTER", "KEYSLOT", "n")
            source, target = cluster.nodes if slot < 8192 else cluster.nodes[::-1]
            source_id, target_id = (node.command("CLUSTER", "MYID") for node in (source, target))
            target.command("CLUSTER", "SETSLOT", slot, "IMPORTING", source_id)
            source.command("CLUSTER", "SETSLOT", slot, "MIGRATING", target_id)
            source.command("MIGRATE", "127.0.0.1", target.port, "n", 0, 20000)
            assert await link.run(COUNT, ["n"]) == 2
            with pytest.raises(StateUnavailable):  # one key has moved, and the other may not have
                await link.run(COUNT, ["n", "{n}other"])
            assert f"moving slot {slot}" in caplog.text
            for node in (target, source):
                node.command("CLUSTER", "SETSLOT", slot, "NODE", target_id)
            assert await link.run(COUNT, ["n"]) == 3


@pytest.mark.parametrize(
    ("url", "reason"),
    [
        ("http://:hunter2@host", "starts with"),
        ("redis://:hunter2@", "needs host"),
        ("redis://:hunter2@host:port", "needs host"),
        *((f"redis://:p@ss{rest}@host/0", "percent-encoding") for rest in ("/hunter2", "?hunter2", "?hunter2=x")),
        ("redis://:p@ss?x=&hunter2@host/0", "percent-encoding"),
        ("redis://:hunter2@a,b", "several"),
        ("redis://:hunter2@host/zero", "database number"),
        ("redis+cluster://:hunter2@host/1", "only 0"),
        ("redis+sentinel://:hunter2@host", "names its master"),
        ("redis://:hunter2@host?ssl_ca_certs=ca.pem", "no option"),
        ("redis://:hunter2@host?timeout=nan", "seconds"),
    ],
)
def test_a_bad_url_is_explained_without_its_password(url, reason):
    with pytest.raises(ValueError, match=reason) as refusal:
        RedisUrl.parse(url)
    assert "hunter2" not in str(refusal.value)


async def test_a_pause_of_the_callers_own_is_not_an_outage(server):
    async with aclosing(Link(f"{server.url}?timeout=1")) as link:
        await link.once_back("PING")
        asyncio.get_running_loop().call_later(0.02, time.sleep, 1.2)
        assert await link.call("BLPOP", "nothing", 0.1) is None


async def test_nor_is_the_callers_backlog_while_it_connects_and_reads(server):
    async with aclosing(Link(f"{server.url}?timeout=0.04")) as link:
        with backlog(asyncio.get_running_loop(), 0.05):
            assert await link.call("PING") == b"PONG"
