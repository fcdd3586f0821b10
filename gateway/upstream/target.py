"""A model at a provider."""

from dataclasses import dataclass

from gateway.config.providers import Provider
from gateway.config.refusals import Refusable, refusals
from gateway.config.root import Config
from gateway.dialects.dialect import Dialect
from gateway.pipeline.refusal import Refusal


@dataclass(slots=True)
class Target:
    name: str
    provider: Provider
    model: str

    @property
    def label(self) -> str:
        return f"{self.name}/{self.model}"

    @property
    def refused(self) -> tuple[Refusable, ...]:
        if (provider := self.provider).api != "openai":  # DeepSeek's host serves Messages too
            return ()
        return refusals(tuple(provider.refuses), provider.base_url, provider.azure, self.model)

    def is_chat_detour(self, config: Config, dialect: Dialect, model: str) -> bool:
        """Whether a client's Chat request for `model` was written for another server than this."""
        return dialect.name == "chat" and (self.name, self.model) != (config.default_providers.get("chat"), model)

    def with_model(self, model: str) -> "Target":
        return Target(self.name, self.provider, model)

    def hide_key(self, data: bytes) -> bytes:
        """Some providers quote the key in their errors. It may also have been sent in one of `headers`."""
        for secret in self.provider.secrets:
            data = data.replace(secret, b"[provider key]")
        return data


def first_target(config: Config, dialect: Dialect, model: str = "") -> Target:
    """Where an unrouted request or a side call goes."""
    name = config.default_providers.get(dialect.name)
    if name is None:
        other_way = ", or a route to one that does not" if model else ": only calls of a model are translated"
        raise Refusal(
            "unsupported_route", f"No provider speaks the {dialect.api} API. Add one under `providers`{other_way}."
        )
    return Target(name, config.providers[name], model)
