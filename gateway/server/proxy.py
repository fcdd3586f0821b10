"""The proxy's entry: it makes the exchange, and turns away what no stage should see."""

from collections.abc import Awaitable

from starlette.types import Receive, Scope, Send

from gateway.pipeline.client import Client
from gateway.pipeline.exchange import Exchange
from gateway.pipeline.inbound import Inbound
from gateway.pipeline.refusal import Refusal
from gateway.pipeline.runner import Pipeline
from gateway.server.routes import normalise, policed_dialect, side_dialect
from gateway.server.side_calls import side_call
from gateway.services import Services


class Proxy:
    def __init__(self, services: Services) -> None:
        self._services = services

    def serve(self, scope: Scope, receive: Receive, send: Send) -> Awaitable[None]:
        pipeline = self._services.pipeline
        inbound = Inbound(scope["method"], normalise(scope["path"]), scope["query_string"], scope["headers"])
        dialect = policed_dialect(inbound)
        client = Client(scope, receive, send, pipeline.config.limits, self._services.load)
        exchange = Exchange(pipeline.config, inbound, dialect or side_dialect(inbound), client, side_call=not dialect)
        return pipeline.serve(exchange, self._begin)

    def _begin(self, pipeline: Pipeline, exchange: Exchange) -> Awaitable[None]:
        headers = exchange.inbound.headers
        if len(self._services.load.requests) > exchange.config.limits.max_requests:
            raise Refusal("overloaded", "The gateway is serving too many requests. Try again.", retry_after=1)
        if _is_from_a_page(headers):
            raise Refusal("not_permitted", "Web pages may not call the gateway. Call it from your server.")
        if headers.get("upgrade", "").lower() == "websocket":
            raise Refusal("unsupported_route", "The gateway cannot police a WebSocket. Use HTTP.", status=426)
        return side_call(self._services, pipeline, exchange) if exchange.side_call else pipeline.run(exchange)


def _is_from_a_page(headers: dict[str, str]) -> bool:
    """Desktop programs built on a browser send an origin too, but with a scheme of their own."""
    if origin := headers.get("origin"):
        return origin.lower().startswith(("http:", "https:", "null"))
    return headers.get("sec-fetch-site") in ("cross-site", "same-site")
