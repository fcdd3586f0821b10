from gateway.config.policy import Policy
from gateway.pipeline.stage import Stage


class Screen(Stage):
    name = "screen"

    def applies(self, policy: Policy) -> bool:
        return False
