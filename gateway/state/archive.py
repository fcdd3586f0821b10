"""All state as JSON Lines: a backup, and the way from one back end to another.

The first line names the format and the last counts those between, so that a file that was cut short is noticed.
Expiry is written as a point in time: what has expired since the export does not come back.
"""

import asyncio
import json
import time
from base64 import b64decode, b64encode
from collections import Counter
from collections.abc import AsyncIterator, Iterable, Iterator
from itertools import islice
from typing import Any, Literal, NamedTuple

from pydantic import BaseModel

from budgets.ledger import Ledger
from budgets.storage.errors import StateFormatError
from gateway.approvals.desk import ROW_PREFIX as APPROVAL
from gateway.journal.index import BLOCKS
from gateway.keys.directory import announce_change
from gateway.keys.records import RECORDS, KeyRecord
from gateway.state.store import Entry, Page, Row, Store

_FORMAT = 1
_BATCH = 50


class LedgerRecord(NamedTuple):
    fields: dict[str, Any]


class _Account(BaseModel):
    format: Literal[1]
    account: str
    fields: dict[str, int]


class _Estimate(BaseModel):
    format: Literal[1]
    estimate: dict[str, Any]


Item = Row | Page | LedgerRecord


async def export_lines(store: Store, ledger: Ledger, counts: Counter[str]) -> AsyncIterator[str]:
    yield _line(tidegate_state=_FORMAT, exported_at=time.time())
    count = 0
    async for item in store.export():
        expires_at = None if item.ttl is None else time.time() + item.ttl
        if isinstance(item, Row):
            yield _line(row=item.key, value=b64encode(item.value).decode(), expires_at=expires_at)
        else:
            entries = [(member, score, b64encode(value).decode()) for member, score, value in item.entries]
            yield _line(collection=item.collection, entries=entries, expires_at=expires_at)
        count += 1
        tally(counts, item)
    async for record in ledger.export():
        yield _line(ledger=record)
        count += 1
        tally(counts, LedgerRecord(record))
    yield _line(end=count)


def read_items(lines: Iterable[bytes]) -> Iterator[Item]:
    """Raises `StateFormatError` at the first line that is wrong, or at the end if lines are missing."""
    filled = ((number, line) for number, line in enumerate(lines, 1) if line.strip())
    _check_header(next(filled, (0, b""))[1])
    for count, (number, line) in enumerate(filled):
        try:
            fields = json.loads(line)
            item = None if "end" in fields else _item(fields)
        except (ValueError, LookupError, TypeError, RecursionError):
            raise StateFormatError(f"line {number} of the export is damaged") from None
        if item is None:
            if fields["end"] != count or next(filled, None):
                raise StateFormatError("lines were added to the export or removed from it")
            return
        yield item
    raise StateFormatError("the export is cut short: its last line is missing")


async def restore_items(store: Store, ledger: Ledger, items: Iterator[Item]) -> None:
    """Replaces what the items name, and leaves the rest."""
    while batch := list(islice(items, _BATCH)):
        rows = [item for item in batch if isinstance(item, Row) and _is_live(item)]
        await store.put_many([row for row in rows if not row.key.startswith(APPROVAL)])
        # An approval that is there may since have been used, or taken back.
        await asyncio.gather(
            *(store.swap(row.key, None, row.value, row.ttl) for row in rows if row.key.startswith(APPROVAL))
        )
        await ledger.restore([item.fields for item in batch if isinstance(item, LedgerRecord)])
        for item in batch:
            if isinstance(item, Page) and _is_live(item):
                await _restore_page(store, item)
    await announce_change(store)


def tally(counts: Counter[str], item: Item) -> None:
    if isinstance(item, Page):
        counts["keys" if item.collection == RECORDS else "other"] += len(item.entries)
    else:
        counts["ledger" if isinstance(item, LedgerRecord) else "other"] += 1


async def _restore_page(store: Store, page: Page) -> None:
    if page.collection in (RECORDS, BLOCKS):
        # What is there stays: an old export must not undo a key's revocation, nor shorten the journal's index.
        await asyncio.gather(*(store.swap_entry(page.collection, None, entry) for entry in page.entries))
    else:
        await store.add(page.collection, *page.entries, ttl=page.ttl)


def _line(**fields: object) -> str:
    return json.dumps(fields, separators=(",", ":")) + "\n"


def _check_header(line: bytes) -> None:
    try:
        version = int(json.loads(line)["tidegate_state"])
    except (ValueError, LookupError, TypeError, RecursionError):
        raise StateFormatError("this is not a file from `tidegate state export`") from None
    if version > _FORMAT:
        raise StateFormatError(
            f"a newer Tidegate wrote this export: it has format {version}, and this version reads up to {_FORMAT}"
        )


def _item(fields: dict[str, Any]) -> Item:
    if "ledger" in fields:
        (_Account if "account" in fields["ledger"] else _Estimate).model_validate(fields["ledger"], strict=True)
        return LedgerRecord(fields["ledger"])
    ttl = None if fields["expires_at"] is None else fields["expires_at"] - time.time()
    if "row" in fields:
        return Row(str(fields["row"]), b64decode(fields["value"], validate=True), ttl)
    entries = [Entry(str(name), float(at), b64decode(value, validate=True)) for name, at, value in fields["entries"]]
    if fields["collection"] == RECORDS:  # one unreadable key would stop every replica from reading the others
        for entry in entries:
            KeyRecord.model_validate_json(entry.value)
    return Page(str(fields["collection"]), entries, ttl)


def _is_live(item: Row | Page) -> bool:
    return item.ttl is None or item.ttl > 0
