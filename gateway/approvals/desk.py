"""Keeps approvals in the shared store, so that any process can hold a call and any other can decide on it."""

import asyncio
import contextlib
import secrets
import time
from collections.abc import AsyncIterator, Callable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from budgets.storage.errors import StateUnavailable
from gateway.approvals.records import Approval, Question, Status
from gateway.state.store import Entry

if TYPE_CHECKING:
    from gateway.services import Services

POLL_SECONDS = 0.2
PRESENCE_SECONDS = 4.0
"""A request that waits renews its mark well within this time, so the mark also ends with a process that dies."""
KEPT_SECONDS = 24 * 3600
"""How long a record can be read after its time is up."""
COLLECTION_SECONDS = 3600
"""How long a decision waits for the retry of a client that has left."""
MAX_LISTED = 100_000
ROW_PREFIX = "approval:"

_A_READ = 50
_ALL, _PENDING = "approvals", "approvals:pending"
_AWAITED = "approval-awaited:"


class UnknownApproval(LookupError):
    pass


class NotPending(Exception):
    def __init__(self, approval: Approval) -> None:
        by = f" by {approval.decided_by}" if approval.decided_by else ""
        super().__init__(f"Approval {approval.id} is no longer pending: {approval.status}{by}.")


class Approvals:
    def __init__(self, services: "Services") -> None:
        self._store = services.store
        self._cipher = services.cipher
        self._webhooks = services.webhooks

    async def ask(self, fingerprint: str, question: Question, timeout: float) -> Approval:
        """The open approval with this fingerprint, or a new one."""
        pointer = f"approval-of:{fingerprint}"
        while True:
            known = await self._store.get(pointer)
            if known and (approval := await self.find(known.decode())) and approval.is_open:
                return approval
            now = time.time()
            approval = Approval(f"ap_{secrets.token_hex(8)}", question, now, now + timeout)
            await self._store.put(_key(approval.id), self._seal(approval), _lifetime(approval))
            if await self._store.swap(pointer, known, approval.id.encode(), _lifetime(approval)):
                await self._mark_as_awaited([approval])
                for index, stale in ((_ALL, now - KEPT_SECONDS), (_PENDING, now)):
                    await self._store.trim(index, below=stale, keep=MAX_LISTED)
                await self._store.add(_ALL, Entry(approval.id, now))
                await self._store.add(_PENDING, Entry(approval.id, approval.expires_at))
                advice = f"Look at it with `tidegate approvals show {approval.id}`."
                await self._announce("requested", approval, f"{' '.join(question.rules)} {advice}")
                return approval
            await self._store.delete(_key(approval.id))

    async def find(self, approval_id: str) -> Approval | None:
        return self._open(approval_id, await self._store.get(_key(approval_id)))

    async def listing(self, pending_only: bool, limit: int, offset: int = 0) -> list[Approval]:
        """Pending ones with the most urgent first, or all with the newest first."""
        if pending_only:
            entries = await self._store.entries(_PENDING, low=time.time(), limit=limit, offset=offset)
        else:
            entries = await self._store.entries(_ALL, limit=limit, offset=offset, reverse=True)
        found = filter(None, await self._find_many([entry.member for entry in entries]))
        return [approval for approval in found if not pending_only or approval.status == "pending"]

    async def describe(self, approvals: Sequence[Approval]) -> list[dict[str, Any]]:
        """Each with where its client stands."""
        marks = await self._store.get_many([_AWAITED + each.id for each in approvals]) if approvals else []
        return [
            each.describe() | {"client": each.client(is_awaited=mark is not None)}
            for each, mark in zip(approvals, marks, strict=True)
        ]

    async def decide(self, approval_id: str, approve: bool, by: str, reason: str) -> Approval:
        def decided(approval: Approval) -> Approval:
            takes_it_back = not approve and approval.status == "approved" and approval.is_open
            if approval.status != "pending" and not takes_it_back:
                raise NotPending(approval)
            now = time.time()
            approval = replace(approval, decided_by=by, decided_at=now, reason=reason)
            return replace(approval, decision="approved" if approve else "denied", expires_at=now + COLLECTION_SECONDS)

        approval = await self._change(approval_id, decided)
        await self._announce("decided", approval, f"{by} {approval.status} {approval_id}. {reason}".strip())
        return approval

    async def wait(self, approvals: Sequence[Approval]) -> list[Approval]:
        """Their state once all are approved, or as soon as one cannot be. Silence, the store's included, expires."""
        current, mark_due = list(approvals), 0.0
        while (statuses := {approval.status for approval in current}) <= {"pending", "approved"}:
            if "pending" not in statuses:
                break
            await asyncio.sleep(POLL_SECONDS)
            with contextlib.suppress(StateUnavailable):
                latest = await self._find_many([approval.id for approval in current])
                current = [new or replace(old, decision="withdrawn") for old, new in zip(current, latest, strict=True)]
                if time.monotonic() >= mark_due:
                    mark_due = time.monotonic() + PRESENCE_SECONDS / 3
                    await self._mark_as_awaited(current)
        for approval in current:
            if approval.status == "expired":
                await self._announce("expired", approval, f"Nobody decided on {approval.id}, so the call was denied.")
        return current

    async def collect(self, approval_id: str, status: Status) -> bool:
        """Uses the decision up, if it still stands. Of several requests that wait for it, one alone is told True."""

        def collected(approval: Approval) -> Approval:
            if approval.collected or approval.status != status:
                raise NotPending(approval)
            return replace(approval, collected=True)

        with contextlib.suppress(NotPending, UnknownApproval):
            return bool(await self._change(approval_id, collected))
        return False

    async def withdraw(self, approval_id: str) -> None:
        """Takes a question back, if nobody has answered it."""
        await self._withdraw(approval_id, ("pending",))

    async def withdraw_all(self, key: str, run: str | None = None) -> None:
        """Those of a key, or of one of its runs, that could still release a call."""
        async for approval in self._all():
            if approval.is_open and approval.question.key == key and run in (None, approval.question.run):
                await self._withdraw(approval.id, ("pending", "approved"))

    async def erase_user(self, user: str, key: str | None) -> None:
        async for approval in self._all():
            if approval.question.user == user and key in (None, approval.question.key):
                await self._store.delete(_key(approval.id))

    async def _mark_as_awaited(self, approvals: Sequence[Approval]) -> None:
        await self._store.put_many([(_AWAITED + each.id, b"1", PRESENCE_SECONDS) for each in approvals])

    async def _withdraw(self, approval_id: str, statuses: tuple[Status, ...]) -> None:
        def withdrawn(approval: Approval) -> Approval:
            if not approval.is_open or approval.status not in statuses:
                raise NotPending(approval)
            return replace(approval, decision="withdrawn")

        with contextlib.suppress(NotPending, UnknownApproval):
            approval = await self._change(approval_id, withdrawn)
            await self._announce("withdrawn", approval, f"{approval_id} was withdrawn, and needs no decision.")

    async def _all(self) -> AsyncIterator[Approval]:
        ids = [entry.member for entry in await self._store.entries(_ALL)]
        for start in range(0, len(ids), _A_READ):
            for approval in filter(None, await self._find_many(ids[start : start + _A_READ])):
                yield approval
            await asyncio.sleep(0)

    async def _announce(self, event: str, approval: Approval, message: str) -> None:
        """Without the arguments: they are for the holders of an admin token."""
        data = {name: value for name, value in approval.describe().items() if name != "arguments"}
        await self._webhooks.send(
            f"approval.{event}", {"message": message, **data}, once=f"{approval.id} {approval.status}"
        )

    async def _change(self, approval_id: str, change: Callable[[Approval], Approval]) -> Approval:
        while True:
            sealed = await self._store.get(_key(approval_id))
            if (approval := self._open(approval_id, sealed)) is None:
                raise UnknownApproval(approval_id)
            approval = change(approval)
            if await self._store.swap(_key(approval_id), sealed, self._seal(approval), _lifetime(approval)):
                await self._store.remove(_PENDING, approval_id)
                return approval

    async def _find_many(self, ids: list[str]) -> list[Approval | None]:
        return list(map(self._open, ids, await self._store.get_many(list(map(_key, ids))))) if ids else []

    def _seal(self, approval: Approval) -> bytes:
        return self._cipher.seal(approval.to_bytes(), _key(approval.id))

    def _open(self, approval_id: str, sealed: bytes | None) -> Approval | None:
        plain = sealed and self._cipher.open(sealed, _key(approval_id))
        return Approval.from_bytes(plain) if plain else None


def _key(approval_id: str) -> str:
    return ROW_PREFIX + approval_id


def _lifetime(approval: Approval) -> float:
    return max(approval.expires_at - time.time(), 0) + KEPT_SECONDS
