from gateway.config.policy import Policy
from gateway.pipeline.stage import Stage


class Mask(Stage):
    name = "mask"

    def applies(self, policy: Policy) -> bool:
        return False
