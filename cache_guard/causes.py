"""The words of a diagnosis."""

from enum import StrEnum
from typing import NamedTuple

from cache_guard.prompt import Path, header_safe_path

BYTES_PER_TOKEN = 4


class Status(StrEnum):
    NEW = "new"
    APPEND = "append"
    REPAIRED = "repaired"
    COMPACTED = "compacted"
    OPAQUE = "opaque"
    MUTATED = "mutated"


class Cause(StrEnum):
    TIMESTAMP = "timestamp"
    RANDOM_ID = "random_id"
    SYSTEM_EDIT = "system_edit"
    TOOL_SET = "tool_set"
    TOOL_ORDER = "tool_order"
    KEY_ORDER = "key_order"
    HISTORY_EDIT = "history_edit"
    HISTORY_DROPPED = "history_dropped"
    MODEL = "model"
    PARAMS = "params"


FIXES = {
    Cause.TIMESTAMP: "Move the time into the newest message, or freeze a system prompt's with cache.freeze_volatile.",
    Cause.RANDOM_ID: "Move the id into the newest message, or freeze a system prompt's with cache.freeze_volatile.",
    Cause.SYSTEM_EDIT: "Keep the system prompt fixed, and put what varies in the newest message.",
    Cause.TOOL_SET: "Send the same tools on every turn, and refuse unwanted calls instead of removing tools.",
    Cause.TOOL_ORDER: "Build the tool list in a fixed order, or leave cache.canonicalize on.",
    Cause.KEY_ORDER: "Serialise JSON keys in a fixed order, or leave cache.canonicalize on.",
    Cause.HISTORY_EDIT: "Leave sent messages as they are, and put what varies after everything that repeats.",
    Cause.HISTORY_DROPPED: "Drop or summarise history rarely and in large steps, not a little on every turn.",
    Cause.MODEL: "Keep one model for a conversation, and give work for another model to a sub-agent.",
    Cause.PARAMS: "Keep this parameter the same for a whole conversation, because it is part of the cache's key.",
}


class Mutation(NamedTuple):
    cause: Cause
    path: Path
    lost_size: int
    """Bytes that were sent before, and that the cache can no longer serve."""

    @property
    def at(self) -> str:
        return header_safe_path(self.path)

    @property
    def fix(self) -> str:
        return FIXES[self.cause]


class Diagnosis(NamedTuple):
    status: Status
    kept_size: int = 0
    """Bytes at the start of the prompt that are as they were."""
    mutation: Mutation | None = None

    def __str__(self) -> str:
        if self.mutation is None:
            return str(self.status)
        return f"{self.status}; cause={self.mutation.cause}; at={self.mutation.at}"


def tokens_in(size: int, whole_size: int, whole_tokens: int) -> int:
    """Tokens in `size` bytes of a prompt: a share of the provider's count for the whole, if there is one."""
    return size * whole_tokens // whole_size if whole_tokens and whole_size else size // BYTES_PER_TOKEN
