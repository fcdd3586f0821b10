"""How a conversation's edit record is kept: one encrypted value that expires when idle, and that can be erased."""

import secrets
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
    """A flat map. Branches write at once, so only this turn's changes are laid over what is stored.

    A record that is begun again, or that forgets entries, gets a new generation. Each turn notes the generation that
    it relied on, so every branch learns of a loss, also after another has written the record anew.
    """

    def __init__(self, services: "Services", tenant: str, user: str, conversation: str) -> None:
        self._services, self._tenant, self._user, self._conversation = services, tenant, user, conversation
        self.generation = ""
        self._sealed: bytes | None = None
        self._written, self._written_for = 0, ""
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

    async def load(self) -> None:
        """A record that is gone or unreadable reads as empty, with no generation."""
        key = _key(self._tenant, self._conversation)
        self._sealed = await self._services.store.get(key)
        plain = self._sealed and self._services.cipher.open(self._sealed, key)
        stored: list[Any] = exact_json.loads_reply(plain) if plain else [None]
        readable = stored[0] == FORMAT
        self.generation, self._written, self._written_for, entries = stored[1:] if readable else ("", 0, "", {})
        if self._changes:
            entries = {key: value for key, value in (entries | self._changes).items() if value is not None}
        self._entries = entries

    async def save(self, ttl: float) -> str:
        """The generation that this turn relies on. It is empty if the turn needs no record."""
        if not self._changes and (not self.generation or self._is_fresh(ttl)):
            return self.generation
        store, key, ttl = self._services.store, _key(self._tenant, self._conversation), ttl * _LIFETIME_MARGIN
        if self._user:
            index, now = _index(self._user), time.time()
            await store.add(index, Entry(f"{self._conversation} {self._tenant}", now), ttl=ttl)
            await store.trim(index, below=now - ttl)
        relied_on = self.generation
        for _ in range(_WRITE_TRIES):
            generation = self.generation = self.generation or _new_generation()
            if await store.swap(key, self._sealed, self._services.cipher.seal(self._encode(), key), ttl):
                return relied_on or generation
            await self.load()
        raise StateUnavailable("the edit record kept changing")

    def _is_fresh(self, ttl: float) -> bool:
        return time.time() < self._written + ttl * (_LIFETIME_MARGIN - 1) and self._user in ("", self._written_for)

    def _encode(self) -> bytes:
        while True:
            plain = exact_json.dumps([FORMAT, self.generation, int(time.time()), self._user, self._entries])
            if len(plain) <= MAX_RECORD_BYTES:
                return plain
            self._entries = dict(list(self._entries.items())[len(self._entries) // 2 + 1 :])
            self.generation = _new_generation()


async def erase_conversation(store: Store, tenant: str, conversation: str) -> bool:
    """Whether there was a record."""
    key = _key(tenant, conversation)
    existed = await store.get(key) is not None
    await store.delete(key)
    return existed


async def erase_user(store: Store, user: str, tenant: str | None = None) -> int:
    """Under one tenant or all of them. Returns how many records there were."""
    index, erased = _index(user), 0
    for entry in await store.entries(index):
        conversation, _, owner = entry.member.partition(" ")
        if tenant in (None, owner):
            erased += await erase_conversation(store, owner, conversation)
            await store.remove(index, entry.member)
    return erased


def _new_generation() -> str:
    return secrets.token_hex(6)


def _key(tenant: str, conversation: str) -> str:
    return f"edits:{tenant}:{conversation}"


def _index(user: str) -> str:
    return f"edits-of:{digest_text(user)}"
