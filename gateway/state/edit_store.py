"""How a conversation's edit record is kept: one encrypted value that expires when idle, and that can be erased."""

import time
from typing import TYPE_CHECKING, Any

from budgets.storage.errors import StateUnavailable
from gateway.dialects import exact_json
from gateway.state.links import digest_text
from gateway.state.store import Entry, Store

if TYPE_CHECKING:
    from gateway.services import Services

FORMAT = 1
MAX_RECORD_BYTES = 16 * 2**20
"""Beyond this, the oldest half of a record is forgotten."""

_WRITE_TRIES = 8
_LIFETIME_MARGIN = 1.25  # a record outlives the turns that point to it, so that it need not be rewritten with each


class EditRecord:
    """A flat map. Branches write at once, so only this turn's changes are laid over what is stored."""

    def __init__(self, services: "Services", tenant: str, user: str, conversation: str) -> None:
        self._services, self._tenant, self._user, self._conversation = services, tenant, user, conversation
        self._sealed: bytes | None = None
        self._written = 0
        self._entries: dict[str, Any] = {}
        self._changes: dict[str, Any] = {}

    def __bool__(self) -> bool:
        return bool(self._entries)

    def get(self, key: str, default: Any = None) -> Any:
        return self._entries.get(key, default)

    def set(self, key: str, value: Any) -> None:
        """None removes."""
        if value is not None:
            self._entries[key] = self._changes[key] = value
        elif self._entries.pop(key, None) is not None:
            self._changes[key] = None

    async def load(self) -> bool:
        """False if the record is gone or unreadable."""
        key = _key(self._tenant, self._conversation)
        self._sealed = await self._services.store.get(key)
        plain = self._sealed and self._services.cipher.open(self._sealed, key)
        stored = exact_json.loads_reply(plain) if plain else {}
        readable: bool = stored.get("format") == FORMAT
        self._written, entries = (stored["written"], stored["entries"]) if readable else (0, {})
        self._entries = {key: value for key, value in (entries | self._changes).items() if value is not None}
        return readable

    async def save(self, ttl: float) -> bool:
        if not self._changes and (not self._entries or time.time() < self._written + ttl * (_LIFETIME_MARGIN - 1)):
            return bool(self._entries)
        store, key, ttl = self._services.store, _key(self._tenant, self._conversation), ttl * _LIFETIME_MARGIN
        if self._user:
            index, now = _index(self._tenant, self._user), time.time()
            await store.add(index, Entry(self._conversation, now), ttl=ttl)
            await store.trim(index, below=now - ttl)
        for _ in range(_WRITE_TRIES):
            if await store.swap(key, self._sealed, self._services.cipher.seal(self._encode(), key), ttl):
                return True
            await self.load()
        raise StateUnavailable("the edit record kept changing")

    def _encode(self) -> bytes:
        while True:
            plain = exact_json.dumps({"format": FORMAT, "written": int(time.time()), "entries": self._entries})
            if len(plain) <= MAX_RECORD_BYTES:
                return plain
            self._entries = dict(list(self._entries.items())[len(self._entries) // 2 + 1 :])


async def erase_conversation(store: Store, tenant: str, conversation: str) -> bool:
    """Whether there was a record."""
    key = _key(tenant, conversation)
    existed = await store.get(key) is not None
    await store.delete(key)
    return existed


async def erase_user(store: Store, tenant: str, user: str) -> int:
    """Returns how many records there were."""
    index = _index(tenant, user)
    conversations = [entry.member for entry in await store.entries(index)]
    erased = sum([await erase_conversation(store, tenant, conversation) for conversation in conversations])
    if conversations:
        await store.remove(index, *conversations)
    return erased


def _key(tenant: str, conversation: str) -> str:
    return f"edits:{tenant}:{conversation}"


def _index(tenant: str, user: str) -> str:
    return f"edits-of:{tenant}:{digest_text(user)}"
