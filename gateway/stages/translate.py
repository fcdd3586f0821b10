from gateway.config.policy import Policy
from gateway.pipeline.stage import Stage


class Translate(Stage):
    name = "translate"

    def applies(self, policy: Policy) -> bool:
        return False
