"""Held tool calls, and a person's decision on them."""

from typing import Annotated, Any, Literal

from fastapi import APIRouter, HTTPException, Query
from pydantic import BaseModel, ConfigDict, Field

from gateway.admin.auth import Actor, Approver, Gateway, Viewer
from gateway.approvals.desk import NotPending, UnknownApproval

router = APIRouter(prefix="/approvals", tags=["approvals"])

_UNKNOWN = "No approval has this id. A record is kept for a day after its time is up."


class Decision(BaseModel):
    model_config = ConfigDict(extra="forbid", str_strip_whitespace=True)

    reason: str = Field(default="", max_length=1000, description="On record. A denial's goes to the agent too.")


@router.get("")
async def list_approvals(
    viewer: Viewer,
    services: Gateway,
    status: Literal["pending", "all"] = "pending",
    limit: Annotated[int, Query(ge=1, le=500)] = 100,
    offset: Annotated[int, Query(ge=0, le=10**6)] = 0,
) -> list[dict[str, Any]]:
    """The pending ones with the most urgent first, or all of the last day with the newest first."""
    return await services.approvals.describe(await services.approvals.listing(status == "pending", limit, offset))


@router.get("/{approval_id}")
async def read_approval(approval_id: str, viewer: Viewer, services: Gateway) -> dict[str, Any]:
    """`arguments` is the exact text that the agent would get. `released` says that it has.

    `client` is `waiting`, `left` (a decision waits for its retry), `answered`, or null once it is too late.
    """
    if (approval := await services.approvals.find(approval_id)) is None:
        raise HTTPException(404, _UNKNOWN)
    return (await services.approvals.describe([approval]))[0]


@router.post("/{approval_id}/approve")
async def approve(
    approval_id: str, approver: Approver, services: Gateway, decision: Decision | None = None
) -> dict[str, Any]:
    """Releases the call, once. 409 if it is no longer pending."""
    return await _decide(services, approver, approval_id, True, decision)


@router.post("/{approval_id}/deny")
async def deny(
    approval_id: str, approver: Approver, services: Gateway, decision: Decision | None = None
) -> dict[str, Any]:
    """Refuses the call, even an approved one that is not yet released. Otherwise 409 if it is no longer pending."""
    return await _decide(services, approver, approval_id, False, decision)


async def _decide(
    services: Gateway, actor: Actor, approval_id: str, approved: bool, decision: Decision | None
) -> dict[str, Any]:
    reason = decision.reason if decision else ""
    try:
        approval = await services.approvals.decide(approval_id, approved, actor.name, reason)
    except UnknownApproval:
        raise HTTPException(404, _UNKNOWN) from None
    except NotPending as error:
        raise HTTPException(409, str(error)) from None
    action, question = "approval.approve" if approved else "approval.deny", approval.question
    await actor.record(action, approval_id, tool=question.tool, run=question.run, reason=reason)
    return (await services.approvals.describe([approval]))[0]
