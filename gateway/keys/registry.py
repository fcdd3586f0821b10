"""Finds the key or admin token behind a secret."""

import logging
import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

from gateway.config.keys import MAIN_ADMIN, Key, Role
from gateway.config.root import Config
from gateway.config.secrets import configured_or_generated
from gateway.keys.directory import KeyDirectory
from gateway.keys.exposure import lends_provider_keys
from gateway.keys.records import KeyRecord, digest_of

if TYPE_CHECKING:
    from gateway.services import Services

log = logging.getLogger(__name__)


class Match(NamedTuple):
    record: KeyRecord
    until: float
    """When this secret stops working because the key was rotated."""


@dataclass(slots=True)
class Index:
    """The keys of one config and one copy of the stored records. Secrets are looked up by digest."""

    config: Config
    stored: dict[str, KeyRecord]
    by_name: dict[str, KeyRecord]
    by_digest: dict[str, Match]
    revoked: dict[str, float]
    """By digest, so that a secret stays revoked under another name."""
    admins: dict[str, tuple[str, Role]]
    own_digests: frozenset[str]
    """Of every secret that has been Tidegate's in this process's life. None of them may reach a provider."""
    required: bool
    """Callers need a key. Once true it stays so, even if the keys are removed or the store loses them."""

    def names_sharing_a_secret(self, name: str) -> set[str]:
        """The name itself, and each key whose secret is one of its own: they are revoked together."""
        digests = record.digests() if (record := self.by_name.get(name)) else ()
        return {name, *(other for other, each in self.by_name.items() if each.digest in digests)}


class Keys:
    def __init__(self, services: "Services") -> None:
        self._services = services
        self.directory = KeyDirectory(services.store)
        self.host = "127.0.0.1"
        """Where the gateway listens; set before the start."""
        self._index: Index | None = None

    async def start(self) -> None:
        await self.directory.start()
        self.index()

    async def close(self) -> None:
        await self.directory.close()

    def admin(self, token: str) -> tuple[str, Role] | None:
        """The name and role of an admin token."""
        return self.index().admins.get(digest_of(token))

    def index(self) -> Index:
        index, config, stored = self._index, self._services.config, self.directory.records
        if index is None or index.config is not config or index.stored is not stored:
            index = self._index = self._build(config, stored, index)
        return index

    def _build(self, config: Config, stored: dict[str, KeyRecord], last: Index | None) -> Index:
        by_name = {name: record for name, record in stored.items() if record.source == "virtual"}
        for name in by_name.keys() & config.keys.keys():
            log.warning("a configured key hides the virtual key of the same name", extra={"key": name})
        by_name |= {name: configured_record(name, key, stored.get(name)) for name, key in config.keys.items()}
        revoked = {digest: at for each in stored.values() for digest, at in each.revocations().items()}
        by_name = {name: record.revoked_since(revoked.get(record.digest)) for name, record in by_name.items()}
        if not (last and last.config is config):
            _warn_of_strays(config, by_name.values())
        by_digest = {
            digest: Match(record.revoked_since(revoked.get(digest)), until)
            for record in by_name.values()
            for digest, until in (*record.retiring.items(), (record.digest, math.inf))
        }
        admins = last.admins if last and last.config is config else _admins(config)
        own_digests = frozenset(by_digest).union(admins, last.own_digests if last else ())
        required = bool(by_name or stored or config.require_keys or (last and last.required))
        required = required or lends_provider_keys(config, self.host)
        return Index(config, stored, by_name, by_digest, revoked, admins, own_digests, required)


def configured_record(name: str, key: Key, stored: KeyRecord | None) -> KeyRecord:
    """A pause belongs to the name. A revocation or expiry belongs to the secret, so a new one in the config ends it."""
    digest = digest_of(key.secret.get_secret_value())
    earlier = stored.ends_by_digest() if stored else {}
    expires_at, revoked_at = earlier.pop(digest, (None, None))
    return KeyRecord(
        name=name,
        source="config",
        digest=digest,
        policy=key.policy,
        team=key.team,
        attributes=key.attributes,
        paused=bool(stored and stored.paused),
        replaced_virtual_key=bool(stored and stored.has_been_virtual),
        expires_at=expires_at,
        revoked_at=revoked_at,
        earlier=earlier,
    )


def _warn_of_strays(config: Config, records: Iterable[KeyRecord]) -> None:
    for record in records:
        gone = record.policy not in config.policies and f"the policy `{record.policy}` is gone, so its calls get 403"
        if record.revoked_at is None and (cause := gone or config.team_slip(record.team)):
            log.warning("a virtual key does not fit the config", extra={"key": record.name, "cause": cause})


def _admins(config: Config) -> dict[str, tuple[str, Role]]:
    tokens = {each.token.get_secret_value(): (name, each.role) for name, each in config.admin_tokens.items()}
    tokens[configured_or_generated(config.admin_token, config.data_dir, "admin_token")] = (MAIN_ADMIN, "admin")
    return {digest_of(token): holder for token, holder in tokens.items() if token}
