from typing import TYPE_CHECKING, Any

from budgets.money import to_usd
from cache_guard.breakpoints import Breakpoints
from cache_guard.causes import Cause, Diagnosis, Mutation, Status, tokens_in
from cache_guard.expectation import ADVICE, compare
from cache_guard.fingerprint import Fingerprint, Reading, Trace
from cache_guard.guard import Guard, Inspection
from cache_guard.prompt import header_safe_path, without_data
from cache_guard.repair import Repair, repair_tools
from gateway.accounting.reservation import RESERVATION
from gateway.config.root import Config
from gateway.dialects.caching import CACHING, anatomy_of
from gateway.dialects.clients import latest_summary
from gateway.pipeline.attempt import Attempt
from gateway.pipeline.exchange import Exchange
from gateway.pipeline.refusal import Refusal
from gateway.pipeline.stage import Stage
from gateway.stages.cache_guard.loss import cost_of_missing
from gateway.stages.cache_guard.tool_orders import ToolOrders
from gateway.stages.freeze_volatile import FreezeVolatile
from gateway.state.links import digest_text

if TYPE_CHECKING:
    from gateway.services import Services

_SENT, _RECEIVED, _MENDING = "prefix", "client_prefix", "prefix_mended"
_SUMMARY = "prefix_summary"
_VOLATILE = (Cause.TIMESTAMP, Cause.RANDOM_ID)
_OF_HISTORY = (Cause.HISTORY_DROPPED, Cause.HISTORY_EDIT)


