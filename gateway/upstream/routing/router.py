"""One policy's rules, ready to be asked."""

from collections.abc import Iterator, Mapping
from fnmatch import fnmatchcase
from typing import Any, NamedTuple

from budgets.prices import Seller, is_sold_by
from gateway.config.policy import Policy
from gateway.config.root import Config
from gateway.config.routes import Mode, Rule
from gateway.dialects.dialect import Dialect
from gateway.dialects.translation.bridges import reachable
from gateway.dialects.view import MAX_MODEL_LENGTH
from gateway.pipeline.refusal import Refusal
from gateway.upstream.routing.facts import Facts
from gateway.upstream.target import Target, first_target
from policies.expressions import Expression, ExpressionError
from policies.routing import targets as names
from policies.routing.rules import condition
from policies.thinking.plan import level_for
from policies.thinking.table import Level

UNROUTED = "default"


class Choice(NamedTuple):
    label: str
    rule: Rule
    when: Expression | None = None

    @property
    def is_alias(self) -> bool:
        return bool(self.rule.to) and not any(sign in self.rule.model for sign in "*?[")


class Router:
    def __init__(self, config: Config, policy: Policy) -> None:
        self._config, self._policy = config, policy
        self.choices = [
            Choice(rule.name or f"routes[{index}]", rule, condition(rule.when) if rule.when else None)
            for index, rule in enumerate(policy.routes)
        ]
        self.unrouted = Choice(UNROUTED, Rule())

    def candidates(self, model: str, dialect: Dialect) -> list[Choice]:
        """The rules for this model that have a target which the policy allows, in order."""
        return [
            each for each in self.choices if fnmatchcase(model, each.rule.model) and self._fits(each, model, dialect)
        ]

    def winner(self, candidates: list[Choice], facts: Mapping[str, Any], undecided: list[str]) -> Choice:
        """A condition with no answer, as for a header that is not there, does not hold; it joins `undecided`."""
        for choice in candidates:
            try:
                if choice.when is None or choice.when.holds(facts):
                    return choice
            except ExpressionError:
                undecided.append(choice.label)
        return self.unrouted

    def targets(self, choice: Choice, model: str, dialect: Dialect, conversation: str = "") -> list[Target]:
        """In fallback order. Raises a `Refusal` if there is none."""
        if choice.rule.to:
            parsed = dict.fromkeys(
                names.Target.parse(each, model) for each in names.in_order(choice.rule.to, conversation)
            )
            found = [Target(name, self._config.providers[name], each) for name, each in parsed]
        else:
            found = [first_target(self._config, dialect, model)]
        found = [each for each in found if self.allows(each)]
        if not found:
            allowed = ", ".join([*(self._policy.models or ()), *self.aliases(dialect)]) or "none"
            raise Refusal("not_permitted", f"This key may not use the model `{model}`. It may use: {allowed}.")
        if serving := [each for each in found if reachable(dialect.name, each.provider.spoken)]:
            return serving
        raise Refusal(
            "unsupported_route",
            f"No target for `{model}` ({', '.join(each.label for each in found)}) can serve the {dialect.name} API, "
            "even by translation. Use another model or API.",
        )

    def needed(self, choice: Choice, model: str, dialect: Dialect, targets: list[Target]) -> list[Target]:
        """Those of a rule's targets that hold under `mode: observe` too, since the request has nowhere else to go."""
        if not choice.rule.to or dialect.name not in self._config.default_providers:
            return targets
        if model in self.aliases(dialect) and self._is_sent_away(model, dialect) and self.is_made_up(model, dialect):
            return targets
        home = first_target(self._config, dialect, model)
        is_at_home = _is_listed(home) or self._is_priced(home.label, f"{home.name}/")
        return [] if is_at_home else [each for each in targets if each.model == model]

    def is_made_up(self, model: str, dialect: Dialect) -> bool:
        """No price tells of such a model at the provider that unrouted requests go to."""
        unrouted = first_target(self._config, dialect, model)
        return not (self._is_priced(model) or self._is_priced(unrouted.label) or _is_listed(unrouted))

    def allows(self, target: Target) -> bool:
        return names.Target(target.name, target.model).allowed_by(self._policy.models)

    def aliases(self, dialect: Dialect) -> list[str]:
        """The model names that rules define, and that a client of this dialect can use."""
        return list(
            dict.fromkeys(
                each.rule.model for each in self.choices if each.is_alias and any(self._usable(each, dialect))
            )
        )

    def mode(self, choice: Choice, asked: Mode | None) -> Mode:
        """`asked` is the client's header."""
        mode, permits = choice.rule.thinking or self._policy.thinking, self._policy.thinking_header
        permitted = permits == "always" or (permits == "unless_fixed" and mode in ("keep", "auto"))
        return asked if asked and permitted else mode

    def _is_sent_away(self, model: str, dialect: Dialect) -> bool:
        """Whether the rules that name a model show that it is unknown where unrouted requests go."""
        home = first_target(self._config, dialect, model).name
        for rule in (each.rule for each in self.choices if each.is_alias and each.rule.model == model):
            targets = [names.Target.parse(text, model) for text in names.members(rule.to)]
            always_moved = not rule.when and all(each.provider != home for each in targets)
            if always_moved or any(each.model != model for each in targets):
                return True
        return False

    def _is_priced(self, name: str, prefix: str = "") -> bool:
        """A price for all of a provider's models, as `local/*` is, tells of none of them."""
        blanket = {"*", "*/*", *(f"{provider}/*".lower() for provider in self._config.providers)}
        globs = set(map(str.lower, self._config.prices)) - blanket
        return any(glob.startswith(prefix.lower()) and fnmatchcase(name.lower(), glob) for glob in globs)

    def _usable(self, choice: Choice, dialect: Dialect) -> Iterator[bool]:
        for text in names.members(choice.rule.to):
            target = names.Target.parse(text, choice.rule.model)
            spoken = self._config.providers[target.provider].spoken
            yield target.allowed_by(self._policy.models) and reachable(dialect.name, spoken)

    def _fits(self, choice: Choice, model: str, dialect: Dialect) -> bool:
        rule = choice.rule
        if not rule.to or (dialect.has_history and self._policy.models is None):
            return dialect.has_history  # embeddings have no thinking to set
        targets = [names.Target.parse(text, model) for text in names.members(rule.to)]
        # A catch-all that names chat models is not meant for embeddings.
        if not dialect.has_history and rule.model == "*" and any(each.model != model for each in targets):
            return False
        return any(each.allowed_by(self._policy.models) for each in targets)


def _is_listed(target: Target) -> bool:
    seller = Seller(target.provider.api, target.name, target.provider.base_url)
    return len(target.model) <= MAX_MODEL_LENGTH and is_sold_by(seller, target.model)  # its cache keeps the name


def level_of(mode: Mode, facts: Facts) -> Level | None:
    """None leaves thinking to the client."""
    if mode == "auto":
        return "off" if facts["request.classification"] else level_for(facts["request.complexity"])
    return None if mode == "keep" else mode
