from gateway.config.policy import Policy
from gateway.pipeline.stage import Stage


class FreezeVolatile(Stage):
    name = "freeze_volatile"

    def applies(self, policy: Policy) -> bool:
        return False
