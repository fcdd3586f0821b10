"""Conversation memory: what each answered step leaves for the next, on any replica. It holds digests, not text.

A turn is stored under its exact name (system prompt, tools, history and reply), with what the stages remembered.
Shorter links under its reply and its history find it again when the client changed one of the others. Many people say
"Hi" and get the same answer, so a name that rests on text alone includes the end user.
"""

import time
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import orjson

from budgets.storage.errors import StateUnavailable
from gateway.dialects import exact_json
from gateway.dialects.view import RequestView
from gateway.pipeline.attempt import Attempt
from gateway.pipeline.exchange import Exchange, Link
from gateway.state.links import Echo, digest_text, echoes, reply_signatures
from gateway.state.ownership import owner_rows
from gateway.state.store import Entry

if TYPE_CHECKING:
    from gateway.services import Services

FORMAT = 1
ECHOES_TRIED = 4
TURNS_KEPT = 4
"""How many steps back a branch keeps what its stages remembered. Older turns keep only their links."""
ONE_SHOT_SECONDS = 3600
"""Most first answers are never followed up, and no provider's cache would still be warm for them."""

_STALE_TWINS_A_TURN = 8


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
    """Nothing in its reply tells it from the same turn of another run that went alike."""
    trail: list[str]


class Found(NamedTuple):
    turn: Turn
    link: Link
    first_new: int
    """The index of the first message after that turn's request."""
    recalled: dict[str, Any]
    is_exact: bool = False
    """Tools, system prompt and history are known to be as they were."""
    is_proven: bool = True
    """An id ties the request to this turn. Equal text may also be that of another person's conversation."""


