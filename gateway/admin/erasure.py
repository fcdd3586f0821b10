"""Erases what the gateway keeps of a conversation or an end user: edit records, steps, and a user's approvals."""

import hashlib
from typing import Annotated

from fastapi import APIRouter, Path, Query
from pydantic import BaseModel

from gateway.admin.auth import Admin, Gateway
from gateway.state import edit_store

router = APIRouter(tags=["erasure"])

Name = Annotated[str, Path(min_length=1, max_length=256)]


class Erased(BaseModel):
    edit_records: int
    steps: int


@router.delete("/conversations/{conversation}")
async def erase_conversation(
    conversation: Name, key: Annotated[str, Query(min_length=1)], admin: Admin, services: Gateway
) -> Erased:
    """Takes `conversation` and `key` as a run shows them."""
    erased = Erased(
        edit_records=await edit_store.erase_conversation(services.store, key, conversation),
        steps=await services.telemetry.journal.erase(key, conversation=conversation),
    )
    await admin.record("conversation.erase", conversation, key=key, **erased.model_dump())
    return erased


@router.delete("/users/{user:path}")
async def erase_user(
    user: Name, admin: Admin, services: Gateway, key: Annotated[str | None, Query(min_length=1)] = None
) -> Erased:
    """Takes the value of `x-tidegate-user`. Without `key`, it erases under every key."""
    erased = Erased(
        edit_records=await edit_store.erase_user(services.store, user, key),
        steps=await services.telemetry.journal.erase(key, user=user),
    )
    await services.approvals.erase_user(user, key)
    # The audit record never expires, and the name may be an address.
    await admin.record("user.erase", hashlib.sha256(user.encode()).hexdigest(), key=key, **erased.model_dump())
    return erased
