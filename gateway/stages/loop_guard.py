from gateway.config.policy import Policy
from gateway.pipeline.stage import Stage


class LoopGuard(Stage):
    name = "loop_guard"

    def applies(self, policy: Policy) -> bool:
        return False
