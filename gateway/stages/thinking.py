from gateway.config.policy import Policy
from gateway.pipeline.stage import Stage


class Thinking(Stage):
    name = "thinking"

    def applies(self, policy: Policy) -> bool:
        return False
