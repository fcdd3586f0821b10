"""Drives an exchange through the stages. Only the runner starts an attempt, and it times every stage.

On a crowded worker, requests take the long stages in turn. Code that has just run is in the CPU's caches.
"""

import asyncio
import contextlib
import logging
from collections.abc import Awaitable, Callable, Collection, Sequence
from dataclasses import dataclass
from functools import partial
from time import perf_counter
from typing import TYPE_CHECKING, cast

from budgets.storage.errors import StateUnavailable
from gateway.config.root import Config
from gateway.dialects.dialect import Dialect
from gateway.dialects.questions import question
from gateway.dialects.view import RequestView
from gateway.pipeline import order
from gateway.pipeline.attempt import Attempt
from gateway.pipeline.attempts import Attempts, Candidate
from gateway.pipeline.delivery import deliver, deliver_failure
from gateway.pipeline.exchange import Exchange
from gateway.pipeline.gate import Gate
from gateway.pipeline.refusal import AttemptFailed, ClientGone, Refusal, Skipped
from gateway.pipeline.relay import Relay
from gateway.pipeline.responses import send_refusal, stream_headers
from gateway.pipeline.stage import AskAgain, Stage
from gateway.stages.mask import Mask
from gateway.upstream.target import Target

if TYPE_CHECKING:
    from gateway.services import Services

log = logging.getLogger(__name__)

CLIENT_CLOSED = 499

_SHUTTING_DOWN = "The gateway is shutting down, and `limits.drain_seconds` ran out before this call ended. Try again."
_FAREWELL_SECONDS = 1  # for a client that has stopped reading


Hook = tuple[str, bool, Callable[..., Awaitable[None]]]
"""A stage's name, `gives_way` and method. The interpreter is slow to look them up on objects of many types."""


@dataclass(slots=True)
class Plan:
    """The stages that apply under one policy."""

    request: list[Hook]
    attempt: list[Hook]
    after: list[Stage]
    reply: list[Stage]


