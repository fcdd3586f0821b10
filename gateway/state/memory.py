"""Conversation memory: what each answered step leaves for the next, on any replica. It holds digests, not text.

A turn is stored under its exact name (system prompt, tools, history and reply), with what the stages remembered.
Shorter links under its reply and its history find it again when the client changed one of the others.
"""

import time
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from budgets.storage.errors import StateUnavailable
from gateway.dialects.view import RequestView
from gateway.pipeline.attempt import Attempt
from gateway.pipeline.exchange import Exchange, Link
from gateway.state.links import Echo, Signature, digest_text, echoes, reply_signatures
from gateway.state.ownership import owner_rows
from gateway.state.store import Entry
from gateway.state.turns import Names, Recalled, Turn, decode, digest_of_user, encode, link_to, owners

if TYPE_CHECKING:
    from gateway.services import Services

ECHOES_TRIED = 4
TURNS_KEPT = 4
"""How many steps back a branch keeps what its stages remembered. Older turns keep only their links."""
ONE_SHOT_SECONDS = 3600
"""Most first answers are never followed up, and no provider's cache would still be warm for them."""

_STALE_TWINS_A_TURN = 8


class Found(NamedTuple):
    turn: Turn
    link: Link
    first_new: int
    """The index of the first message after that turn's request."""
    recalled: Recalled
    is_proven: bool
    """An id or a session ties the request to this turn. Equal text may also be that of another conversation."""
    is_exact: bool = False
    """Tools, system prompt and history are known to be as they were."""


class Memory:
    def __init__(self, services: "Services") -> None:
        self._services = services

    async def find(self, exchange: Exchange, sessions: Sequence[str]) -> tuple[Found | None, list[Turn | None]]:
        """The turn that this request continues, and the latest turn under each session name."""
        store, request, scope = self._services.store, exchange.request, _scope(exchange)
        keys = [scope + "s" + digest_text(session) for session in sessions] if sessions else []
        if previous_id := request.previous_response_id or request.stored_conversation or _plain(request.continuation):
            *rows, row = await store.get_many([*keys, scope + "p" + digest_text(previous_id)])
            turn, first_new = decode(row)[0], len(request.messages) if request.continuation else 0
            found = turn and Found(turn, "response", first_new, await self._recalled(scope, turn), is_proven=True)
            return found, [decode(row)[0] for row in rows]
        if not (last := echoes(request.messages, 1)):
            return None, [decode(row)[0] for row in await store.get_many(keys)] if keys else []
        first, *others = owners(exchange.identity.session, exchange.caller.user)
        history = request.prompt.history_name(last[0].start)
        *rows, row = await store.get_many([*keys, scope + _exact_name(first, request, history, last[0])])
        latest = [decode(row)[0] for row in rows]
        if found := await self._choose(exchange, first, last[0], history, row):
            return await self._one_twin(scope, found), latest
        # The client may have kept part of an interrupted reply, or written an assistant turn of its own.
        searches = [(echo, names) for echo in echoes(request.messages, ECHOES_TRIED) for names in (first, *others)]
        own = {turn.conversation for turn in latest if turn and _is_related(turn, request)}
        for echo, names in searches[1:]:
            history = request.prompt.history_name(echo.start)
            row = await store.get(scope + _exact_name(names, request, history, echo))
            found = await self._choose(exchange, names, echo, history, row)
            if found and (found.is_proven or found.turn.conversation in own):
                return found, latest
            if found and not own:  # a session that is under way takes up no look-alike
                return await self._one_twin(scope, found), latest
        return None, latest

    async def by_session(self, exchange: Exchange, turn: Turn) -> Found:
        prompt, messages = exchange.request.prompt, exchange.request.messages
        # The same request again has nothing new to count, but its edits are made afresh.
        adds_to_it = turn.length < len(messages) and turn.is_a_prefix_of(prompt)
        recalled = await self._recalled(_scope(exchange), turn)
        return Found(turn, "session", turn.length if adds_to_it else 0, recalled, is_proven=True)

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
        scope, signatures = _scope(exchange), reply_signatures(reply)
        ttl = exchange.config.limits.conversation_idle_hours * 3600
        exchange.edits.keep_attempt(attempt)
        edits = await exchange.edits.save(ttl)
        names, *others = owners(identity.session, exchange.caller.user)
        turn, retired = _turn_of(exchange, names, signatures[0], bool(reply.calls), edits)
        links = [] if request.opaque else names.links(turn.history, signatures)
        if reply.stored_ids:
            links.append("p" + digest_text(request.stored_conversation or reply.id))
        if reply.continuation:
            links.append("p" + digest_text(_plain(reply.continuation)))
        if session := exchange.scratch.get("session"):
            links.append("s" + digest_text(session))
        if not (identity.previous or reply.calls or edits or identity.session or reply.stored_ids):
            ttl = min(ttl, ONE_SHOT_SECONDS)
        recalled = {
            name: value for name, value in (exchange.recalled | exchange.remembered).items() if value is not None
        }
        entries = [(turn, links)]
        for names in () if request.opaque or signatures[0].unique else others:
            name, has_twins = names.exact(turn.head, turn.history, signatures[0]), bool(edits) and not turn.is_unique
            entries.append((turn._replace(name=name, has_twins=has_twins), names.links(turn.history, signatures)))
        rows = owner_rows(exchange.caller, _to_own(exchange, attempt)) if reply.stored_ids else []
        for each, links in entries:
            link = link_to(each)
            rows += [(scope + name, link, ttl) for name in links]
            rows.append((scope + each.name, row := encode(link, recalled), ttl))
            if each.has_twins:
                await self._add_twin(scope, each, row, min(ttl, ONE_SHOT_SECONDS))
        await store.put_many(rows + exchange.rows, [scope + name for name in retired] if retired else ())

    async def _choose(
        self, exchange: Exchange, names: Names, echo: Echo, history: str, exact: bytes | None
    ) -> Found | None:
        scope, (turn, recalled) = _scope(exchange), decode(exact)
        if turn:
            is_proven = turn.is_unique or _is_own(exchange, names, turn)
            return Found(turn, "echo", echo.start, recalled, is_proven, is_exact=True)
        links = [names.by_history(history), *map(names.by_reply, echo.signatures)]
        by_history, *by_reply = await self._services.store.get_many([scope + name for name in links])
        replies = [
            (each, turn) for each, row in zip(echo.signatures, by_reply, strict=True) if (turn := decode(row)[0])
        ]
        options: list[tuple[Turn | None, Link]]
        options = [(turn, "echo") for each, turn in replies if each.distinctive or turn.history == history]
        options.append((decode(by_history)[0], "history"))
        options += [(turn, "echo") for _, turn in replies if _is_plausible(turn, exchange.request, echo)]
        for turn, link in options:
            if turn:
                by_an_id = any(each.unique and named is turn for each, named in replies)
                is_proven = _is_own(exchange, names, turn) or by_an_id or (turn.is_unique and turn.history == history)
                return Found(turn, link, echo.start, await self._recalled(scope, turn), is_proven)
        return None

    async def _recalled(self, scope: str, turn: Turn) -> Recalled:
        return decode(await self._services.store.get(scope + turn.name))[1]

    async def _add_twin(self, scope: str, turn: Turn, row: bytes, ttl: float) -> None:
        """Each twin renews the life of all, so those that nobody continued are taken out."""
        store, twins = self._services.store, scope + turn.name
        await store.add(twins, Entry(f"{turn.conversation} {turn.branch} {turn.run}", -turn.at, row), ttl=ttl)
        if stale := await store.entries(twins, low=ttl - turn.at, high=0, limit=_STALE_TWINS_A_TURN):
            await store.remove(twins, *(entry.member for entry in stale))

    async def _one_twin(self, scope: str, found: Found) -> Found:
        """Conversations that went alike are each continued once, the newest first, so that no two share a record."""
        store, twins = self._services.store, scope + found.turn.name
        for entry in await store.claim(twins, due=0, until=1, limit=1) if found.turn.has_twins else ():
            await store.remove(twins, entry.member)
            twin, recalled = decode(entry.value)
            return found._replace(turn=twin, recalled=recalled) if twin else found
        return found


