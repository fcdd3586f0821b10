from typing import TYPE_CHECKING

from gateway.config.policy import Policy
from gateway.config.root import Config
from gateway.pipeline.exchange import Exchange
from gateway.pipeline.refusal import Refusal
from gateway.pipeline.stage import Stage
from policies.tools.names import quoted

if TYPE_CHECKING:
    from gateway.services import Services


class HostedTools(Stage):
    """A tool that the provider runs has run before any reply shows it, so the lists apply to its declaration."""

    name = "tool_policy"

    def __init__(self, services: "Services", config: Config) -> None:
        super().__init__(services, config)
        self._rules = self.per_policy(lambda policy: policy.tools.build())

    def applies(self, policy: Policy) -> bool:
        return policy.tools.allow is not None or bool(policy.tools.deny)

    async def on_request(self, exchange: Exchange) -> None:
        rules = self._rules[exchange.caller.policy]
        for tool in exchange.request.tool_definitions:
            if tool.members and (denied := next(filter(rules.deny.__contains__, (tool.name, tool.members)), None)):
                message = f"{quoted(denied)} is on the policy's deny list. Remove it from the request's tools."
                exchange.refuse(Refusal("tool_denied", message))
            # Gemini's `google_search` is also written `googleSearch`.
            if tool.hosted and (violation := rules.judge_name(tool.name, tool.name.replace("_", ""))):
                advice = "The provider would run it, where no call can be held. Remove it from the request's tools."
                exchange.refuse(Refusal("tool_denied", f"{violation.message} {advice}"))
