"""What is stored about a key. A secret itself never is."""

import hashlib
import secrets
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict

from gateway.state.store import name_bytes

RECORDS = "keys"
"""The collection of `KeyRecord`s, by name."""
REVISION = "keys:revision"
"""A row that is given a new value after every change to the records."""

SECRET_PREFIX = "tg_live_"
_MAX_RETIRING = 10

Status = Literal["active", "paused", "expired", "revoked"]
Ends = tuple[float | None, float | None]
"""When a secret expires, and when it was revoked."""


class KeyRecord(BaseModel):
    """A virtual key, or what an admin did to a configured key. Times are Unix seconds."""

    # A replica of an older version keeps the fields of a newer one when it changes a record.
    model_config = ConfigDict(frozen=True, extra="allow")

    name: str
    source: Literal["virtual", "config"] = "virtual"
    digest: str
    hint: str | None = None
    retiring: dict[str, float] = {}
    """Digests of the secrets that a rotation replaced, and when each stops working."""
    policy: str = "default"
    team: str | None = None
    attributes: dict[str, Any] = {}
    created_at: float | None = None
    expires_at: float | None = None
    revoked_at: float | None = None
    paused: bool = False
    replaced_virtual_key: bool = False
    earlier: dict[str, Ends] = {}
    """By digest, for the secrets that the config gave this name before. A rollback of the config brings them back."""

    @property
    def has_been_virtual(self) -> bool:
        return self.source == "virtual" or self.replaced_virtual_key

    def digests(self) -> tuple[str, ...]:
        """Of its secret, and of those that a rotation replaced."""
        return self.digest, *self.retiring

    def ends_by_digest(self) -> dict[str, Ends]:
        has_an_end = self.revoked_at is not None or (self.source == "config" and self.expires_at is not None)
        ended = self.digests() if has_an_end else ()
        return self.earlier | dict.fromkeys(ended, (self.expires_at, self.revoked_at))

    def revocations(self) -> dict[str, float]:
        """When each of this name's secrets was revoked, by digest."""
        times = dict.fromkeys(self.digests(), self.revoked_at)
        times |= {digest: at for digest, (_, at) in self.earlier.items()}
        return {digest: at for digest, at in times.items() if at}

    def revoked_since(self, at: float | None) -> "KeyRecord":
        """With a revocation that another name recorded, unless it has its own."""
        return self.model_copy(update={"revoked_at": at}) if at and not self.revoked_at else self

    def status(self, now: float) -> Status:
        if self.revoked_at is not None:
            return "revoked"
        if self.expires_at is not None and now >= self.expires_at:
            return "expired"
        return "paused" if self.paused else "active"

    def rotation(self, secret: str, overlap_until: float) -> dict[str, Any]:
        """The fields that change. No older secret outlasts the overlap, so an overlap of zero ends them all."""
        older = [*self.retiring.items(), (self.digest, overlap_until)][-_MAX_RETIRING:]
        return {**secret_fields(secret), "retiring": {digest: min(until, overlap_until) for digest, until in older}}


def new_secret() -> str:
    return SECRET_PREFIX + secrets.token_hex(24)


def secret_fields(secret: str) -> dict[str, Any]:
    return {"digest": digest_of(secret), "hint": secret[-4:]}


def digest_of(secret: str) -> str:
    """A fast hash is enough: a virtual key has 192 random bits."""
    return hashlib.sha256(name_bytes(secret)).hexdigest()
