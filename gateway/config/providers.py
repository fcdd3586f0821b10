"""Where calls go."""

from typing import Annotated

from pydantic import Field, SecretStr

from gateway.config.section import Section, Word
from gateway.dialects.dialect import Api


class Provider(Section):
    api: Annotated[Api, Word]
    """The API that it speaks."""
    base_url: str
    """As its SDK takes it: with `/v1` for `openai`, without for the others."""
    api_key: SecretStr | None = None
    """Without it, the caller's own key is forwarded."""


def _public_apis() -> dict[str, Provider]:
    return {
        "openai": Provider(api="openai", base_url="https://api.openai.com/v1"),
        "anthropic": Provider(api="anthropic", base_url="https://api.anthropic.com"),
        "gemini": Provider(api="gemini", base_url="https://generativelanguage.googleapis.com"),
    }


class ProviderSettings(Section):
    providers: dict[str, Provider] = Field(default_factory=_public_apis)
    """With none: the three public APIs. With any: only those."""
