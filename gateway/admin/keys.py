"""Keys. A change holds on every replica by the time that its call returns."""

import json
import time
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Annotated, Any, Literal

from fastapi import APIRouter, HTTPException
from pydantic import AfterValidator, AwareDatetime, BaseModel, ConfigDict, Field

from gateway.admin.auth import Admin, Gateway, Viewer
from gateway.config.keys import Name
from gateway.config.policy import DEFAULT
from gateway.config.section import nearest
from gateway.keys.records import RECORDS, KeyRecord, Status, new_secret, secret_fields
from gateway.keys.registry import configured_record

router = APIRouter(prefix="/keys", tags=["keys"])

MAX_KEYS = 20_000
MAX_ATTRIBUTE_BYTES = 16_384
_MAX_ATTRIBUTE_DEPTH = 20
_YEAR_SECONDS = 366 * 86400
_LAST_YEAR = 9000


def _check_attributes(attributes: dict[str, Any]) -> dict[str, Any]:
    level: list[Any] = [attributes]
    for _ in range(_MAX_ATTRIBUTE_DEPTH):
        nested = (each.values() if isinstance(each, dict) else each for each in level)
        level = [value for values in nested for value in values if isinstance(value, dict | list)]
    if level:
        raise ValueError(f"nested deeper than the limit of {_MAX_ATTRIBUTE_DEPTH} levels")
    if len(json.dumps(attributes, ensure_ascii=False, allow_nan=False).encode()) > MAX_ATTRIBUTE_BYTES:
        raise ValueError(f"larger than the limit of {MAX_ATTRIBUTE_BYTES} bytes")
    return attributes


def _check_year(moment: datetime) -> datetime:
    if not 1970 < moment.year <= _LAST_YEAR:
        raise ValueError(f"the year must be from 1971 to {_LAST_YEAR}")
    return moment


class KeySettings(BaseModel):
    model_config = ConfigDict(extra="forbid")

    policy: str = Field(DEFAULT, max_length=200)
    team: Name | None = None
    attributes: Annotated[dict[str, Any], AfterValidator(_check_attributes)] = {}
    expires_at: Annotated[AwareDatetime, AfterValidator(_check_year)] | None = None

    def as_stored(self) -> dict[str, Any]:
        """Only what the request gave."""
        given = {name: getattr(self, name) for name in self.model_fields_set}
        return given | ({"expires_at": self.expires_at.timestamp()} if self.expires_at else {})


class NewKey(KeySettings):
    name: Name


class Rotation(BaseModel):
    model_config = ConfigDict(extra="forbid")

    overlap_seconds: float = Field(
        default=3600, ge=0, le=_YEAR_SECONDS, description="How long older secrets still work."
    )


class KeyReport(BaseModel):
    name: str
    source: Literal["virtual", "config"]
    status: Status
    hint: str | None = Field(description="The end of a virtual key's secret.")
    policy: str
    team: str | None
    attributes: dict[str, Any]
    created_at: datetime | None
    expires_at: datetime | None
    revoked_at: datetime | None
    overlap_until: datetime | None = Field(description="When the last secret from before a rotation stops working.")


class KeyWithSecret(KeyReport):
    secret: str = Field(description="Shown this once.")


@router.get("")
async def list_keys(_: Viewer, services: Gateway) -> list[KeyReport]:
    """Configured and virtual keys, by name."""
    await services.keys.directory.read()
    return [_report(record) for _, record in sorted(services.keys.index().by_name.items())]


@router.get("/{name}")
async def read_key(name: str, _: Viewer, services: Gateway) -> KeyReport:
    await services.keys.directory.read()
    if record := services.keys.index().by_name.get(name):
        return _report(record)
    raise _unknown(name)


@router.post("", status_code=201)
async def create_key(key: NewKey, admin: Admin, services: Gateway) -> KeyWithSecret:
    """From the first key on, callers without one get 401."""
    _check_policy(services, key.policy)
    _check_team(services, key.team)
    if key.expires_at and key.expires_at.timestamp() <= time.time():
        raise HTTPException(422, "expires_at: this time has passed")
    if await services.store.count(RECORDS) >= MAX_KEYS:
        raise HTTPException(409, f"The limit of {MAX_KEYS} keys is reached. Tell users apart by `x-tidegate-user`.")
    secret = new_secret()

    def create(found: KeyRecord | None) -> KeyRecord:
        # A name owns runs, spend and objects at the provider, so it is never handed on.
        if key.name in services.config.keys or (found and found.has_been_virtual):
            raise HTTPException(409, f"The name `{key.name}` is taken, even if that key is revoked. Choose another.")
        earlier = found.ends_by_digest() if found else {}
        return KeyRecord(created_at=time.time(), earlier=earlier, **secret_fields(secret), **key.as_stored())

    report = _report(await services.keys.directory.change(key.name, create))
    await admin.record("key.create", key.name, **key.model_dump(mode="json", exclude={"name"}))
    return KeyWithSecret(secret=secret, **dict(report))


