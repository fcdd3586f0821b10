"""Which tool calls may reach the agent."""

import re
from typing import TYPE_CHECKING, Annotated, Self

from pydantic import Field, field_validator, model_validator

from gateway.config.conditions import check_literals
from gateway.config.globs import Entries, Exclusive, ToolGlobs
from gateway.config.section import Problem, Section, Word, nearest
from policies.expressions import Expression
from policies.tools.names import Names, has_wildcard, may_overlap
from policies.tools.rules import VARIABLES, Action, Check, Rule, ToolRules

if TYPE_CHECKING:
    from gateway.config.root import Config

_NOT_IN_A_PATH = re.compile(r"^\$\.|\[[^]]*]|\.?\*")


class ToolRule(Section):
    tool: ToolGlobs = Field(min_length=1)
    """The tools that the rule is about: a glob, or a list of them."""
    when: str | None = None
    """A CEL condition over `args`, `text`, `tool`, `key`, `user` and `run`. One that cannot be evaluated denies."""
    after: ToolGlobs = []
    """Tools that must have returned without an error in this run."""
    grounded: Entries = []
    """Arguments, as dotted paths, whose values must stand in a user's message or a tool's result."""
    action: Annotated[Action, Word] = "deny"
    """What happens to a call that breaks the rule."""
    message: str = ""
    """Added to what the model, the client and the approver are told."""

    @field_validator("when")
    @classmethod
    def _check_condition(cls, source: str | None) -> str | None:
        if source is not None and not (condition := Expression(source, VARIABLES)).reads and not condition.holds({}):
            raise ValueError("is never true, so the rule can never act")
        check_literals(source or "")
        return source

    @field_validator("grounded")
    @classmethod
    def _check_paths(cls, paths: list[str]) -> list[str]:
        for path in paths:
            if (plain := _NOT_IN_A_PATH.sub("", path).strip(".")) != path:
                example = plain or "amount"
                raise ValueError(f"`{path}` would match no argument; write only names and dots, as in `{example}`")
        return paths

    @model_validator(mode="after")
    def _check_order(self) -> Self:
        if self.action == "deny" and not self.when and (own := set(self.tool) & set(self.after)):
            raise Problem(f"`{min(own)}` would have to run before itself", "after")
        return self

    def build(self) -> Rule:
        when = None if self.when is None else Expression(self.when, VARIABLES)
        return Rule(Names(self.tool), when, Names(self.after), self.grounded, self.action, self.message)


class Tools(Section):
    allow: Annotated[ToolGlobs | None, Exclusive] = None
    """Globs of the only tools that may be called."""
    deny: ToolGlobs = []
    """Globs of tools that may not be called. They add to the default policy's."""
    rules: list[ToolRule] = []
    """Conditions on calls. They add to the default policy's."""
    require: ToolGlobs = []
    """Tools that must have returned without an error before a run's final answer."""
    answers: ToolGlobs = ["final_result", "final_result_*", "final_answer", "StructuredOutput"]
    """Tools whose call is the final answer, for `require` and `phantom_claims`. A list replaces these names."""
    undeclared: Annotated[Check, Word] | None = None
    """For a tool that the request did not declare. Unset: `deny` beside a list, rule or retry, else `flag`."""
    arguments: Annotated[Check, Word] | None = None
    """For arguments that break the tool's own JSON Schema. Unset: as for `undeclared`."""
    phantom_claims: Annotated[Check, Word] = "flag"
    """For an answer that claims to have checked or done something, in a run with no tool call."""
    retries: int = Field(default=0, ge=0, le=10)
    """How often the model is told the rule and asked again before the request is refused. Streams are then buffered."""
    approval_timeout_seconds: float = Field(default=300, gt=0, le=24 * 3600)
    """How long a held call waits for a person. Silence denies."""
    lint: bool = True
    """Records findings about tool definitions, and about errors that say nothing."""

    def build(self) -> ToolRules:
        governs = self.allow is not None or self.deny or self.rules or self.require or self.retries
        usual: Check = "deny" if governs else "flag"
        return ToolRules(
            allow=None if self.allow is None else Names(self.allow),
            deny=Names(self.deny),
            rules=[rule.build() for rule in self.rules],
            require=Names(self.require),
            answers=Names(self.answers),
            undeclared=self.undeclared or usual,
            arguments=self.arguments or usual,
        )

    def why_it_never_returns(self, glob: str) -> str | None:
        if _covers(self.answers, glob):
            return f"`{glob}` gives the final answer (see `answers`), and never counts as returned"
        return self.why_unreachable(glob)

    def why_unreachable(self, glob: str) -> str | None:
        if _covers(self.deny, glob):
            return f"`{glob}` is on the deny list"
        if self.allow is not None and not any(may_overlap(glob, allowed) for allowed in self.allow):
            return f"`{glob}` is not on the allow list ({nearest(glob, self.allow)})"
        return None


def _covers(globs: list[str], glob: str) -> bool:
    return glob in globs or (not has_wildcard(glob) and glob in Names(globs))


def check_tools(config: "Config") -> None:
    """An inherited rule may be idle in one policy, as long as it can act in another."""
    default, *others = (policy.tools for policy in config.policies.values())
    for name, policy in config.policies.items():
        tools, place = policy.tools, ("policies", name, "tools")
        users = [default, *others] if tools is default else [tools]
        own_rules = tools.rules if tools is default else tools.rules[: len(tools.rules) - len(default.rules)]
        for index, rule in enumerate(own_rules):
            for field, why, outcome in (
                ("tool", Tools.why_unreachable, "the rule can never act"),
                ("after", Tools.why_it_never_returns, "the rule can never be met"),
            ):
                for glob in getattr(rule, field):
                    if all(reasons := [why(each, glob) for each in users]):
                        raise Problem(f"{reasons[0]}, so {outcome}", *place, "rules", index, field)
        for glob in tools.require:
            if reason := tools.why_it_never_returns(glob):
                raise Problem(f"{reason}, so no run could end", *place, "require")
