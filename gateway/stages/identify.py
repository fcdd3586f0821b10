import contextlib

from budgets.storage.errors import StateUnavailable
from gateway.dialects.clients import (
    Naming,
    asks_for_a_title,
    is_from_the_user,
    media_after_an_answer,
    naming,
    starts_a_run,
)
from gateway.dialects.segments import Segment
from gateway.pipeline.exchange import TRACE, Exchange, new_id, new_run_id
from gateway.pipeline.refusal import Refusal
from gateway.pipeline.stage import Stage
from gateway.stages.mask import Mask
from gateway.state.edit_store import EditRecord
from gateway.state.edits import Edits
from gateway.state.links import digest_text
from gateway.state.memory import Found
from gateway.state.ownership import check_use, echoed_ids, named_objects
from gateway.state.turns import Turn

MAX_RUN_NAME = 200

_ID_LENGTH = 20
_OPENING_SECONDS = 10
_LAST_MESSAGE = "last_message"


class Identify(Stage):
    """Finds the conversation, run and step of a request, and replays the edits of its earlier turns."""

    name = "identify"

    async def on_request(self, exchange: Exchange) -> None:
        identity, caller = exchange.identity, exchange.caller
        identity.run = _named_run(exchange)
        exchange.new_messages = exchange.unseen_messages = exchange.request.messages
        if exchange.dialect.has_history:
            await self._place(exchange)
        if identity.run:
            exchange.headers["x-tidegate-run"] = identity.run
        record = EditRecord(self.services, caller.tenant, caller.user, identity.conversation)
        exchange.edits = Edits(exchange, record)
        if identity.previous and identity.previous.edits:
            await self._replay(exchange, record, identity.previous)
        if exchange.dialect.api in self.config.shared_apis:
            await self._check_ownership(exchange)

    async def _place(self, exchange: Exchange) -> None:
        identity, names = exchange.identity, naming(exchange.inbound.headers)
        identity.session = session = names.session or identity.run
        identity.agent = names.agent
        # Users may share a named run. A session's name may be just a number that each of them has.
        user = exchange.caller.user if names.session else ""
        owner = f"{session} {user}" if user else session
        # Coding agents make small calls of their own, for a title or a safety check, beside the run.
        aside = bool(names.session) and not names.agent and not names.turn and not exchange.request.tools
        title = aside and asks_for_a_title(exchange.request.system)
        sessions = list(dict.fromkeys((f"{session} {names.agent}", f"{session} "))) if session else []
        found, latest = await self._look_up(exchange, sessions, aside, user)
        main = latest[-1] if latest else None
        aside = title or (aside and main is not None and main.called_tools)
        if session and not aside:
            exchange.scratch["session"] = sessions[0]
        identity.conversation = digest_text(owner)[:_ID_LENGTH] if session else new_id()
        identity.branch = exchange.id[:8]
        exchange.remember(TRACE, exchange.callers_span()[0] or None)
        if found and not title:
            _continue(exchange, found)
        previous = identity.previous
        if identity.run and not names.session:
            _tell_tasks_apart(exchange, found)
        if names.session and not (identity.run or names.turn or main or previous):
            identity.run = await self._opening_run(exchange, owner)
        identity.run = identity.run or _find_run(exchange, names, previous, main if names.agent or aside else None)
        if previous and previous.run == identity.run:
            identity.step, identity.starts_run = previous.step + 1, False

    async def _opening_run(self, exchange: Exchange, session: str) -> str:
        """A session's first step and the call for its title come at once, before either has left a turn behind."""
        store, run = self.services.store, new_run_id()
        key = f"opening:{exchange.caller.tenant}:{digest_text(session)}"
        with contextlib.suppress(StateUnavailable):
            if not await store.swap(key, None, run.encode(), _OPENING_SECONDS):
                return (await store.get(key) or run.encode()).decode()
        return run

    async def _look_up(
        self, exchange: Exchange, sessions: list[str], aside: bool, user: str
    ) -> tuple[Found | None, list[Turn | None]]:
        memory = self.services.memory
        try:
            found, latest = await memory.find(exchange, sessions)
            if user:
                latest = [None if turn and turn.is_of_another_user_than(user) else turn for turn in latest]
            own = latest[0] if latest else None
            if found is None and own is not None and not (aside and own.called_tools):
                found = await memory.by_session(exchange, own)
        except StateUnavailable:
            exchange.flag("memory_unavailable")
            return None, []
        return found, latest

    async def _replay(self, exchange: Exchange, record: EditRecord, previous: Turn) -> None:
        with contextlib.suppress(StateUnavailable):
            await record.load()
        exchange.edits.replay(exchange.new_messages, previous.layer)
        if record.generation != previous.edits:
            exchange.flag("edit_record_lost")
            # What was withheld or masked is back in the clear, so the guards must see it again.
            exchange.unseen_messages = exchange.request.messages

    async def _check_ownership(self, exchange: Exchange) -> None:
        """Even under `mode: observe`: this keeps tenants apart, and is no part of a policy."""
        request = exchange.request
        made_here = [each for each in (*request.stored_references, request.stored_conversation) if each]
        options = {key: value for key, value in request.body.items() if key not in request.prompt_keys}
        pieces = [each.value for each in (*request.tools, *request.system, *exchange.unseen_messages)]
        await check_use(self.services.store, exchange.caller, made_here, named_objects([options, *pieces]))
        try:
            await check_use(self.services.store, exchange.caller, [], echoed_ids(options, pieces))
        except StateUnavailable:  # To refuse would stop every such agent for the whole outage.
            exchange.flag("memory_unavailable")


