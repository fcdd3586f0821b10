import asyncio
import contextlib
import sqlite3
import stat
import time

import pytest

from budgets.storage.errors import StateFormatError, StateUnavailable
from budgets.storage.sqlite import Database

NOTES = ["CREATE TABLE notes (text BLOB NOT NULL);"]


@pytest.fixture
async def database(tmp_path):
    database = Database(tmp_path / "data" / "state.db", lock_timeout=0.05)
    database.migrate("notes", NOTES)
    yield database
    await database.close()


def note(database, text):
    return database.write(lambda db: db.execute("INSERT INTO notes VALUES (?)", (text,)).rowcount)


def notes(database):
    return database.read(lambda db: [text for (text,) in db.execute("SELECT text FROM notes")])


async def test_only_the_owner_can_read_the_files(database):
    await note(database, "a")
    assert {stat.S_IMODE(path.stat().st_mode) for path in database.path.parent.iterdir()} == {0o600}


async def test_a_write_that_fails_half_way_leaves_nothing(database):
    half = database.write(lambda db: db.executemany("INSERT INTO notes VALUES (?)", [("half",), (None,)]))
    await asyncio.gather(note(database, "a"), half, note(database, "b"), return_exceptions=True)
    assert notes(database) == ["a", "b"]


async def test_a_failing_write_leaves_its_neighbours_alone(database):
    results = await asyncio.gather(*(note(database, text) for text in ("a", None, "b")), return_exceptions=True)
    assert isinstance(results[1], sqlite3.IntegrityError)
    assert notes(database) == ["a", "b"]


async def test_neighbours_of_a_failing_write_wait_for_a_process_that_takes_the_lock_meanwhile(database):
    other, begun = sqlite3.connect(database.path, isolation_level=None), []

    def cut_in(statement):
        if statement.startswith("BEGIN"):
            begun.append(statement)
            if len(begun) == 2:
                other.execute("BEGIN IMMEDIATE")
                asyncio.get_running_loop().call_soon(other.rollback)

    database.read(lambda db: db.set_trace_callback(cut_in))
    results = await asyncio.gather(*(note(database, text) for text in ("a", None, "b")), return_exceptions=True)
    other.close()
    assert isinstance(results[1], sqlite3.IntegrityError)
    assert notes(database) == ["a", "b"]


async def test_the_only_writer_commits_without_waiting_for_others(database):
    database.is_only_writer = lambda: True
    assert note(database, "a").result() == 1
    assert isinstance(note(database, None).exception(), sqlite3.IntegrityError)
    with contextlib.closing(sqlite3.connect(database.path)) as other:
        assert other.execute("SELECT text FROM notes").fetchall() == [("a",)]


async def test_the_only_writer_waits_its_turn_behind_another_process(database):
    database.is_only_writer = lambda: True
    with contextlib.closing(sqlite3.connect(database.path, isolation_level=None)) as other:
        other.execute("BEGIN IMMEDIATE")
        writes = [note(database, text) for text in "ab"]
        assert not any(write.done() for write in writes)
    await asyncio.gather(*writes)
    assert notes(database) == ["a", "b"]


async def test_a_write_happens_although_its_caller_is_cancelled(database):
    writing = note(database, "a")
    await asyncio.sleep(0)
    writing.cancel()
    await note(database, "b")
    assert notes(database) == ["a", "b"]


async def test_another_process_s_lock_stops_neither_reads_nor_the_loop(database):
    other = sqlite3.connect(database.path, isolation_level=None)
    other.execute("BEGIN IMMEDIATE")
    with pytest.raises(StateUnavailable, match="locked"):
        await note(database, "too late")
    writing = note(database, "a")
    await asyncio.sleep(0)
    assert notes(database) == []
    other.close()
    await writing
    assert notes(database) == ["a"]


async def test_only_the_first_writers_wait_for_a_lock_that_stays(tmp_path, caplog):
    database = Database(tmp_path / "state.db", lock_timeout=1)
    database.migrate("notes", NOTES)
    with contextlib.closing(sqlite3.connect(database.path, isolation_level=None)) as other:
        other.execute("BEGIN IMMEDIATE")
        with pytest.raises(StateUnavailable):
            await note(database, "first")
        asyncio.get_running_loop().call_later(0.8, other.rollback)
        with pytest.raises(StateUnavailable):
            await note(database, "second")
    await note(database, "third")
    assert caplog.text.count("database is locked") == 1
    await database.close()


async def test_a_full_disk_refuses_writes_and_loses_nothing(database):
    await note(database, "before")
    database.read(lambda db: db.execute("PRAGMA max_page_count = 1"))  # gives the error of a full disk
    results = await asyncio.gather(note(database, "x" * 100_000), note(database, "y" * 100_000), return_exceptions=True)
    assert all(isinstance(result, StateUnavailable) and "full" in str(result) for result in results)
    assert notes(database) == ["before"]
    database.read(lambda db: db.execute("PRAGMA max_page_count = 1000000"))
    await note(database, "after")
    assert notes(database) == ["before", "after"]


async def test_tables_are_upgraded_once_and_a_newer_format_is_refused(database):
    await note(database, "a")
    for _ in range(2):
        database.migrate("notes", [*NOTES, "UPDATE notes SET text = text || ';';"])
    assert notes(database) == ["a;"]
    with pytest.raises(StateFormatError, match="newer Tidegate"):
        database.migrate("notes", NOTES)


def test_a_file_that_is_no_database_is_named_and_left_as_it_is(tmp_path):
    (path := tmp_path / "notes.txt").write_text("my notes\n" * 100)
    with pytest.raises(StateUnavailable, match=r"notes\.txt.*not a database"):
        Database(path)
    assert path.read_text() == "my notes\n" * 100


async def test_a_loop_that_is_never_idle_still_commits(database):
    writing = note(database, "a")
    async with asyncio.timeout(20):
        while not writing.done():
            time.sleep(0.002)
            await asyncio.sleep(0)
    assert notes(database) == ["a"]
