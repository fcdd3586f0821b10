"""What is stored of an answered step, and the names that it is stored under.

Many people say "Hi" and get the same answer. So a name that rests on text alone belongs to an owner: a session, an end
user, or else everyone who has the key.
"""

from typing import Any, NamedTuple

import orjson

from gateway.dialects import exact_json
from gateway.dialects.prompt import Prompt
from gateway.state.links import Signature, digest_text

FORMAT = 1

Recalled = dict[str, Any]
"""What the stages remembered."""


class Turn(NamedTuple):
    name: str
    exchange: str
    at: float
    run: str
    conversation: str
    branch: str
    agent: str
    step: int
    head: str
    """A digest of the tools and the system prompt."""
    length: int
    """How many messages its request had."""
    history: str
    tail: str
    called_tools: bool
    edits: str
    """The generation of the edit record that it relies on, if any."""
    has_twins: bool
    """Nothing tells it from the same turn of another conversation that went alike, and the two must stay apart."""
    trail: list[str]
    is_unique: bool = False
    """Its reply or its history holds an id that no other conversation has."""
    user: str = ""
    """A digest of the last end user that its branch named, if any."""
    layer: str = ""
    """The topmost layer of its edits."""

    def is_a_prefix_of(self, prompt: Prompt) -> bool:
        return prompt.history_name(self.length) == self.history

    def is_of_another_user_than(self, user: str) -> bool:
        return self.user not in ("", digest_of_user(user))


class Names(NamedTuple):
    """Those of one owner."""

    prefix: str
    of_a_session: bool = False

    def exact(self, head: str, history: str, reply: Signature) -> str:
        return f"{'' if reply.unique else self.prefix}t{digest_text(head + history + reply.digest)}"

    def by_reply(self, reply: Signature) -> str:
        return f"{'' if reply.unique else self.prefix}r{reply.digest}"

    def by_history(self, history: str) -> str:
        return f"{self.prefix}h{history}"

    def links(self, history: str, signatures: list[Signature]) -> list[str]:
        return [*map(self.by_reply, signatures), *(() if signatures[0].unique else [self.by_history(history)])]


_ANYONES = Names("")


def owners(session: str, user: str) -> list[Names]:
    """The narrowest first. A session's names let users share a run, and a user's let a chat go on in a new session."""
    users = Names(f"u{digest_text(user)}:") if user else _ANYONES
    if not session:
        return [users]
    sessions = f"s{digest_text(session)}:"
    return [*(Names(each, of_a_session=True) for each in dict.fromkeys((sessions + users.prefix, sessions))), users]


def digest_of_user(user: str) -> str:
    return user and digest_text(user)


def link_to(turn: Turn) -> bytes:
    return orjson.dumps([FORMAT, *turn])


def encode(link: bytes, recalled: Recalled) -> bytes:
    return b"%b\n%b" % (link, exact_json.dumps(recalled))


def decode(row: bytes | None) -> tuple[Turn | None, Recalled]:
    """A row that is missing, damaged or of another format reads as none."""
    if row is None:
        return None, {}
    link, _, recalled = row.partition(b"\n")
    try:
        version, *fields = orjson.loads(link)
        return (Turn(*fields), exact_json.loads_plain(recalled or b"{}")) if version == FORMAT else (None, {})
    except (ValueError, TypeError):
        return None, {}
