from gateway.pipeline.exchange import Exchange
from gateway.pipeline.stage import Stage
from gateway.upstream.target import first_target


class Route(Stage):
    name = "route"

    async def on_request(self, exchange: Exchange) -> None:
        exchange.targets = [first_target(self.config, exchange.dialect, exchange.request.model)]
