"""A token's own name and role, and the audit record."""

from typing import Annotated

from fastapi import APIRouter, Query
from pydantic import AwareDatetime

from gateway.admin.audit_log import AuditEntry
from gateway.admin.auth import Viewer

router = APIRouter(tags=["audit"])


@router.get("/whoami")
async def whoami(viewer: Viewer) -> dict[str, str]:
    """The name and role of the token that asks."""
    return {"name": viewer.name, "role": viewer.role}


@router.get("/audit")
async def read_audit(
    viewer: Viewer,
    actor: str | None = None,
    action: str = "",
    target: str | None = None,
    before: AwareDatetime | None = None,
    limit: Annotated[int, Query(ge=1, le=1000)] = 100,
) -> list[AuditEntry]:
    """Who decided or changed what, newest first. `action` matches as a prefix; pass the last `at` as `before`."""
    found = []
    async for entry in viewer.audit.newest_first(before):
        if actor in (None, entry.actor) and target in (None, entry.target) and entry.action.startswith(action):
            found.append(entry)
            if len(found) == limit:
                break
    return found
