from gateway.keys.caller import Caller
from gateway.pipeline.exchange import Exchange
from gateway.pipeline.stage import Stage
from gateway.state.links import digest_text


class Authenticate(Stage):
    name = "authenticate"

    async def on_request(self, exchange: Exchange) -> None:
        headers = exchange.inbound.headers
        credential = headers.get("x-api-key") or headers.get("x-goog-api-key") or headers.get("authorization", "")
        credential = credential.removeprefix("Bearer ")
        exchange.caller = Caller(tenant="~" + digest_text(credential), policy="default", credential=credential)
