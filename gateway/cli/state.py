"""`tidegate state`."""

import argparse
import asyncio
import contextlib
import os
import shutil
import sys
import tempfile
from collections import Counter
from collections.abc import AsyncIterator, Iterator
from pathlib import Path
from typing import IO

from budgets.ledger import Ledger
from gateway.accounting import open_ledger
from gateway.admin.audit_log import AuditLog
from gateway.cli.admin_client import local_actor
from gateway.cli.options import CommandError, add_config_option, config_from
from gateway.config.root import Config
from gateway.state.archive import export_lines, read_items, restore_items, tally
from gateway.state.backend import configured_state, sqlite_path
from gateway.state.store import Store


def add_arguments(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action", required=True, metavar="ACTION")
    export = actions.add_parser("export", help="write keys, spend, the journal and all other state to a file")
    export.add_argument("file", metavar="FILE", help="or - for standard output")
    restore = actions.add_parser("restore", help="load an export into the config's state, SQLite or Redis")
    restore.add_argument("file", metavar="FILE", help="or - for standard input")
    restore.add_argument("--force", action="store_true", help="even if this sets recorded spend back to the export's")
    for action in (export, restore):
        add_config_option(action)


def run(arguments: argparse.Namespace) -> int:
    config = config_from(arguments)
    if arguments.action == "export":
        if (database := sqlite_path(config.state_url)) and not database.exists():
            raise CommandError(f"there is no state at {database}; give the gateway's --config")
        in_use = [*config.origin.files, *([database, Path(f"{database}-wal")] if database else [])]
        if Path(arguments.file).resolve() in [each.resolve() for each in in_use]:
            raise CommandError(f"{arguments.file} is the gateway's own database or config; export to another file")
        with _output(arguments.file) as output:
            counts = asyncio.run(_export(config, output))
            replaces = arguments.file != "-" and os.path.exists(arguments.file) and os.path.getsize(arguments.file)
            if replaces and not (counts["keys"] or counts["ledger"]):
                problem = f"this state has no keys and no spend, so it does not replace {arguments.file}"
                raise CommandError(f"{problem}; give the gateway's --config, or export to another file")
        print(f"Exported {_summary(counts)}.", file=sys.stderr)
    else:
        with _rereadable(arguments.file) as lines:
            counts = asyncio.run(_restore(config, lines, arguments.force))
        print(f"Restored {_summary(counts)}.", file=sys.stderr)
    return 0


async def _export(config: Config, output: IO[str]) -> Counter[str]:
    counts: Counter[str] = Counter()
    async with _opened(config) as (store, ledger):
        async for line in export_lines(store, ledger, counts):
            output.write(line)
    return counts


async def _restore(config: Config, lines: IO[bytes], force: bool) -> Counter[str]:
    counts: Counter[str] = Counter()
    for item in read_items(lines):  # the whole file is checked before anything is written
        tally(counts, item)
    lines.seek(0)
    async with _opened(config) as (store, ledger):
        spend = await anext(ledger.export(), None)
        if spend and not force:
            raise CommandError("this state already records spend, which the export's would replace; add --force")
        await restore_items(store, ledger, read_items(lines))
        await AuditLog(store).add(local_actor(), "admin", "state.restore", "state", dict(counts))
    return counts


@contextlib.asynccontextmanager
async def _opened(config: Config) -> AsyncIterator[tuple[Store, Ledger]]:
    state = configured_state(config)
    try:
        await state.start()
        yield state.store, open_ledger(state)
    finally:
        await state.close()


@contextlib.contextmanager
def _output(name: str) -> Iterator[IO[str]]:
    """A file that only its owner can read, and that replaces the last backup only once it is whole."""
    path = Path(name).resolve()
    if name == "-":
        yield sys.stdout
    elif not path.parent.is_dir() or (path.exists() and not path.is_file()):
        raise CommandError(f"{name} is not a file in an existing directory; for a pipe, write -")
    else:
        with tempfile.TemporaryDirectory(dir=path.parent, prefix=".tidegate-") as folder:
            draft = Path(folder, path.name)
            draft.touch(mode=0o600)
            with draft.open("w") as output:
                yield output
                output.flush()
                os.fsync(output.fileno())
            draft.replace(path)


@contextlib.contextmanager
def _rereadable(name: str) -> Iterator[IO[bytes]]:
    with contextlib.nullcontext(sys.stdin.buffer) if name == "-" else open(name, "rb") as given:
        if given.seekable():
            yield given
            return
        with tempfile.TemporaryFile() as copy:
            shutil.copyfileobj(given, copy)
            copy.seek(0)
            yield copy


def _summary(counts: Counter[str]) -> str:
    return f"keys: {counts['keys']}, ledger records: {counts['ledger']}, other records: {counts['other']}"
