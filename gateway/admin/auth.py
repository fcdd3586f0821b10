"""Who is asking the admin API. An endpoint names the least role that it needs as a parameter's type."""

from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple, get_args

from fastapi import Depends, HTTPException, Request

from gateway.admin.audit_log import AuditLog
from gateway.config.keys import Role

if TYPE_CHECKING:
    from gateway.services import Services

_ROLES: tuple[Role, ...] = get_args(Role)


class Actor(NamedTuple):
    name: str
    role: Role
    audit: AuditLog

    async def record(self, action: str, target: str, **detail: Any) -> None:
        """Call it once a change is made. `detail` is JSON with no secret and no content."""
        await self.audit.add(self.name, self.role, action, target, detail)


async def _services(request: Request) -> "Services":
    services: Services = request.app.state.services
    return services


def _at_least(role: Role) -> Callable[[Request], Awaitable[Actor]]:
    async def actor_of(request: Request) -> Actor:
        actor: Actor = request.state.actor
        if _ROLES.index(actor.role) < _ROLES.index(role):
            raise HTTPException(403, f"This needs the role `{role}`; the token `{actor.name}` has `{actor.role}`.")
        return actor

    return actor_of


if TYPE_CHECKING:
    Gateway = Services
else:
    Gateway = Annotated[Any, Depends(_services)]
Viewer = Annotated[Actor, Depends(_at_least("viewer"))]
Approver = Annotated[Actor, Depends(_at_least("approver"))]
Admin = Annotated[Actor, Depends(_at_least("admin"))]
