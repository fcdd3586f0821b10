"""Where calls go."""

import json
import re
from functools import cached_property
from typing import Annotated, Literal, Self
from urllib.parse import urlsplit

from pydantic import Field, SecretStr, field_validator, model_validator

from gateway.config.refusals import Refusable
from gateway.config.section import Problem, Section, Word, nearest
from gateway.dialects.dialect import Api
from policies.thinking.table import Family, Table

_DIALECTS = {
    "openai": {"chat", "responses", "compaction", "embeddings"},
    "anthropic": {"messages"},
    "gemini": {"gemini", "gemini_embeddings"},
}
_FRAMING = ("host", "connection", "content-length", "transfer-encoding")
_HEADER_NAME = re.compile(r"[A-Za-z0-9_.-]+")
_CREDENTIAL_NAME = re.compile(r"(?:authorization|auth|key|token|secret|password)$", re.IGNORECASE)
_SCHEME = re.compile(r"^[A-Za-z-]+ +")
_KEY_HEADERS = {"openai": "authorization", "anthropic": "x-api-key", "gemini": "x-goog-api-key"}


class Timeouts(Section):
    connect_seconds: float = Field(default=5, gt=0)
    """To open a connection, TLS included."""
    first_byte_seconds: float = Field(default=600, gt=0)
    """From the start of a call to the first byte of its body. A whole response is generated in this time."""
    stream_first_byte_seconds: float | None = Field(default=None, gt=0)
    """The same for streams, if it differs. Only a value below `limits.keep_alive_seconds` leaves time to fall back."""
    first_content_seconds: float | None = Field(default=None, gt=0)
    """From a stream's headers to its first text, reasoning or call. Opening events and pings do not count."""
    silence_seconds: float = Field(default=600, gt=0)
    """The longest pause within a body."""


class Breaker(Section):
    failures: int = Field(default=5, gt=0)
    """Failures in a row after which a deployment goes to the end of every fallback list."""
    cooldown_seconds: float = Field(default=30, gt=0)
    """How long it stays there before one request tries it again."""


class Provider(Section):
    api: Annotated[Api, Word]
    """The API that it speaks."""
    base_url: str
    """As its SDK takes it: with `/v1` for `openai`, without for the others. For Azure, the resource's endpoint."""
    api_key: SecretStr | None = None
    """Without it, the first provider of an API gets the caller's own key, and any other gets none."""
    dialects: list[Annotated[Literal["chat", "responses"], Word]] | None = Field(default=None, min_length=1)
    """Narrows `openai`. With `[chat]`, Responses requests are translated."""
    refuses: list[Annotated[Refusable, Word]] = []
    """What to avoid in a Chat request that the gateway adds to, translates or reroutes, beside what is built in."""
    azure: bool = False
    """Azure OpenAI: the key goes in `api-key`, and a model's name is a deployment's."""
    api_version: str | None = Field(default=None, pattern=r"^[\w.-]+$")
    """Selects Azure's dated API, with the deployment in the URL. Without it, Azure's `v1` API is used."""
    headers: dict[str, SecretStr] = {}
    """Sent with every call. A credential among them counts as a [key that the gateway holds](operations.md#tenants)."""
    proxy: SecretStr | None = None
    """The `http://` URL of a proxy, through which every call is tunnelled. By default, `HTTPS_PROXY`."""
    thinking: str | None = None
    """The thinking family of all its models, such as `vllm` or `llama.cpp`. By default the model's name decides."""
    timeouts: Timeouts = Field(default_factory=Timeouts)
    """When a call is given up."""
    retries: int = Field(default=0, ge=0, le=10)
    """Further tries here before falling back. SDKs retry too, and the two multiply."""
    max_retry_wait_seconds: float = Field(default=8, gt=0)
    """The longest wait before a retry. A longer `retry-after` leads to the fallback, or is passed on."""
    breaker: Breaker = Field(default_factory=Breaker)
    """When one of its models counts as unhealthy."""

    @cached_property
    def spoken(self) -> frozenset[str]:
        """The names of the dialects that it takes as they are."""
        if self.dialects is None:
            return frozenset(_DIALECTS[self.api])
        return frozenset({*self.dialects, "embeddings", *(["compaction"] if "responses" in self.dialects else [])})

    @cached_property
    def secrets(self) -> list[bytes]:
        """Its credentials, as they stand in text and in JSON."""
        named = [value for name, value in self.headers.items() if _CREDENTIAL_NAME.search(name)]
        texts = [self.api_key.get_secret_value().removeprefix("Bearer ")] if self.api_key else []
        texts += [_SCHEME.sub("", each.get_secret_value()) for each in named]
        spelled = [(text, (quoted := json.dumps(text)[1:-1]), quoted.replace("/", "\\/")) for text in texts if text]
        return list(dict.fromkeys(each.encode() for spellings in spelled for each in spellings))

    @cached_property
    def holds_key(self) -> bool:
        """Callers share its account. Even a proxy's token in `headers` may stand for a key that the proxy holds."""
        return bool(self.secrets)

    @cached_property
    def key_header(self) -> str:
        return "api-key" if self.azure else _KEY_HEADERS[self.api]

    @cached_property
    def takes_callers_key(self) -> bool:
        return self.api_key is None and self.key_header not in map(str.lower, self.headers)

    @field_validator("base_url")
    @classmethod
    def _check_url(cls, url: str) -> str:
        parts = urlsplit(url.strip())
        if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
            raise ValueError("must be a URL that starts with http:// or https://")
        if parts.query or parts.fragment or parts.username:
            raise ValueError("must hold no query and no credentials; see `api_key`, `headers` and `api_version`")
        return parts.geturl().rstrip("/")

    @field_validator("api_key")
    @classmethod
    def _check_key(cls, key: SecretStr | None) -> SecretStr | None:
        text = key.get_secret_value().strip() if key is not None else None
        if text is not None and not (text and text.isascii() and text.isprintable()):
            raise ValueError("must be one line of ASCII text, and not empty")
        return SecretStr(text) if text else None

    @field_validator("proxy")
    @classmethod
    def _check_proxy(cls, proxy: SecretStr | None) -> SecretStr | None:
        parts = urlsplit(proxy.get_secret_value()) if proxy else None
        if parts and (parts.scheme != "http" or not parts.hostname or parts.port == 0):
            raise ValueError("must be a URL that starts with http://")
        return proxy

    @model_validator(mode="after")
    def _check_options(self) -> Self:
        for option in ("dialects", "refuses", "azure"):
            if getattr(self, option) and self.api != "openai":
                raise Problem("is only for `api: openai`", option)
        if {"max_tokens", "max_completion_tokens"} <= set(self.refuses):
            raise Problem("must leave one name for the output limit", "refuses")
        if self.api_version and not self.azure:
            raise Problem("needs `azure: true`", "api_version")
        for name, value in self.headers.items():
            if not _HEADER_NAME.fullmatch(name) or not value.get_secret_value().isprintable():
                raise Problem("must be a header's name with one line of text", "headers", name)
            if name.lower() in _FRAMING:
                raise Problem("is set by the gateway", "headers", name)
        return self