class Pipeline:
    def __init__(self, services: "Services", config: Config) -> None:
        self.config = config
        self._services = services
        kinds = dict.fromkeys((*order.REQUEST, *order.ATTEMPT, order.ALWAYS, *order.REPLY))
        self._stages: dict[type[Stage], Stage] = {kind: kind(services, config) for kind in kinds}
        self._first, self._settle = _request_hooks([self._stages[order.REQUEST[0]]]), self._stages[order.ALWAYS]
        self._plans: dict[tuple[object, ...], Plan] = {}

    async def serve(self, exchange: Exchange, begin: "Callable[[Pipeline, Exchange], Awaitable[None]]") -> None:
        """Turns whatever ends the work into a response and a record."""
        try:
            await begin(self, exchange)
        except ClientGone:
            exchange.status = CLIENT_CLOSED
        except asyncio.CancelledError:  # the server's doing, at the end of its drain
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(_FAREWELL_SECONDS):
                    await send_refusal(exchange, Refusal("overloaded", _SHUTTING_DOWN, retry_after=1))
        except Exception as error:
            await send_refusal(exchange, _as_refusal(error, exchange))
        finally:
            exchange.client.close()
            self._services.telemetry.record(exchange)
            exchange.release()

    async def authenticate(self, exchange: Exchange) -> None:
        await _run_request_stages(exchange, self._first)

    async def mask_token_count(self, exchange: Exchange, body: bytes) -> bytes:
        return await cast(Mask, self._stages[Mask]).in_token_count(exchange, body)

    async def run(self, exchange: Exchange) -> None:
        await _run_request_stages(exchange, self._first)
        kind = exchange.caller.policy, exchange.dialect.conversational, exchange.dialect.has_history
        await _run_request_stages(exchange, (plan := self._plan(*kind)).request)
        if exchange.recalled and (lasting := order.LASTING.intersection(exchange.recalled)):
            plan = self._plan(*kind, lasting)
        request = exchange.edits.apply()
        if request.stream and (exchange.dialect.api != "gemini" or b"alt=sse" in exchange.inbound.query):
            exchange.client.expect_stream(partial(stream_headers, exchange), exchange.dialect.keep_alive)
        await self._answer(exchange, plan, request)

    async def ask(self, exchange: Exchange, target: Target, instructions: str, text: str, max_tokens: int) -> str:
        """A stage's own model call, billed to the exchange. Raises `AttemptFailed` or a budget's `Refusal`."""
        dialect, request = question(target.provider.api, target.model, instructions, text, max_tokens)
        asking, plan = exchange.stage, self._plan(exchange.caller.policy, conversational=False, has_history=False)
        try:
            attempt, _ = await self._attempt(exchange, plan, Candidate(target, "side"), dialect, request)
        finally:
            exchange.stage = asking
        if attempt.failure:
            raise attempt.failure
        return attempt.reply.text

    async def _answer(self, exchange: Exchange, plan: Plan, request: RequestView) -> None:
        attempts = Attempts(self._services, exchange, exchange.targets)
        candidate: Candidate | None = attempts.first()
        while candidate:
            try:
                attempt, relay = await self._attempt(exchange, plan, candidate, exchange.dialect, request)
            except Skipped:
                candidate = attempts.instead_of(candidate)
                continue
            if relay is None or attempt.failure:
                with exchange.client:
                    candidate = None if exchange.client.started else await attempts.after(attempt)
                continue
            try:
                with exchange.client:
                    await relay.gate.finish()
            except AskAgain as again:
                exchange.edits.correct(attempt, again.messages, request)
                candidate = Candidate(attempt.target, "correction")
                continue
            finally:
                exchange.timings += relay.gate.timings(exchange.attempts.index(attempt))
            await self._services.memory.save(exchange, attempt)
            with exchange.client:
                return await deliver(exchange, attempt, relay)
        with exchange.client:  # No target is left. The last attempt that was not skipped has failed.
            return await deliver_failure(exchange, attempt, relay)

    async def _attempt(
        self, exchange: Exchange, plan: Plan, candidate: Candidate, dialect: Dialect, request: RequestView
    ) -> tuple[Attempt, Relay | None]:
        attempt = Attempt(candidate.reason, candidate.target, dialect, request.fork(), candidate.standing)
        index, relay = len(exchange.attempts), None
        attempt.request.set_model(candidate.target.model)
        exchange.attempts.append(attempt)
        try:
            for name, gives_way, on_attempt in plan.attempt:
                if gives_way and exchange.client.load.is_crowded:
                    await asyncio.sleep(0)
                exchange.stage, start = name, perf_counter()
                try:
                    await on_attempt(exchange, attempt)
                finally:
                    exchange.timings.append((name, start, perf_counter() - start, index))
            assert attempt.response is not None
            watchers = [(stage.name, watcher) for stage in plan.reply if (watcher := stage.watch(exchange, attempt))]
            gate = attempt.reply.listener = Gate(exchange, watchers)
            attempt.reply.documents = [] if gate.holds_all else None
            relay = Relay(exchange, attempt, dialect.reader(attempt.reply, request, attempt.hide_usage), gate)
            with exchange.client:
                await relay.run(attempt.response)
        except AttemptFailed as failure:
            attempt.failure = failure
        finally:
            if attempt.response is not None:
                attempt.response.close()
            await self._end_attempt(exchange, plan, attempt, index)
        return attempt, relay

    async def _end_attempt(self, exchange: Exchange, plan: Plan, attempt: Attempt, index: int) -> None:
        name, start, _, _ = exchange.timings[-1]
        if attempt.response is not None and name == "upstream":
            exchange.timings[-1] = name, start, perf_counter() - start, index
        exchange.stage, start = self._settle.name, perf_counter()
        try:
            await self._settle.after_attempt(exchange, attempt)
        finally:
            exchange.timings.append((self._settle.name, start, perf_counter() - start, index))
        for stage in plan.after:
            exchange.stage = stage.name
            await stage.after_attempt(exchange, attempt)

    def _plan(self, policy: str, conversational: bool, has_history: bool, lasting: Collection[str] = ()) -> Plan:
        if (plan := self._plans.get(key := (policy, conversational, has_history, lasting))) is None:
            plan = self._plans[key] = self._make_plan(*key)
        return plan

    def _make_plan(self, name: str, conversational: bool, has_history: bool, lasting: Collection[str]) -> Plan:
        policy = self.config.policies[name]
        outside = order.IN_COMPACTION if has_history else order.OUTSIDE_CONVERSATIONS

        def chosen(kinds: Sequence[type[Stage]]) -> list[Stage]:
            stages = [self._stages[kind] for kind in kinds if conversational or kind in outside]
            return [stage for stage in stages if stage.name in lasting or stage.applies(policy)]

        attempt = chosen(order.ATTEMPT)
        after = [stage for stage in attempt if type(stage).after_attempt is not Stage.after_attempt]
        hooks: list[Hook] = [(stage.name, stage.gives_way, stage.on_attempt) for stage in attempt]
        return Plan(
            _request_hooks(chosen(order.REQUEST[1:])), hooks, after, chosen(order.REPLY) if conversational else []
        )


def _request_hooks(stages: list[Stage]) -> list[Hook]:
    return [(stage.name, stage.gives_way, stage.on_request) for stage in stages]


async def _run_request_stages(exchange: Exchange, hooks: list[Hook]) -> None:
    for name, gives_way, on_request in hooks:
        if gives_way and exchange.client.load.is_crowded:
            await asyncio.sleep(0)
        exchange.stage, start = name, perf_counter()
        try:
            await on_request(exchange)
        finally:
            exchange.timings.append((name, start, perf_counter() - start, None))


def _as_refusal(error: Exception, exchange: Exchange) -> Refusal:
    if isinstance(error, Refusal):
        return error
    if isinstance(error, AttemptFailed):
        return error.as_refusal()
    if isinstance(error, StateUnavailable):
        return Refusal("state_unavailable", "The gateway cannot reach its state store. Try again.", retry_after=1)
    log.error("a request failed", exc_info=error, extra={"request": exchange.id, "stage": exchange.stage})
    return Refusal("internal_error", f"The gateway failed. Its log has the cause, under the id {exchange.id}.")
