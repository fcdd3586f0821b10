"""A policy: everything that the gateway does for one key."""

from typing import Annotated, Any, Literal

from pydantic import Field

from gateway.config.budgets import Budgets
from gateway.config.cache import Cache
from gateway.config.context import Context
from gateway.config.globs import PathGlobs
from gateway.config.injection import Injection, Languages
from gateway.config.limits import InputRules
from gateway.config.output import Output
from gateway.config.pii import Pii
from gateway.config.routes import RoutingPolicy
from gateway.config.section import Word
from gateway.config.tools import Tools

DEFAULT = "default"

_ACCUMULATING = {("tools", "deny"), ("tools", "rules")}
_WHOLE = ("output", "schema")  # two schemas merged key by key would be one that nobody wrote


class Validation(InputRules, Languages):
    pass


class Policy(RoutingPolicy):
    mode: Annotated[Literal["enforce", "observe"], Word] = "enforce"
    """`observe` refuses and changes nothing; it flags what the policy would have done."""
    validation: Validation = Field(default_factory=Validation, alias="validate")
    """What a user's message must be like."""
    injection: Injection = Field(default_factory=Injection)
    """Screening of new user text and tool results."""
    pii: Pii = Field(default_factory=Pii)
    """Personal data and secrets."""
    cache: Cache = Field(default_factory=Cache)
    """Protection of the prompt cache."""
    budgets: Budgets = Field(default_factory=Budgets)
    """Limits on tokens, money, steps and time."""
    tools: Tools = Field(default_factory=Tools)
    """Which tool calls may reach the agent."""
    output: Output = Field(default_factory=Output)
    """Contracts on the reply."""
    context: Context = Field(default_factory=Context)
    """What enters the model's window."""
    passthrough: PathGlobs = []
    """Globs of paths, such as `/v1/files*`, that are forwarded with no guard and no budget."""


def inherit(base: Any, own: Any, place: tuple[str, ...] = ()) -> Any:
    """Maps merge, two lists accumulate, and any other value replaces."""
    if place in _ACCUMULATING:
        base, own = ([each] if isinstance(each, str) else each for each in (base, own))
    if place != _WHOLE and isinstance(base, dict) and (own is None or isinstance(own, dict)):
        names = {str(key).lower(): key for key in base}
        merged = dict(base)
        for key, value in (own or {}).items():
            inherited = merged.pop(names.pop(str(key).lower(), None), None)
            merged[key] = inherit(inherited, value, (*place, str(key).lower()))
        return merged
    if place in _ACCUMULATING and isinstance(base, list) and isinstance(own, list | None):
        # A policy's own entries come first, so that an error's index is that of its own list.
        return [*(own or ()), *base]
    return own