def _scope(exchange: Exchange) -> str:
    return f"turn:{exchange.caller.tenant}:"


def _to_own(exchange: Exchange, attempt: Attempt) -> list[str]:
    """Under the caller's own key, only the response: it needs an owner to be continued."""
    if attempt.target.provider.holds_key:
        return attempt.reply.stored_ids
    return [attempt.reply.id] if exchange.dialect.api in exchange.config.shared_apis else []


def _plain(token: str) -> str:
    """Google's SDK decodes a token, and sends it back in base64's other alphabet."""
    return token.replace("-", "+").replace("_", "/").rstrip("=")


def _is_own(exchange: Exchange, names: Names, turn: Turn) -> bool:
    return names.of_a_session and turn.user == digest_of_user(exchange.caller.user)


def _is_related(turn: Turn, request: RequestView) -> bool:
    """A session's latest turn may instead be that of a helper, such as a guardrail."""
    return turn.is_a_prefix_of(request.prompt) or turn.head == request.prompt.head_name()


def _turn_of(
    exchange: Exchange, names: Names, reply: Signature, called_tools: bool, edits: str
) -> tuple[Turn, list[str]]:
    """With the names of the earlier turns that are now too far back to be kept."""
    request, identity, previous = exchange.request, exchange.identity, exchange.identity.previous
    head, history = request.prompt.head_name(), request.prompt.history_name()
    messages, opaque = request.messages, request.opaque
    # A sub-agent that inherits its parent's history must not retire the turn that the parent waits on.
    own_line = previous and previous.agent == identity.agent and identity.link != "session"
    trail = [*previous.trail, previous.name] if previous and own_line else []
    is_unique = reply.unique or bool(previous and previous.is_unique and identity.is_proven and identity.link == "echo")
    turn = Turn(
        name="t" + digest_text(exchange.id) if opaque else names.exact(head, history, reply),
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
        has_twins=bool(called_tools or edits) and not (is_unique or opaque or identity.session),
        trail=trail[1 - TURNS_KEPT :],
        is_unique=is_unique,
        layer=exchange.edits.layer,
        user=digest_of_user(exchange.caller.user) or (previous.user if previous else ""),
    )
    return turn, trail[: 1 - TURNS_KEPT]


def _exact_name(names: Names, request: RequestView, history: str, echo: Echo) -> str:
    return names.exact(request.prompt.head_name(), history, echo.signatures[0])


def _is_plausible(turn: Turn, request: RequestView, echo: Echo) -> bool:
    """Many conversations have a reply such as "OK", so something else must match too."""
    same_tail = echo.start > 0 and request.messages[echo.start - 1].digest.hex() == turn.tail
    return same_tail or (turn.length == echo.start and turn.head == request.prompt.head_name())
