from gateway.config.policy import Policy
from gateway.pipeline.stage import Stage


class Reserve(Stage):
    name = "reserve"

    def applies(self, policy: Policy) -> bool:
        return False
