from gateway.config.policy import Policy
from gateway.pipeline.stage import Stage


class CacheGuard(Stage):
    name = "cache_guard"

    def applies(self, policy: Policy) -> bool:
        return False
