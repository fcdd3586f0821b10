from gateway.config.policy import Policy
from gateway.pipeline.stage import Stage


class Scrub(Stage):
    name = "scrub"

    def applies(self, policy: Policy) -> bool:
        return False
