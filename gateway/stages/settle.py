from gateway.pipeline.attempt import Attempt
from gateway.pipeline.exchange import Exchange
from gateway.pipeline.stage import Stage


class Settle(Stage):
    name = "settle"

    async def after_attempt(self, exchange: Exchange, attempt: Attempt) -> None:
        attempt.usage = attempt.reply.usage
