"""Who may call, and who may administer."""

import re
from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import AfterValidator, SecretStr

from gateway.config.section import Problem, Section, Word, nearest

if TYPE_CHECKING:
    from gateway.config.root import Config

Role = Literal["viewer", "approver", "admin"]
MAIN_ADMIN = "admin"
"""The name under which `admin_token` is on record."""


def _check_name(name: str) -> str:
    # Names are joined with colons and slashes in stored keys and URLs, so they hold neither.
    if not re.fullmatch(r"\w[\w.@+-]{0,99}", name):
        raise ValueError("a name is 1 to 100 letters, digits and `_.@+-`, and starts with a letter or digit")
    return name


def _check_secret(secret: SecretStr) -> SecretStr:
    text = secret.get_secret_value().strip()
    if not (text and text.isascii() and text.isprintable()):
        raise ValueError("must be one line of ASCII and not empty, since it is sent in a header")
    return SecretStr(text)


Name = Annotated[str, AfterValidator(_check_name)]
Secret = Annotated[SecretStr, AfterValidator(_check_secret)]


class Key(Section):
    secret: Secret
    """What the client sends as its API key."""
    policy: str = "default"
    """The policy's name."""
    team: Name | None = None
    """The team whose limits it shares."""
    attributes: dict[str, Any] = {}
    """Values that conditions read as `key.<name>`."""


class AdminToken(Section):
    token: Secret
    """Sent as `Authorization: Bearer`."""
    role: Annotated[Role, Word] = "viewer"
    """A `viewer` reads; an `approver` also decides held tool calls; an `admin` may do everything."""


class KeySettings(Section):
    admin_token: Secret | None = None
    """Opens the admin API and the console. Generated into `data_dir` if unset."""
    admin_tokens: dict[Name, AdminToken] = {}
    """Further tokens, each with a role. The audit record shows their names."""
    keys: dict[Name, Key] = {}
    """With any key defined, other callers get 401."""
    require_keys: bool = False
    """Refuses callers without a key even before the first key exists."""


def check_keys(config: "Config") -> None:
    for name, key in config.keys.items():
        if key.policy not in config.policies:
            raise Problem(f"unknown policy; {nearest(key.policy, config.policies)}", "keys", name, "policy")
    if MAIN_ADMIN in config.admin_tokens:
        raise Problem("this name stands for `admin_token`; choose another", "admin_tokens", MAIN_ADMIN)
    places = [(("admin_tokens", name, "token"), each.token) for name, each in config.admin_tokens.items()]
    places += [(("keys", name, "secret"), key.secret) for name, key in config.keys.items()]
    first_use = {config.admin_token: "admin_token"}
    for place, secret in places:
        if secret in first_use:
            raise Problem(f"is the same as `{first_use[secret]}`; each needs a secret of its own", *place)
        first_use[secret] = ".".join(place)