class CacheGuard(Stage):
    """Repairs and diagnoses the prefix that is really sent, and compares it with the cache reads that come back."""

    name = "cache_guard"
    gives_way = True

    def __init__(self, services: "Services", config: Config) -> None:
        super().__init__(services, config)
        self._guard = Guard(anatomy_of)
        self._breakpoints = Breakpoints()
        self._tool_orders = ToolOrders(services.store)

    async def on_attempt(self, exchange: Exchange, attempt: Attempt) -> None:
        request, caching, policy = attempt.request, CACHING[attempt.dialect.name], exchange.policy.cache
        reading = self._guard.read(caching.prompt_of(request))
        reading, edits, diagnosis = await self._inspect(exchange, attempt, reading)
        for path, value in edits.items():
            request.set(path, value)
        if edits:
            exchange.remember(_MENDING, True)
        is_freezing = FreezeVolatile.name in attempt.scratch
        if diagnosis.status is Status.APPEND and is_freezing:
            diagnosis = diagnosis._replace(status=Status.REPAIRED)
        rewritten = diagnosis.mutation and diagnosis.mutation.cause in _OF_HISTORY
        # By its shape alone, a compaction that keeps the opening looks like a step back, and a short one like an edit.
        summarised = _has_a_new_summary(exchange) and (rewritten or diagnosis.status is Status.APPEND)
        if summarised or (rewritten and "context_rebuilt" in exchange.scratch):
            diagnosis = Diagnosis(Status.COMPACTED, diagnosis.kept_size)
        fingerprint = reading.fingerprint()
        exchange.remember(_SENT, (fingerprint._replace(messages=Trace()) if request.opaque else fingerprint).dump())
        exchange.headers["x-tidegate-prefix"] = str(diagnosis)
        details: dict[str, Any] = {"prefix": str(diagnosis.status), "prompt_version": reading.version()}
        attempt.details[self.name], attempt.scratch[self.name] = details, (diagnosis, reading.size)
        if mutation := diagnosis.mutation:
            details.update(
                cause=mutation.cause.value, at=header_safe_path(without_data(mutation.path)), fix=mutation.fix
            )
            exchange.flag("prefix_mutated", mutation.path, cause=mutation.cause.value)
        if policy.on_mutation == "block" and (own := self._clients_mutation(exchange, mutation, is_freezing)):
            exchange.refuse(_refusal(own), own.path)
        if policy.breakpoints == "auto" and not exchange.observing and caching.wants_breakpoints(request):
            terms = caching.terms(request)
            scope, extracts = exchange.caller.tenant, request.get("tool_choice", "type") == "tool"
            places = self._breakpoints.choose(scope, reading, diagnosis, terms, exchange.received_at, extracts)
            caching.mark(request, places)
            details["breakpoints"] = len(places)

    async def after_attempt(self, exchange: Exchange, attempt: Attempt) -> None:
        usage, previous = attempt.reply.usage, exchange.identity.previous
        if not usage or not usage.input_tokens or self.name not in attempt.scratch:
            return
        diagnosis, size = attempt.scratch[self.name]
        if diagnosis.status is Status.OPAQUE:
            return
        found = compare(
            diagnosis,
            lambda: CACHING[attempt.dialect.name].terms(attempt.request),
            size=size,
            input_tokens=usage.input_tokens,
            cached_tokens=usage.cache_read_tokens,
            idle_seconds=exchange.received_at - previous.at if previous else 0.0,
        )
        details = attempt.details[self.name]
        details["outcome"] = str(found.outcome)
        details["expected_tokens"], details["reported_tokens"] = found.expected_tokens, found.reported_tokens
        if found.outcome in ADVICE:
            details["fix"] = ADVICE[found.outcome]
        if found.lost_tokens:
            price = attempt.scratch[RESERVATION].price
            lost_cost = cost_of_missing(found.lost_tokens, price, usage.input_tokens)
            details.update(lost_tokens=found.lost_tokens, lost_usd=to_usd(lost_cost))

    async def _inspect(self, exchange: Exchange, attempt: Attempt, reading: Reading) -> Inspection:
        identity, scope, previous = exchange.identity, exchange.caller.tenant, _recall(exchange, _SENT)
        # Once a branch is repaired it stays so, whatever the policy becomes: to stop would break its prefix.
        mend = bool(exchange.recall(_MENDING)) or (exchange.policy.cache.canonicalize and not exchange.observing)
        if previous and attempt.request.is_partly_stored:
            mended = repair_tools(reading, previous.tools, keys=True) if mend else Repair(reading, {})
            return Inspection(*mended, Diagnosis(Status.OPAQUE))
        if previous and identity.previous and previous.messages.length:
            inspection = self._guard.next_turn(
                reading,
                previous,
                scope=scope,
                mend=bool(mend),
                answered=identity.link != "session",
                blockwise=CACHING[attempt.dialect.name].blockwise,
            )
            forked_agent = inspection.diagnosis.mutation and identity.previous.agent != identity.agent
            if inspection.diagnosis.status is not Status.NEW and not forked_agent:
                return inspection
        reading, edits = await self._like_other_conversations(exchange, reading) if mend else Repair(reading, {})
        if attempt.request.is_partly_stored:
            return Inspection(reading, edits, Diagnosis(Status.OPAQUE))
        diagnosis = self._guard.first_turn(reading, scope=scope, now=exchange.received_at)
        if edits and not diagnosis.mutation:
            diagnosis = diagnosis._replace(status=Status.REPAIRED)
        return Inspection(reading, edits, diagnosis)

    async def _like_other_conversations(self, exchange: Exchange, reading: Reading) -> Repair:
        keys = exchange.policy.cache.canonicalize == "key"
        if len(reading.tools.pieces) < (1 if keys else 2):
            return Repair(reading, {})
        first_seen = await self._tool_orders.first_seen(exchange.caller.tenant, reading.tools, exchange.received_at)
        return repair_tools(reading, first_seen, keys=keys)

    def _clients_mutation(self, exchange: Exchange, sent: Mutation | None, is_freezing: bool) -> Mutation | None:
        """A fallback or a trimmed window breaks the prefix too, but a client is refused only for what it did itself."""
        reading = self._guard.read(CACHING[exchange.dialect.name].prompt_of(exchange.request))
        previous = _recall(exchange, _RECEIVED)
        if previous:
            answered, mend = exchange.identity.link != "session", bool(exchange.policy.cache.canonicalize)
            reading, _, diagnosis = self._guard.next_turn(reading, previous, mend=mend, answered=answered)
            if diagnosis.status is not Status.NEW:
                own = diagnosis.mutation
                frozen = own and sent and own.cause in _VOLATILE and sent.cause not in _VOLATILE and is_freezing
                sent = None if frozen else sent and own
        elif exchange.recall(_SENT):  # the policy has just begun to block, and cannot tell whose change it is
            sent = None
        exchange.remember(_RECEIVED, reading.fingerprint().dump())
        return sent


def _recall(exchange: Exchange, name: str) -> Fingerprint | None:
    stored = exchange.recall(name)
    return Fingerprint.load(stored) if stored else None


def _has_a_new_summary(exchange: Exchange) -> bool:
    if not (exchange.identity.session and (summary := latest_summary(exchange.unseen_messages))):
        return False
    digest = digest_text(summary)
    exchange.remember(_SUMMARY, digest)
    return bool(digest != exchange.recall(_SUMMARY))


def _refusal(mutation: Mutation) -> Refusal:
    return Refusal(
        "prefix_mutated",
        f"This request breaks the prompt cache ({mutation.cause} at {mutation.at}), and would lose about "
        f"{tokens_in(mutation.lost_size, 0, 0):,} cached tokens. {mutation.fix} "
        "It was not sent, because the policy sets cache.on_mutation: block.",
    )