class Memory:
    def __init__(self, services: "Services") -> None:
        self._services = services

    async def find(self, exchange: Exchange, sessions: Sequence[str]) -> tuple[Found | None, list[Turn | None]]:
        """The turn that this request continues, and the latest turn under each session name."""
        store, request, scope = self._services.store, exchange.request, _scope(exchange)
        user = exchange.caller.user
        keys = [scope + _session_link(session) for session in sessions]
        if previous_id := request.previous_response_id or request.stored_conversation:
            *latest, row = await store.get_many([*keys, scope + "p" + digest_text(previous_id)])
            turn = _decode(row)[0]
            found = Found(turn, "response", 0, await self._recalled(scope, turn)) if turn else None
            return found, [_decode(row)[0] for row in latest]
        candidates = echoes(request.messages, user, 1)
        histories = [request.prompt.history_name(echo.start) for echo in candidates]
        exact = [scope + _exact_name(request, history, candidates[0]) for history in histories]
        rows = await store.get_many(keys + exact) if keys or exact else []
        found = await self._choose(exchange, candidates[0], histories[0], rows[-1]) if candidates else None
        # The client may have kept part of an interrupted reply, or written an assistant turn of its own.
        for echo in echoes(request.messages, user, ECHOES_TRIED)[1:] if candidates and not found else ():
            history = request.prompt.history_name(echo.start)
            row = await store.get(scope + _exact_name(request, history, echo))
            if found := await self._choose(exchange, echo, history, row):
                break
        return found, [_decode(row)[0] for row in rows[: len(keys)]]

    async def by_session(self, exchange: Exchange, turn: Turn, session: str) -> Found:
        prompt, messages = exchange.request.prompt, exchange.request.messages
        continues = 0 < turn.length <= len(messages) and prompt.history_name(turn.length) == turn.history
        name = _session_link(session) if turn.has_twins else turn.name
        recalled = _decode(await self._services.store.get(_scope(exchange) + name))[1]
        # The same request again has nothing new to count, but its edits are made afresh.
        return Found(turn, "session", turn.length % len(messages) if continues else 0, recalled)

    async def save(self, exchange: Exchange, attempt: Attempt) -> None:
        """The answer is paid for by now, so a store that is down only costs a flag."""
        if not exchange.dialect.conversational:
            return
        try:
            await self._save(exchange, attempt)
        except StateUnavailable:
            exchange.flag("memory_unavailable")

    async def _save(self, exchange: Exchange, attempt: Attempt) -> None:
        store, request, reply, identity = self._services.store, exchange.request, attempt.reply, exchange.identity
        user = exchange.caller.user
        scope, signatures, previous = _scope(exchange), reply_signatures(reply, user), identity.previous
        ttl = exchange.config.limits.conversation_idle_hours * 3600
        exchange.edits.keep_attempt(attempt)
        edits = await exchange.edits.save(ttl)
        called_tools, messages = bool(reply.calls), request.messages
        head, history = request.prompt.head_name(), request.prompt.history_name()
        # A sub-agent that inherits its parent's history must not retire the turn that the parent waits on.
        own_line = previous and previous.agent == identity.agent and identity.link != "session"
        trail = [*previous.trail, previous.name] if previous and own_line else []
        opaque = request.opaque
        turn = Turn(
            name="t" + (digest_text(exchange.id) if opaque else _exact(head, history, signatures[0].digest)),
            exchange=exchange.id,
            at=time.time(),
            run=identity.run,
            conversation=identity.conversation,
            branch=identity.branch,
            agent=identity.agent,
            step=identity.step,
            head=head,
            length=len(messages),
            history=history,
            tail=messages[-1].digest.hex() if messages else "",
            called_tools=called_tools,
            edits=edits,
            has_twins=bool(edits or (called_tools and not identity.session)) and not (signatures[0].unique or opaque),
            trail=trail[1 - TURNS_KEPT :],
        )
        links = [] if opaque else ["r" + signature.digest for signature in signatures]
        if not signatures[0].unique and not opaque:
            links.append(_history_link(history, user))
        if reply.stored_ids:
            links.append("p" + digest_text(request.stored_conversation or reply.id))
        if not (previous or called_tools or edits or identity.session or reply.stored_ids):
            ttl = min(ttl, ONE_SHOT_SECONDS)
        link = orjson.dumps([FORMAT, *turn])
        recalled = {
            name: value for name, value in (exchange.recalled | exchange.remembered).items() if value is not None
        }
        rows: list[tuple[str, bytes, float | None]] = [(scope + name, link, ttl) for name in links]
        rows.append((scope + turn.name, whole := b"%b\n%b" % (link, exact_json.dumps(recalled)), ttl))
        if session := exchange.scratch.get("session"):  # a twin would overwrite what is under the turn's name
            rows.append((scope + _session_link(session), whole if turn.has_twins else link, ttl))
        if attempt.target.provider.api_key is not None:
            rows += owner_rows(exchange.caller, reply.stored_ids)
        await store.put_many(rows + exchange.rows, [scope + name for name in trail[: 1 - TURNS_KEPT]])
        if turn.has_twins:
            await self._add_twin(scope + turn.name, turn, whole, min(ttl, ONE_SHOT_SECONDS))

    async def _add_twin(self, twins: str, turn: Turn, row: bytes, ttl: float) -> None:
        """Each twin renews the life of all, so those that nobody continued are taken out."""
        store = self._services.store
        await store.add(twins, Entry(f"{turn.conversation} {turn.branch} {turn.run}", -turn.at, row), ttl=ttl)
        if stale := await store.entries(twins, low=ttl - turn.at, high=0, limit=_STALE_TWINS_A_TURN):
            await store.remove(twins, *(entry.member for entry in stale))

    async def _choose(self, exchange: Exchange, echo: Echo, history: str, exact: bytes | None) -> Found | None:
        scope, request, (turn, recalled) = _scope(exchange), exchange.request, _decode(exact)
        if turn:
            turn, recalled = await self._one_twin(scope, turn) or (turn, recalled)
            return Found(turn, "echo", echo.start, recalled, is_exact=True, is_proven=echo.signatures[0].unique)
        links = [_history_link(history, exchange.caller.user), *("r" + each.digest for each in echo.signatures)]
        by_history, *by_reply = await self._services.store.get_many([scope + name for name in links])
        replies = [(each, _decode(row)[0]) for each, row in zip(echo.signatures, by_reply, strict=True)]
        options: list[tuple[Turn | None, Link, bool]]
        options = [(turn, "echo", each.unique) for each, turn in replies if each.distinctive]
        options.append((_decode(by_history)[0], "history", False))
        options += [(turn, "echo", False) for _, turn in replies if turn and _is_plausible(turn, request, echo)]
        for turn, link, is_proven in options:
            if turn:
                turn, recalled = await self._one_twin(scope, turn) or (turn, await self._recalled(scope, turn))
                return Found(turn, link, echo.start, recalled, is_proven=is_proven)
        return None

    async def _one_twin(self, scope: str, turn: Turn) -> tuple[Turn, dict[str, Any]] | None:
        """Conversations that went alike are each continued once, the newest first, so that no two share a record."""
        store = self._services.store
        for entry in await store.claim(scope + turn.name, due=0, until=1, limit=1) if turn.has_twins else ():
            await store.remove(scope + turn.name, entry.member)
            twin, recalled = _decode(entry.value)
            return (twin, recalled) if twin else None
        return None

    async def _recalled(self, scope: str, turn: Turn) -> dict[str, Any]:
        return _decode(await self._services.store.get(scope + turn.name))[1]


def _scope(exchange: Exchange) -> str:
    return f"turn:{exchange.caller.tenant}:"


def _session_link(session: str) -> str:
    return "s" + digest_text(session)


def _history_link(history: str, user: str) -> str:
    return "h" + (digest_text(f"{history} {user}") if user else history)


def _exact(head: str, history: str, reply: str) -> str:
    return digest_text(head + history + reply)


def _exact_name(request: RequestView, history: str, echo: Echo) -> str:
    return "t" + _exact(request.prompt.head_name(), history, echo.signatures[0].digest)


def _is_plausible(turn: Turn, request: RequestView, echo: Echo) -> bool:
    """Many conversations have a reply such as "OK", so something else must match too."""
    same_tail = echo.start > 0 and request.messages[echo.start - 1].digest.hex() == turn.tail
    return same_tail or (turn.length == echo.start and turn.head == request.prompt.head_name())


def _decode(row: bytes | None) -> tuple[Turn | None, dict[str, Any]]:
    """A row that is missing, damaged or of another format reads as none."""
    if row is None:
        return None, {}
    link, _, recalled = row.partition(b"\n")
    try:
        version, *fields = orjson.loads(link)
        return (Turn(*fields), exact_json.loads_plain(recalled or b"{}")) if version == FORMAT else (None, {})
    except (ValueError, TypeError):
        return None, {}