def _public_apis() -> dict[str, Provider]:
    return {
        "openai": Provider(api="openai", base_url="https://api.openai.com/v1"),
        "anthropic": Provider(api="anthropic", base_url="https://api.anthropic.com"),
        "gemini": Provider(api="gemini", base_url="https://generativelanguage.googleapis.com"),
    }


class ProviderSettings(Section):
    providers: dict[str, Provider] = Field(default_factory=_public_apis)
    """With none: the three public APIs. With any: only those."""
    thinking_families: dict[str, Family] = {}
    """How further models set thinking. They are tried before the bundled families, and replace one of their name."""

    @cached_property
    def thinking_table(self) -> Table:
        return Table(self.thinking_families)

    @cached_property
    def home_providers(self) -> dict[str, str]:
        """By dialect: the first provider of its API, which alone may get a caller's own key."""
        last_first = reversed(self.providers.items())
        return {dialect: name for name, provider in last_first for dialect in _DIALECTS[provider.api]}

    @cached_property
    def default_providers(self) -> dict[str, str]:
        """By dialect: the first provider that speaks it, or else the first of its API."""
        last_first = reversed(self.providers.items())
        return self.home_providers | {dialect: name for name, provider in last_first for dialect in provider.spoken}

    @cached_property
    def shared_apis(self) -> frozenset[str]:
        """Those at which some provider has a held key. Ownership is checked before a request is routed."""
        return frozenset(provider.api for provider in self.providers.values() if provider.holds_key)

    @field_validator("providers")
    @classmethod
    def _default_if_empty(cls, providers: dict[str, Provider]) -> dict[str, Provider]:
        return providers or _public_apis()

    @model_validator(mode="after")
    def _check_providers(self) -> Self:
        for name, provider in self.providers.items():
            if "/" in name:
                raise Problem("a provider's name cannot hold a slash: targets are split there", "providers", name)
            if provider.thinking and provider.thinking not in (families := self.thinking_table.families):
                hint = nearest(provider.thinking, families)
                raise Problem(f"unknown thinking family `{provider.thinking}`; {hint}", "providers", name, "thinking")
        return self
