"""What the gateway keeps between requests, apart from money: values by key, and ordered collections."""

import math
from collections.abc import AsyncIterator, Iterable, Sequence
from typing import NamedTuple, Protocol


class Row(NamedTuple):
    key: str
    value: bytes
    ttl: float | None


class Entry(NamedTuple):
    """One member of a collection. The score orders it, and is usually a time."""

    member: str
    score: float
    value: bytes = b""


class Page(NamedTuple):
    """Some of a collection's entries, and the seconds that the collection has left."""

    collection: str
    entries: list[Entry]
    ttl: float | None


class Store(Protocol):
    """Every replica sees a change once its call returns. Any call may raise `StateUnavailable`.

    A `ttl` is in seconds, and None means for ever. Keys and collections have separate names.
    """

    async def get(self, key: str) -> bytes | None: ...

    async def get_many(self, keys: Sequence[str]) -> list[bytes | None]: ...

    async def put(self, key: str, value: bytes, ttl: float | None = None) -> None: ...

    async def put_many(self, rows: Iterable[tuple[str, bytes, float | None]], delete: Iterable[str] = ()) -> None:
        """Deletes, then writes, in one round trip. Atomic, except on Redis Cluster."""

    async def delete(self, *keys: str) -> None: ...

    async def swap(self, key: str, expected: bytes | None, value: bytes | None, ttl: float | None = None) -> bool:
        """Writes only if the key holds `expected`. On either side, None means absent."""

    async def add(self, collection: str, *entries: Entry, ttl: float | None = None) -> None:
        """Adds or replaces entries. The whole collection then lives for `ttl`."""

    async def swap_entry(self, collection: str, expected: bytes | None, entry: Entry) -> bool:
        """Writes the entry only if its member's value is `expected`, or, for None, if there is no such member."""

    async def entry(self, collection: str, member: str) -> Entry | None: ...

    async def entries(
        self,
        collection: str,
        *,
        low: float = -math.inf,
        high: float = math.inf,
        limit: int | None = None,
        offset: int = 0,
        reverse: bool = False,
    ) -> list[Entry]:
        """Entries with `low <= score <= high`, by score and then by member."""

    async def count(self, collection: str) -> int: ...

    async def remove(self, collection: str, *members: str) -> int:
        """Returns how many were there."""

    async def trim(self, collection: str, *, below: float = -math.inf, keep: int | None = None) -> int:
        """Removes entries scored under `below`, and all but the `keep` highest. Returns how many went."""

    async def claim(self, collection: str, *, due: float, until: float, limit: int) -> list[Entry]:
        """Takes the lowest entries scored up to `due` and scores them `until`, atomically: a queue's lease."""

    def export(self) -> AsyncIterator[Row | Page]:
        """Everything that has not expired."""

    async def start(self) -> None: ...

    async def close(self) -> None: ...


def name_bytes(name: str) -> bytes:
    """Names may come from clients, and so may hold lone surrogates."""
    return name.encode("utf-8", "surrogatepass")


def name_text(name: bytes) -> str:
    return name.decode("utf-8", "surrogatepass")
