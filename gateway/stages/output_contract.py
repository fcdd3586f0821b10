from gateway.config.policy import Policy
from gateway.pipeline.stage import Stage


class OutputContract(Stage):
    name = "output_contract"

    def applies(self, policy: Policy) -> bool:
        return False
