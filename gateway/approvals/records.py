"""What is asked of a person, and what became of it."""

import dataclasses
import json
import time
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, Literal

FORMAT_VERSION = 1

Status = Literal["pending", "approved", "denied", "expired", "withdrawn"]


@dataclass(frozen=True)
class Question:
    """One held call, as the person who decides sees it."""

    key: str
    user: str
    run: str
    tool: str
    arguments: str
    rules: list[str]


@dataclass(frozen=True)
class Approval:
    id: str
    question: Question
    created_at: float
    expires_at: float
    """Until then it can be decided; once decided, until then its outcome can be collected."""
    decision: Literal["approved", "denied", "withdrawn"] | None = None
    decided_by: str = ""
    decided_at: float | None = None
    reason: str = ""
    collected: bool = False
    """A request has acted on the decision, so it covers no other."""

    @property
    def status(self) -> Status:
        return self.decision or ("pending" if time.time() < self.expires_at else "expired")

    @property
    def is_open(self) -> bool:
        """Whether a request with the same call joins this approval, and needs no new one."""
        return not self.collected and self.decision != "withdrawn" and time.time() < self.expires_at

    def client(self, is_awaited: bool) -> Literal["waiting", "left", "answered"] | None:
        """None once nothing can reach it any more."""
        if self.is_open:
            return "waiting" if is_awaited else "left"
        return "answered" if self.collected else None

    def describe(self) -> dict[str, Any]:
        return {
            "id": self.id,
            "status": self.status,
            **dataclasses.asdict(self.question),
            "created_at": _moment(self.created_at),
            "expires_at": _moment(self.expires_at),
            "decided_by": self.decided_by or None,
            "decided_at": _moment(self.decided_at) if self.decided_at else None,
            "reason": self.reason or None,
            "released": self.collected and self.decision == "approved",
        }

    def to_bytes(self) -> bytes:
        return json.dumps({"version": FORMAT_VERSION, **dataclasses.asdict(self)}).encode()

    @classmethod
    def from_bytes(cls, data: bytes) -> "Approval | None":
        fields = json.loads(data)
        if fields.pop("version") != FORMAT_VERSION:
            return None
        return cls(**{**fields, "question": Question(**fields["question"])})


def _moment(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="seconds")
