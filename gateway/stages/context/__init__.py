"""Decides what the model gets to read. Every change is recorded, so that later turns only append to it."""

from typing import TYPE_CHECKING

from gateway.config.policy import Policy
from gateway.config.root import Config
from gateway.pipeline.exchange import Exchange
from gateway.pipeline.stage import Stage
from gateway.stages.context.sources import add_sources
from gateway.stages.context.trimming import trim_results
from gateway.stages.context.window import Summaries, fit_window

if TYPE_CHECKING:
    from gateway.services import Services


class Context(Stage):
    name = "context"

    def __init__(self, services: "Services", config: Config) -> None:
        super().__init__(services, config)
        self._detectors = self.per_policy(lambda policy: policy.injection.detector())
        self._summaries: Summaries = {}

    def applies(self, policy: Policy) -> bool:
        return bool(policy.context.trim or policy.context.window or policy.context.sources)

    async def on_request(self, exchange: Exchange) -> None:
        settings = exchange.policy.context
        if settings.trim:
            await trim_results(exchange, settings.trim)
        if settings.sources:
            await add_sources(exchange, settings, self._detectors[exchange.caller.policy])
        if settings.window and not exchange.request.opaque:
            await fit_window(self.services, exchange, settings.window, self._summaries)
