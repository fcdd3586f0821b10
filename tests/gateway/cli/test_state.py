import json
import stat
import time
from pathlib import Path

import pytest

from gateway.cli.main import main
from gateway.state import secret_check
from tests.support.keys import create_key, tidegate
from tests.support.money import PRICED
from tests.support.redis import RedisServer
from tests.support.redis_fleets import cluster_redis, sentinel_redis, tls_redis
from tests.support.waiting import eventually

EXPORT = (Path(__file__).parents[1] / "state" / "format-1" / "export.jsonl").read_bytes()
CONFIG = {**PRICED, "state_secret": "the same on both sides"}
TWO_STEPS = {"budgets": {"run": {"max_iterations": 2}, "key": {"max_usd_per_month": 5}}}


@pytest.fixture
def command(capsys):
    def run(config, *words, status=0):
        assert main(["state", *map(str, words), "--config", str(config)]) == status
        return capsys.readouterr().err

    return run


@pytest.fixture
def empty(tmp_path):
    (path := tmp_path / "empty.yaml").write_text("data_dir: data\n")
    return path


def budget(gw, secret):
    return gw.get("/v1/budget", headers={"x-tidegate-key": secret}).json()["key"]


def test_state_moves_from_sqlite_through_every_kind_of_redis_and_back(gateway, one_agent, command, tmp_path):
    old = gateway(CONFIG, policy=TWO_STEPS)
    secret, revoked = create_key(old, "bot"), create_key(old, "gone")
    old.admin("POST", "/admin/keys/gone/revoke")
    caller = one_agent(old, key=secret, headers={"x-tidegate-run": "ticket"})
    assert caller.ask("Hi").status == 200
    old.restart()
    spent, file = budget(old, secret), tmp_path / "backup.jsonl"
    assert spent != budget(old, create_key(old, "idle"))

    with sentinel_redis() as sentinel, cluster_redis() as cluster, tls_redis(tmp_path) as tls:
        for state in (f"{sentinel.url}?timeout=20", f"{cluster.url}?timeout=20", f"{tls}&timeout=20", None):
            assert "keys: 3" in command(old.config_path, "export", file)
            old.stop()
            new = gateway({**CONFIG, "state": state}, policy=TWO_STEPS)
            command(new.config_path, "restore", file)
            assert budget(new, secret) == spent
            assert one_agent(new, key=revoked).ask("Hi").status == 401
            old = new

    assert stat.S_IMODE(file.stat().st_mode) == 0o600 and secret not in file.read_text()
    assert len(new.admin("GET", "/admin/audit", params={"action": "state.restore"}).json()) == 4
    caller.move_to(new)
    assert caller.ask("More").prefix == "append"
    assert caller.ask("Still more").code == "iteration_limit"


def test_an_old_export_resets_spend_only_by_force_and_never_revives_a_key(gateway, one_agent, command, tmp_path):
    with RedisServer() as redis:
        gw, file = gateway({**CONFIG, "state": f"{redis.url}?timeout=20"}, policy=TWO_STEPS), tmp_path / "backup"
        kept, revoked = create_key(gw, "kept"), create_key(gw, "revoked")
        one_agent(gw, key=kept).ask("Hi")
        before = budget(gw, kept)
        command(gw.config_path, "export", file)
        one_agent(gw, key=kept).ask("Hi again")
        eventually(lambda: budget(gw, kept) != before)
        gw.admin("POST", "/admin/keys/revoked/revoke")
        assert "--force" in command(gw.config_path, "restore", file, status=1)
        assert budget(gw, kept) != before
        command(gw.config_path, "restore", file, "--force")
        assert budget(gw, kept) == before
        assert one_agent(gw, key=revoked).ask("Hi").status == 401
        gw.stop()


def test_pipes_work_both_ways_and_take_a_file_that_an_editor_saved(empty):
    saved = "\ufeff" + EXPORT.decode().replace("\n", "\r\n\r\n")
    restored = tidegate("state", "restore", "-", "--config", empty, input=saved, encoding="utf-8")
    assert restored.returncode == 0, restored.stderr
    lines = map(json.loads, tidegate("state", "export", "-", "--config", empty).stdout.splitlines())
    keys = next(line["entries"] for line in lines if line.get("collection") == "keys")
    assert [name for name, *_ in keys] == ["bot", "gone"]


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        (b"", "not a file from"),
        (b"SQLite format 3\0\xff", "not a file from"),
        (EXPORT.replace(b'"tidegate_state":1', b'"tidegate_state":2'), "newer Tidegate"),
        (EXPORT[: EXPORT.rindex(b"{")], "cut short"),
        (EXPORT[:-20], "damaged"),
        (EXPORT + EXPORT, "added"),
        (EXPORT.replace(b'"usd":', b'"usd":0.5,"was":'), "damaged"),
        (EXPORT.replace(b'["bot",0.0,"', b'["bot",0.0,"AAAA'), "damaged"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_is_named_and_nothing_is_written(empty, command, tmp_path, content, reason):
    (file := tmp_path / "backup").write_bytes(content)
    assert reason in command(empty, "restore", file, status=1)
    assert not (tmp_path / "data").exists()


def test_a_failed_export_keeps_the_last_backup(empty, command, tmp_path):
    (file := tmp_path / "backup").write_text("the last one")
    assert "no state at" in command(empty, "export", file, status=1)
    with RedisServer() as redis:
        empty.write_text(f"state: {redis.url}")
        redis.kill()
        command(empty, "export", file, status=1)
    assert "existing directory" in command(empty, "export", tmp_path / "missing" / "backup", status=1)
    assert file.read_text() == "the last one" and sorted(tmp_path.iterdir()) == [file, empty]


def test_an_export_does_not_overwrite_the_database_or_the_config(gateway, command):
    served = gateway(CONFIG)
    for path in (served.data_dir / "tidegate.db", served.config_path):
        assert "export to another file" in command(served.config_path, "export", path, status=1)


def test_a_restore_under_another_secret_is_reported_until_the_right_one_is_back(gateway_process, command, tmp_path):
    old, new = gateway_process(CONFIG), gateway_process({**CONFIG, "state_secret": "another"})
    command(old.config_path, "export", tmp_path / "backup.jsonl")
    command(new.config_path, "restore", tmp_path / "backup.jsonl")

    new.restart()
    new.restart()
    assert new.log.count("state_secret differs") == 2

    new.write_config(CONFIG)
    new.restart()
    assert new.log.count("state_secret differs") == 2


def test_a_changed_secret_becomes_the_right_one_when_the_warnings_end(gateway, monkeypatch):
    warnings = []
    monkeypatch.setattr(secret_check.log, "warning", warnings.append)
    monkeypatch.setattr(secret_check, "_WARNING_SECONDS", 0.01)
    served = gateway({"state_secret": "first"})

    for secret, warnings_so_far in (("second", 1), ("a slip", 2), ("a slip", 2)):
        served.write_config({"state_secret": secret})
        served.restart()
        assert len(warnings) == warnings_so_far
        time.sleep(0.02)


def test_an_empty_state_replaces_no_backup(empty, command, tmp_path):
    (file := tmp_path / "backup").write_bytes(EXPORT)
    with RedisServer() as redis:
        empty.write_text(f"state: {redis.url}")
        assert "no keys and no spend" in command(empty, "export", file, status=1)
        command(empty, "export", tmp_path / "another")
    assert file.read_bytes() == EXPORT


def test_a_path_in_nobodys_home_is_named(empty, command):
    empty.write_text("data_dir: ~nobody-of-this-name/data")
    assert "names no home directory" in command(empty, "export", "-", status=1)
