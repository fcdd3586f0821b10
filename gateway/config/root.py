"""The whole config."""

import os
from difflib import get_close_matches
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, Self

import platformdirs
from pydantic import Field, SecretStr, ValidationInfo, field_validator, model_validator

from budgets.storage.redis_url import RedisUrl
from gateway.config.budgets import BudgetSettings, check_budgets
from gateway.config.context import check_context
from gateway.config.keys import KeySettings, check_keys
from gateway.config.limits import Limits
from gateway.config.observability import ObservabilitySettings
from gateway.config.policy import DEFAULT, Policy, inherit
from gateway.config.providers import ProviderSettings
from gateway.config.routes import check_routes
from gateway.config.section import ConfigPath, Problem, beside_the_file
from gateway.config.tools import check_tools
from gateway.config.webhooks import WebhookSettings

_SQLITE = "sqlite:///"


class Origin(NamedTuple):
    files: list[Path]
    """The config file, then the files that it reads."""
    digest: str


def _default_data_dir() -> Path:
    return Path(os.environ.get("TIDEGATE_DATA_DIR") or platformdirs.user_data_dir("tidegate")).absolute()


def _check_no_slip_for_default(policies: dict[Any, Any]) -> None:
    """Under a name such as `defaults`, the limits that were meant for every caller would bind none."""
    for name in policies:
        if get_close_matches(str(name).lower(), [DEFAULT], cutoff=0.85):
            raise Problem(f"did you mean `{DEFAULT}`? If not, add `{DEFAULT}: {{}}` beside it", name)


class Config(ObservabilitySettings, WebhookSettings, BudgetSettings, KeySettings, ProviderSettings):
    """Each base holds one feature's top-level keys."""

    _origin: Origin

    data_dir: ConfigPath = Field(default_factory=_default_data_dir)
    """Holds the default database and generated secrets: `TIDEGATE_DATA_DIR`, or the user's data directory."""
    state: str = Field("", repr=False)
    """`sqlite:///file.db` (relative to this file; four slashes: absolute), or a `redis://` URL."""
    state_secret: SecretStr | None = Field(None, min_length=1)
    """Encrypts the edit record and approvals; the same on every replica. Generated into `data_dir` if unset."""
    limits: Limits = Field(default_factory=Limits)
    """Bounds on size, nesting, concurrency and time."""
    policies: dict[str, Policy] = Field({}, validate_default=True)
    """Each starts from `default`, which starts from the built-in values."""

    def model_post_init(self, context: Any, /) -> None:
        source = (context or {}).get("source")
        self._origin = Origin(source.files, source.digest) if source else Origin([], "built-in")

    @property
    def origin(self) -> Origin:
        return self._origin

    @cached_property
    def secrets(self) -> list[str]:
        """Keys and tokens, both the gateway's and the providers'."""
        own = [self.admin_token, *(each.token for each in self.admin_tokens.values())]
        own += [key.secret for key in self.keys.values()]
        held = [secret.decode() for provider in self.providers.values() for secret in provider.secrets]
        return [each.get_secret_value() for each in own if each] + held

    @property
    def state_url(self) -> str:
        return self.state or f"{_SQLITE}{self.data_dir / 'tidegate.db'}"

    @field_validator("state")
    @classmethod
    def _check_state(cls, url: str, info: ValidationInfo) -> str:
        if url.lower().startswith(_SQLITE) and url[len(_SQLITE) :]:
            return f"{_SQLITE}{beside_the_file(Path(url[len(_SQLITE) :]), info)}"
        if not url.lower().startswith("redis"):
            raise ValueError("must be `sqlite:///file.db` or a `redis://` URL")
        RedisUrl.parse(url)
        return url

    @field_validator("policies", mode="before")
    @classmethod
    def _inherit(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        given = {DEFAULT if str(name).lower() == DEFAULT else name: own for name, own in given.items()}
        if DEFAULT not in given:
            _check_no_slip_for_default(given)
        base = given.pop(DEFAULT, None) or {}
        return {DEFAULT: base} | {name: inherit(base, own) for name, own in given.items()}

    @model_validator(mode="after")
    def _check_references(self) -> Self:
        for check in (check_keys, check_routes, check_budgets, check_tools, check_context):
            check(self)
        return self
