"""A model at a provider."""

import re
from typing import NamedTuple

from gateway.config.providers import Provider
from gateway.config.root import Config
from gateway.dialects.dialect import Dialect
from gateway.pipeline.refusal import Refusal

_OPENAI_MODEL = re.compile(r"(?:^|[/:.])(?:gpt-\d|o\d)")
_MISTRAL_MODEL = re.compile(r"(?:mi|mini|magi|code|dev)stral", re.IGNORECASE)


class Target(NamedTuple):
    name: str
    provider: Provider
    model: str

    @property
    def label(self) -> str:
        return f"{self.name}/{self.model}"

    @property
    def may_refuse_max_tokens(self) -> bool:
        """On Chat, OpenAI's reasoning models refuse that name, and many compatible servers know no other."""
        if _MISTRAL_MODEL.search(self.model):  # also on Azure, which serves them beside OpenAI's
            return False
        return "max_tokens" in self.provider.refused_fields or bool(_OPENAI_MODEL.search(self.model))

    def hide_key(self, data: bytes) -> bytes:
        """Some providers quote the key in their errors. It may also have been sent in one of `headers`."""
        for secret in self.provider.secrets:
            data = data.replace(secret, b"[provider key]")
        return data


def first_target(config: Config, dialect: Dialect, model: str = "") -> Target:
    """Where an unrouted request or a side call goes."""
    name = config.default_providers.get(dialect.name)
    if name is None:
        raise Refusal(
            "unsupported_route",
            f"No provider speaks the {dialect.api} API. Add one under `providers`, or a route to one that does not.",
        )
    return Target(name, config.providers[name], model)
