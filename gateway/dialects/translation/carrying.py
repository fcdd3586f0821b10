"""What every request translation needs: a record of what was left behind, and a way to refuse."""

import hashlib
import re
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any

OWN_MARK = "tidegate"
"""Marks reasoning and item ids that a translation made, which no provider would accept as its own."""

MAX_DROPPED_NAMES = 32

_UNSAFE_IN_NAME = re.compile(r"[^A-Za-z0-9_.-]")
_PLAIN_USER = re.compile(r"[A-Za-z0-9_.-]{1,64}")


class Untranslatable(ValueError):
    """The request means something that the target's API cannot express."""

    def __init__(self, what: str) -> None:
        super().__init__(f"`{safe_name(what)}` cannot be carried over")


@dataclass(slots=True)
class Carried:
    """A request in the target's dialect. Its thinking level is not in it yet: how to say that depends on the model."""

    body: dict[str, Any] = field(default_factory=dict)
    dropped: set[str] = field(default_factory=set)
    """Names of what has no counterpart, safe to put in a header."""

    def drop(self, name: str) -> None:
        if len(self.dropped) < MAX_DROPPED_NAMES:
            self.dropped.add(safe_name(name))

    def drop_others(self, holder: Any, handled: Collection[str], prefix: str = "") -> None:
        """Records each field of `holder` that is set and that the caller does not handle."""
        for key, value in holder.items() if isinstance(holder, dict) else ():
            if key not in handled and value is not None and value != [] and value != {}:
                self.drop(prefix + key)

    def copy(self, source: dict[str, Any], *keys: str) -> None:
        self.body |= present(source, *keys)


def refuse_any(source: dict[str, Any], keys: Collection[str]) -> None:
    for key in keys:
        if source.get(key):
            raise Untranslatable(key)


def safe_name(name: str) -> str:
    return _UNSAFE_IN_NAME.sub("_", name[:64])


def user_id(user: str) -> str:
    """OpenAI refuses a long id, such as Claude Code's, and Anthropic an email address. A digest serves as well."""
    return user if _PLAIN_USER.fullmatch(user) else hashlib.sha256(user.encode(errors="replace")).hexdigest()


def present(source: dict[str, Any], *keys: str) -> dict[str, Any]:
    return {key: source[key] for key in keys if source.get(key) is not None}


def blocks_of(content: Any) -> list[dict[str, Any]]:
    """Content as a list of blocks, so that a string and a lone text block translate alike."""
    if content is None or isinstance(content, str):
        return [{"type": "text", "text": content}] if content else []
    if not isinstance(content, list) or not all(isinstance(block, dict) for block in content):
        raise Untranslatable("content")
    return content


def text_part(text: Any) -> dict[str, Any]:
    if not isinstance(text, str):
        raise Untranslatable("text")
    return {"type": "text", "text": text}
