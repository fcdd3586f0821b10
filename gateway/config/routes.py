"""Which model answers."""

import math
from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import BeforeValidator, Field, field_validator

from gateway.config.conditions import check_literals
from gateway.config.globs import Entries, Entry, Exclusive, check_entry
from gateway.config.section import Problem, Section, Word, nearest
from policies.routing.rules import Matcher, condition, never_matching
from policies.routing.targets import SAME_MODEL, Target, members

if TYPE_CHECKING:
    from gateway.config.root import Config

Mode = Literal["off", "low", "medium", "high", "auto", "keep"]


def _check_steps(given: Any) -> Any:
    steps = given if isinstance(given, list) else [given]
    for index, step in enumerate(steps):
        if isinstance(step, dict) and step:
            if not all(type(weight) in (int, float) and 0 < weight < math.inf for weight in step.values()):
                raise Problem("a pool maps each `provider/model` to a weight above 0", index)
        elif not isinstance(step, str):
            raise Problem("must be `provider/model`, or a pool such as `{east/gpt-5: 3, west/gpt-5: 1}`", index)
    for text in members(steps):
        check_entry(text)
    return steps


class Rule(Section):
    name: str | None = Field(default=None, min_length=1, max_length=100)
    """Stands in `x-tidegate-route`, spans and the journal. By default `routes[N]`."""
    model: Entry = "*"
    """A glob over the model that the client asks for."""
    when: str | None = None
    """A CEL condition over `request`, `key` and `run`."""
    to: Annotated[list[str | dict[str, float]], BeforeValidator(_check_steps)] = []
    """Targets in fallback order: `provider/model`, `provider/*` for the client's model, or a map of them to weights."""
    thinking: Annotated[Mode | None, Word] = None
    """Replaces the policy's `thinking`."""
    interrupt: bool = False
    """Checks the rule at every step, so that it can take over a run or let it go, at the cost of the prompt cache."""

    @field_validator("when")
    @classmethod
    def _compiles(cls, source: str | None) -> str | None:
        check_literals(source or "")
        return None if source is None else condition(source).source


class RoutingPolicy(Section):
    """The keys of a policy that choose the model."""

    routes: list[Rule] = []
    """The first match wins. With no match, a request goes to the first provider that speaks its API."""
    models: Annotated[Entries | None, Exclusive] = None
    """Globs of the models, or `provider/model`s, that may be called. They bind fallbacks and filter the model list."""
    thinking: Annotated[Mode, Word] = "keep"
    """The thinking mode where no rule sets one. `keep` leaves it to the client."""
    thinking_header: Annotated[Literal["never", "unless_fixed", "always"], Word] = "unless_fixed"
    """When `x-tidegate-thinking` counts. `unless_fixed`: where the mode would be `keep` or `auto`."""
    classifier: str | None = None
    """The `provider/model` that is asked for `request.complexity`, once a task, in place of the local estimate."""
    classifier_timeout_seconds: float = Field(default=5, gt=0)
    """After this, the local estimate is used."""
    warm_cache_seconds: float = Field(default=300, ge=0)
    """How long after its last step a conversation is taken to have a prompt cache worth staying for."""


def check_routes(config: "Config") -> None:
    """Raises `Problem` for a route that can never act."""
    default = config.policies["default"]
    for name, policy in config.policies.items():
        place = ("policies", name)
        if policy.classifier is not None:
            _check_target(config, policy.classifier, (*place, "classifier"), fixed_model=True)
            check_allowed(policy, policy.classifier, *place, "classifier")
        if policy is not default and policy.routes == default.routes:
            continue  # A narrower list of models may well leave inherited rules idle.
        for index, rule in enumerate(policy.routes):
            _check_rule(config, policy, rule, (*place, "routes", index))
            if rule.name and any(earlier.name == rule.name for earlier in policy.routes[:index]):
                raise Problem(f"`{rule.name}` already names another rule", *place, "routes", index, "name")
        for index, reason in never_matching([Matcher(rule.model, rule.when) for rule in policy.routes]):
            raise Problem(f"this rule can never match: {reason}", *place, "routes", index)


def check_allowed(policy: RoutingPolicy, helper: str, *place: str) -> None:
    """For a model that the gateway itself shows the user's text to."""
    if not Target.parse(helper).allowed_by(policy.models):
        advice = f"add it there, or set `{place[-1]}: null` in that policy"
        raise Problem(f"the `models` of the policy `{place[1]}` do not allow `{helper}`; {advice}", *place)


def _check_rule(config: "Config", policy: RoutingPolicy, rule: Rule, place: tuple[str | int, ...]) -> None:
    if not rule.to and rule.thinking is None:
        raise Problem("a rule needs `to` or `thinking`", *place)
    for index, step in enumerate(rule.to):
        for text in members([step]):
            _check_target(config, text, (*place, "to", index))
    targets = [Target.parse(text) for text in members(rule.to)]
    if targets and not any(each.model == SAME_MODEL or each.allowed_by(policy.models) for each in targets):
        raise Problem("this rule can never act: the policy's `models` allows none of its targets", *place, "to")


def _check_target(config: "Config", text: str, place: tuple[str | int, ...], fixed_model: bool = False) -> None:
    provider, model = Target.parse(text)
    if not model or (fixed_model and model == SAME_MODEL):
        raise Problem(f"`{text}` must be written as `provider/model`", *place)
    if provider not in config.providers:
        raise Problem(f"unknown provider `{provider}`; {nearest(provider, config.providers)}", *place)
