"""Decides what the model gets to read. Every change is recorded, so that later turns only append to it."""

from gateway.config.policy import Policy
from gateway.pipeline.exchange import Exchange
from gateway.pipeline.stage import Stage
from gateway.stages.context.sources import add_sources
from gateway.stages.context.trimming import trim_results
from gateway.stages.context.window import fit_window


class Context(Stage):
    name = "context"

    def applies(self, policy: Policy) -> bool:
        return bool(policy.context.trim or policy.context.window or policy.context.sources)

    async def on_request(self, exchange: Exchange) -> None:
        settings = exchange.policy.context
        if settings.trim:
            await trim_results(exchange, settings.trim)
        if settings.sources:
            await add_sources(exchange, settings)
        if settings.window and not exchange.request.opaque:
            await fit_window(self.services, exchange, settings.window)
