import httpx

from budgets.storage.errors import StateUnavailable
from gateway.pipeline.attempt import Attempt
from gateway.pipeline.exchange import Exchange
from gateway.pipeline.refusal import AttemptFailed, Refusal
from gateway.pipeline.stage import Stage
from gateway.state.ownership import claim_made
from gateway.upstream.failures import is_the_deployments_fault, retry_after
from gateway.upstream.response import failure_of, redirected
from gateway.upstream.routing.memo import remember_answer

_MAX_ERROR_BYTES = 2**20


class Upstream(Stage):
    """Makes one call, and returns when its headers have come. The runner's relay reads the rest."""

    name = "upstream"

    async def on_attempt(self, exchange: Exchange, attempt: Attempt) -> None:
        request, target = attempt.request, attempt.target
        if request.stream and "stream_options" not in target.refused:
            attempt.hide_usage |= request.ask_for_usage() and attempt.translator is None
        if attempt.reason == "side":
            client_path, patience = "/v1beta/models/-:generateContent", exchange.scratch.get("side_call_seconds")
        else:
            client_path = exchange.inbound.path
            patience = target.provider.timeouts.stream_first_byte_seconds if request.stream else None
            exchange.headers["x-tidegate-model"] = target.label
        path = attempt.dialect.upstream_path(request, client_path)
        rewritten = attempt.reason == "side" or attempt.translator is not None
        try:
            with exchange.client:
                attempt.may_be_billed = True
                attempt.response = response = await self.services.upstream.send(
                    exchange, target, "POST", path, request.document.to_bytes(), rewritten, patience
                )
                request.document.release_bytes()
                attempt.status = response.status
                if not response.is_success:
                    attempt.may_be_billed = False
                    if response.status < 400:
                        raise redirected(response, target.name)
                    body = target.hide_key(await response.read(_MAX_ERROR_BYTES))
                    raise AttemptFailed("status", f"The provider `{target.name}` answered {attempt.status}.", body)
        except Refusal:
            attempt.may_be_billed = False
            raise
        except httpx.HTTPError as error:
            failure, attempt.may_be_billed = failure_of(error, target.name), False
            if failure.kind != "connect" and attempt.response is None:
                # Nothing says that a model ever ran, and an outage must not use up budgets.
                exchange.flag("cost_unknown", model=target.label)
            raise failure from error

    async def after_attempt(self, exchange: Exchange, attempt: Attempt) -> None:
        if "route" in exchange.scratch and attempt.reason != "side":
            self._note_health(exchange, attempt)
        # Even if the reply broke off: its client may have seen their ids.
        reply = attempt.reply
        if (reply.containers or reply.files or reply.other_objects) and attempt.target.provider.holds_key:
            try:
                await claim_made(self.services.store, exchange.caller, reply, attempt.request.body)
            except StateUnavailable:
                exchange.flag("memory_unavailable")

    def _note_health(self, exchange: Exchange, attempt: Attempt) -> None:
        health = self.services.upstream.health
        if attempt.failure is None and attempt.reply.complete:
            health.succeeded(attempt.target)
            remember_answer(exchange, attempt)
        elif attempt.failure is not None and is_the_deployments_fault(attempt):
            health.failed(attempt.target, retry_after(attempt))
