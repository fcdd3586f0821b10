"""From a state URL to its open connections."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from budgets.storage.sqlite import Database
from gateway.state.sqlite_store import SqliteStore
from gateway.state.store import Store

if TYPE_CHECKING:
    from budgets.storage.redis import RedisLink
    from gateway.config.root import Config

_SQLITE = "sqlite:///"


@dataclass(frozen=True)
class State:
    """The store, and the one connection that it shares with the ledger: `database` or `redis`."""

    store: Store
    database: Database | None = None
    redis: "RedisLink | None" = None

    async def start(self) -> None:
        """Raises `StateUnavailable` if Redis cannot be reached, and `StateFormatError` for a newer version's data."""
        await self.store.start()

    async def close(self) -> None:
        await self.store.close()
        if connection := self.database or self.redis:
            await connection.close()


def configured_state(config: "Config") -> State:
    if not config.state:
        config.data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
    return open_state(config.state_url)


def sqlite_path(url: str) -> Path | None:
    return Path(url[len(_SQLITE) :]) if url.lower().startswith(_SQLITE) else None


def open_state(url: str) -> State:
    """Raises a ValueError for a URL that is neither SQLite's nor Redis's."""
    if path := sqlite_path(url):
        database = Database(path)
        return State(SqliteStore(database), database=database)
    if not url.lower().startswith("redis"):
        raise ValueError("the state URL starts with sqlite:/// or redis://")

    # Importing redis-py costs start-up time and memory that a SQLite gateway should not pay.
    from budgets.storage.redis import RedisLink
    from gateway.state.redis_store import RedisStore

    link = RedisLink(url)
    return State(RedisStore(link), redis=link)