@router.patch("/{name}")
async def update_key(name: str, settings: KeySettings, admin: Admin, services: Gateway) -> KeyReport:
    """Replaces the fields that are given. An `expires_at` of null means never."""
    fields = settings.as_stored()
    if not fields:
        raise HTTPException(422, f"Give at least one of: {', '.join(KeySettings.model_fields)}.")
    if fields.keys() - {"expires_at"}:
        _check_virtual(services, name)
    if "policy" in fields:
        _check_policy(services, settings.policy)
    _check_team(services, settings.team)
    report = await _change(services, name, lambda _: fields)
    await admin.record("key.update", name, **settings.model_dump(mode="json", exclude_unset=True))
    return report


@router.post("/{name}/rotate")
async def rotate_key(name: str, admin: Admin, services: Gateway, rotation: Rotation | None = None) -> KeyWithSecret:
    """A new secret for the same key: its runs, spend and limits go on."""
    _check_virtual(services, name)
    secret, overlap = new_secret(), (rotation or Rotation()).overlap_seconds
    report = await _change(services, name, lambda record: record.rotation(secret, time.time() + overlap))
    await admin.record("key.rotate", name, overlap_seconds=overlap)
    return KeyWithSecret(secret=secret, **dict(report))


@router.post("/{name}/revoke")
async def revoke_key(name: str, admin: Admin, services: Gateway) -> KeyReport:
    """For good. Calls in flight finish, unless they await approval."""
    report = await _change(
        services, name, lambda record: {"revoked_at": record.revoked_at or time.time()}, even_if_revoked=True
    )
    for each in services.keys.index().names_sharing_a_secret(name):
        await services.approvals.withdraw_all(each)
    await admin.record("key.revoke", name)
    return report


@router.post("/{name}/pause")
async def pause_key(name: str, admin: Admin, services: Gateway) -> KeyReport:
    """Its calls get 403 until it is resumed. Calls in flight finish."""
    report = await _change(services, name, lambda _: {"paused": True})
    await admin.record("key.pause", name)
    return report


@router.post("/{name}/resume")
async def resume_key(name: str, admin: Admin, services: Gateway) -> KeyReport:
    report = await _change(services, name, lambda _: {"paused": False})
    await admin.record("key.resume", name)
    return report


async def _change(
    services: Gateway, name: str, fields: Callable[[KeyRecord], dict[str, Any]], *, even_if_revoked: bool = False
) -> KeyReport:
    def edit(record: KeyRecord | None) -> KeyRecord:
        if configured := services.config.keys.get(name):
            record = configured_record(name, configured, record)
        elif record is None or record.source != "virtual":
            raise _unknown(name)
        record = record.revoked_since(services.keys.index().revoked.get(record.digest))
        if record.revoked_at is not None and not even_if_revoked:
            raise HTTPException(409, f"The key `{name}` is revoked, which is final. Create another.")
        return record.model_copy(update=fields(record))

    await services.keys.directory.read()
    return _report(await services.keys.directory.change(name, edit))


def _report(record: KeyRecord) -> KeyReport:
    now = time.time()
    overlap_until = max((until for until in record.retiring.values() if until > now), default=None)
    seconds = {"overlap_until": overlap_until, **record.model_dump(include={"created_at", "expires_at", "revoked_at"})}
    # Left to pydantic, a distant time would be read as milliseconds.
    times = {name: at and datetime.fromtimestamp(at, UTC) for name, at in seconds.items()}
    return KeyReport.model_validate({**dict(record), **times, "status": record.status(now)})


def _unknown(name: str) -> HTTPException:
    return HTTPException(404, f"There is no key `{name}`.")


def _check_team(services: Gateway, team: str | None) -> None:
    if slip := services.config.team_slip(team):
        raise HTTPException(422, f"team: {slip}")


def _check_policy(services: Gateway, policy: str) -> None:
    if policy not in services.config.policies:
        raise HTTPException(422, f"policy: unknown policy; {nearest(policy, services.config.policies)}")


def _check_virtual(services: Gateway, name: str) -> None:
    if name in services.config.keys:
        raise HTTPException(409, f"The key `{name}` comes from the config file. Change it there.")
