"""Where a rule sends a request: targets in fallback order, some of them weighted pools."""

import math
from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase
from typing import NamedTuple

from blake3 import blake3

SAME_MODEL = "*"

Step = str | Mapping[str, float]
"""`provider/model`, or a pool of them with weights."""


class Target(NamedTuple):
    provider: str
    model: str

    @classmethod
    def parse(cls, text: str, requested_model: str = SAME_MODEL) -> "Target":
        provider, _, model = text.partition("/")
        return cls(provider, requested_model if model == SAME_MODEL else model)

    def __str__(self) -> str:
        return f"{self.provider}/{self.model}"

    def allowed_by(self, globs: Sequence[str] | None) -> bool:
        """Each glob names a model or a `provider/model`. None allows every model."""
        if globs is None:
            return True
        return any(fnmatchcase(self.model, glob) or fnmatchcase(str(self), glob) for glob in globs)


def members(steps: Sequence[Step]) -> list[str]:
    return [name for step in steps for name in ([step] if isinstance(step, str) else step)]


def in_order(steps: Sequence[Step], conversation: str) -> list[str]:
    """Spells pools out. The order depends on the conversation alone, so replicas agree without asking each other."""
    return [name for step in steps for name in ([step] if isinstance(step, str) else _ranked(step, conversation))]


def _ranked(pool: Mapping[str, float], conversation: str) -> list[str]:
    # Weighted rendezvous hashing: a change to one member moves only the conversations that it wins or loses.
    def score(name: str) -> float:
        digest = blake3(f"{name}\0{conversation}".encode(errors="replace")).digest(6)
        return pool[name] / math.log((int.from_bytes(digest) + 0.5) / 2**48)

    return sorted(pool, key=score)
