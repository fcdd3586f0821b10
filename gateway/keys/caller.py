"""Who sent a request."""

from dataclasses import dataclass, field
from typing import Any


@dataclass(slots=True)
class Caller:
    tenant: str = ""
    """Scopes everything that is stored: the key's name, or a digest of the caller's own credential."""
    key: str = ""
    """The Tidegate key's name, if one was used."""
    policy: str = ""
    team: str = ""
    user: str = ""
    attributes: dict[str, Any] = field(default_factory=dict)
    credential: str = field(default="", repr=False)
    """The caller's own provider key, if it sent one. Never a Tidegate key."""
