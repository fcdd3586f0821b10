from gateway.config.policy import Policy
from gateway.pipeline.stage import Stage


class Context(Stage):
    name = "context"

    def applies(self, policy: Policy) -> bool:
        return False
