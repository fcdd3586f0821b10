import httpx

from gateway.pipeline.attempt import Attempt
from gateway.pipeline.exchange import Exchange
from gateway.pipeline.refusal import AttemptFailed
from gateway.pipeline.stage import Stage
from gateway.upstream.bodies import failure_of, read_body

_MAX_ERROR_BYTES = 2**20


class Upstream(Stage):
    """Makes one call, and returns when its headers have come. The runner's relay reads the rest."""

    name = "upstream"

    async def on_attempt(self, exchange: Exchange, attempt: Attempt) -> None:
        request, target = attempt.request, attempt.target
        attempt.hide_usage |= request.ask_for_usage() and attempt.translator is None
        client_path = exchange.inbound.path
        if attempt.reason == "side":
            client_path = "/v1beta/models/-:generateContent"
        else:
            exchange.headers["x-tidegate-model"] = f"{target.name}/{target.model}"
        path = attempt.dialect.upstream_path(request, client_path)
        try:
            with exchange.client:
                attempt.may_be_billed = True
                attempt.response = response = await self.services.upstream.send(
                    exchange, target, "POST", path, request.document.to_bytes()
                )
                if not response.is_success:
                    attempt.may_be_billed = False
                    body = await read_body(response, _MAX_ERROR_BYTES)
                    raise AttemptFailed("status", f"The provider `{target.name}` answered {attempt.status}.", body)
        except httpx.HTTPError as error:
            failure = failure_of(error, target.name)
            attempt.may_be_billed &= failure.kind != "connect"
            raise failure from error
