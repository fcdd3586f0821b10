from gateway.config.policy import Policy
from gateway.pipeline.stage import Stage


class ToolPolicy(Stage):
    name = "tool_policy"

    def applies(self, policy: Policy) -> bool:
        return False