def _named_run(exchange: Exchange) -> str:
    name = exchange.inbound.headers.get("x-tidegate-run", "").strip()
    if len(name) > MAX_RUN_NAME or not (name.isascii() and name.isprintable()):
        raise Refusal("invalid_request", f"`x-tidegate-run` must be at most {MAX_RUN_NAME} printable ASCII characters.")
    if name in (".", ".."):
        raise Refusal("invalid_request", f"`x-tidegate-run` cannot be `{name}`, which no URL could name.")
    return name


def _continue(exchange: Exchange, found: Found) -> None:
    identity, messages, turn = exchange.identity, exchange.request.messages, found.turn
    identity.previous, identity.link, identity.is_proven = turn, found.link, found.is_proven
    exchange.recalled = found.recalled
    if found.first_new:
        exchange.new_messages = messages[found.first_new :]
    # Where the policy only observes, nothing would restore the placeholders, so none may go up.
    if _is_foreign(exchange, turn) or (exchange.observing and Mask.name in exchange.recalled):
        exchange.recalled.pop(Mask.name, None)
        identity.previous = turn._replace(edits="", user="")
        return
    identity.conversation = turn.conversation
    # With no edits to inherit, look-alikes each get a branch of their own for those to come.
    if (found.link != "session" or found.first_new) and (found.is_proven or turn.edits):
        identity.branch = turn.branch
    if found.first_new and (found.is_exact or turn.is_a_prefix_of(exchange.request.prompt)):
        exchange.unseen_messages = messages[turn.length :]


def _is_foreign(exchange: Exchange, turn: Turn) -> bool:
    """A transcript may be passed on, but not the notes and masked values behind it, except in a run that both name."""
    user = exchange.caller.user
    if turn.run == exchange.identity.run or not turn.is_of_another_user_than(user):
        return False
    # Some clients name the user only when they speak, or only before the provider holds the history.
    return bool(user) or (not exchange.request.opaque and _adds_a_message(exchange.new_messages))


def _adds_a_message(new: list[Segment]) -> bool:
    return any(is_from_the_user(each) or media_after_an_answer(new, index) for index, each in enumerate(new))


def _tell_tasks_apart(exchange: Exchange, found: Found | None) -> None:
    """Under a named run. An agent that keeps no history, but writes all its steps into one message, has one task."""
    last = exchange.request.messages[-1:]
    text = "".join(text.value for message in last if message.role == "user" for text in message.texts)
    length, digest = exchange.recall(_LAST_MESSAGE) or (0, "")
    exchange.remember(_LAST_MESSAGE, [len(text), digest_text(text)] if text else None)
    if found and found.link == "session" and not found.first_new:
        exchange.identity.stands_alone = not (0 < length < len(text) and digest_text(text[:length]) == digest)


def _find_run(exchange: Exchange, names: Naming, previous: Turn | None, parent: Turn | None) -> str:
    if names.turn:
        return digest_text(f"{names.session} {names.turn}")[:_ID_LENGTH]
    # A sub-agent in the background stays in its run, although its parent may have begun another.
    is_the_same_sub_agent = previous and names.agent and previous.agent == names.agent
    may_go_on = is_the_same_sub_agent or not parent
    if previous and may_go_on and not _starts_a_run(exchange.new_messages):
        return previous.run
    return parent.run if parent else new_run_id()


def _starts_a_run(new: list[Segment]) -> bool:
    """Of the messages since the last reply."""
    seen_other = False  # an assistant message at the very end is a prefill
    for index in reversed(range(len(new))):
        if new[index].role == "assistant" and seen_other:
            return False
        if starts_a_run(new, index):
            return True
        seen_other |= new[index].role != "assistant"
    return False
