"""Where events are sent."""

import base64
from fnmatch import fnmatchcase
from typing import Annotated, Literal, Self, get_args
from urllib.parse import urlsplit

from pydantic import Field, SecretStr, field_validator, model_validator

from gateway.config.observability import AlertKind
from gateway.config.section import Problem, Section, Word, nearest

EVENT_TYPES = (
    *("run.stopped", "budget.warning", "budget.exhausted"),
    *("approval.requested", "approval.decided", "approval.expired", "approval.withdrawn"),
    *(f"alert.{kind}" for kind in get_args(AlertKind)),
)
_MIN_SECRET_BYTES = 16


class Webhook(Section):
    url: SecretStr
    """Where each event is posted."""
    secret: SecretStr | None = None
    """Signs each event (Standard Webhooks): `whsec_` and base64. Only `format: slack` can do without."""
    format: Annotated[Literal["json", "slack"], Word] = "json"
    """`json` is `{type, timestamp, data}`; `slack` is a `{text}` for an incoming webhook."""
    events: list[Annotated[str, Word]] = Field(default=["*"], min_length=1)
    """The types to send, as globs, such as `budget.*`."""

    @field_validator("url")
    @classmethod
    def _check_url(cls, url: SecretStr) -> SecretStr:
        parts = urlsplit(text := url.get_secret_value().strip())
        if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
            raise ValueError("must be an http:// or https:// URL")
        return SecretStr(text)

    @field_validator("events")
    @classmethod
    def _check_events(cls, globs: list[str]) -> list[str]:
        for index, glob in enumerate(globs):
            if not any(fnmatchcase(type, glob) for type in EVENT_TYPES):
                raise Problem(f"matches no event; {nearest(glob, EVENT_TYPES)}", index)
        return globs

    @model_validator(mode="after")
    def _check_secret(self) -> Self:
        if (self.secret or self.format == "json") and len(self.signing_key) < _MIN_SECRET_BYTES:
            advice = 'make one with `echo "whsec_$(openssl rand -base64 32)"`'
            raise Problem(f"must be `whsec_` and {_MIN_SECRET_BYTES} or more bytes in base64; {advice}", "secret")
        return self

    @property
    def signing_key(self) -> bytes:
        text = self.secret.get_secret_value().strip().removeprefix("whsec_").rstrip("=") if self.secret else ""
        try:
            return base64.b64decode(text + "=" * (-len(text) % 4), validate=True)
        except ValueError:
            return b""


class WebhookSettings(Section):
    webhooks: list[Webhook] = []
    """Endpoints that are told of stopped runs, budgets, approvals and alerts."""

    @field_validator("webhooks")
    @classmethod
    def _check_distinct(cls, webhooks: list[Webhook]) -> list[Webhook]:
        urls = [webhook.url for webhook in webhooks]
        for index, url in enumerate(urls):
            if url in urls[:index]:
                raise Problem("is given twice; list all its `events` in one entry", index, "url")
        return webhooks
