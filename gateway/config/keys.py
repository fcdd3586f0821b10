"""Who may call."""

from typing import TYPE_CHECKING, Any

from pydantic import SecretStr

from gateway.config.section import Problem, Section, nearest

if TYPE_CHECKING:
    from gateway.config.root import Config


class Key(Section):
    secret: SecretStr
    """What the client sends as its API key."""
    policy: str = "default"
    """The policy's name."""
    attributes: dict[str, Any] = {}
    """Values that conditions read as `key.<name>`."""


class KeySettings(Section):
    admin_token: SecretStr | None = None
    """Opens the admin API and the console. Generated into `data_dir` if unset."""
    keys: dict[str, Key] = {}
    """With any key defined, other callers get 401."""


def check_keys(config: "Config") -> None:
    for name, key in config.keys.items():
        if key.policy not in config.policies:
            raise Problem(f"unknown policy; {nearest(key.policy, config.policies)}", "keys", name, "policy")


def check_exposure(config: "Config", host: str) -> None:
    """Raises `ConfigError` if listening on `host` would lend a provider key to anyone."""
