"""Judges one tool call against a policy's lists and rules."""

import json
from collections.abc import Callable, Collection, Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from types import MappingProxyType
from typing import Any, Literal, NamedTuple

from policies.expressions import Expression, ExpressionError
from policies.schemas import UnreadableJson, UnusableSchema, leaves, read_json, schema_from_json
from policies.tools.grounding import is_declared, is_grounded, values_at
from policies.tools.names import Names, has_wildcard, quoted

Action = Literal["deny", "approve", "flag"]
Check = Literal["off", "flag", "deny"]

VARIABLES: Mapping[str, type] = {
    "args": object,
    "text": str,
    "tool": str,
    "key": dict,
    "user": str,
    "run.step": int,
    "run.tool_calls": int,
    "run.returned": list,
}


class Call(NamedTuple):
    name: str
    """With its namespace, if it has one: `billing.refund`."""
    arguments: str
    free_form: bool = False
    declared: bool = True
    schema: bytes | None = None
    """The JSON text of the schema that the request gave for this tool."""


class Run(NamedTuple):
    """What the rules may know of the run so far."""

    key: Mapping[str, Any] = MappingProxyType({})
    user: str = ""
    step: int = 1
    tool_calls: int = 0
    returned: Collection[str] = ()
    """The tools that have returned without an error."""
    sources: Callable[[], Iterable[Container[str]]] = tuple
    """Gives the marks of each user text and tool result."""


class Violation(NamedTuple):
    action: Action
    rule: str
    """`allow`, `deny`, `undeclared`, `arguments`, `require`, or `rules[2]`."""
    message: str
    """Names the tool and the rule, and never an argument's value: the client and the journal both get it."""


@dataclass(frozen=True)
class Rule:
    """Acts on a call to `tools` for which `when` holds; with `after` or `grounded`, only if one of those is unmet."""

    tools: Names
    when: Expression | None = None
    after: Names = field(default_factory=lambda: Names(()))
    grounded: Sequence[str] = ()
    action: Action = "deny"
    message: str = ""

    def objection(self, call: Call, arguments: Any, run: Run) -> str | None:
        if self.when and not self.when.holds(_variables(call, arguments, run)):
            return None
        if missing := self.after.missing_from(run.returned):
            return f"may be called only after {_listed(missing)} returned without an error in this run"
        for path in self.grounded:
            values = [arguments] if call.free_form else list(values_at(arguments, path))
            if not values and self._is_misspelt(path, call):
                return f"has no argument {quoted(path)}, which the rule wants grounded: correct the policy"
            if not is_grounded(values, run.sources()):
                return f"was given a value for {quoted(path)} that stands in no user message and no tool result"
        if self.after or self.grounded:
            return None
        verdict = {"deny": "may not be called", "approve": "needs approval", "flag": "is flagged"}[self.action]
        return f"{verdict} when `{self.when.source}`" if self.when else verdict

    def _is_misspelt(self, path: str, call: Call) -> bool:
        """Such a rule would pass every call. One that covers several tools may name arguments that some lack."""
        if len(self.tools.globs) > 1 or has_wildcard(self.tools.globs[0]) or not call.schema:
            return False
        return not is_declared(path, json.loads(call.schema))


@dataclass(frozen=True)
class ToolRules:
    allow: Names | None = None
    deny: Names = field(default_factory=lambda: Names(()))
    rules: Sequence[Rule] = ()
    require: Names = field(default_factory=lambda: Names(()))
    answers: Names = field(default_factory=lambda: Names(()))
    """The tools through which a framework takes the final answer."""
    undeclared: Check = "deny"
    arguments: Check = "deny"

    @cached_property
    def can_stop_calls(self) -> bool:
        # Even a rule that only flags denies a call for which it cannot be evaluated.
        return self.allow is not None or bool(self.deny or self.rules) or "deny" in (self.undeclared, self.arguments)

    @cached_property
    def reads_results(self) -> bool:
        """Whether `Run.returned` is needed."""
        conditions = [rule.when.reads for rule in self.rules if rule.when]
        ordered = any(rule.after for rule in self.rules)
        return bool(self.require) or ordered or any("run.returned" in reads for reads in conditions)

    @cached_property
    def grounds_values(self) -> bool:
        """Whether `Run.sources` is needed."""
        return any(rule.grounded for rule in self.rules)

    def judge_name(self, name: str, *other_spellings: str) -> Violation | None:
        if self.deny and any(each in self.deny for each in (name, *other_spellings)):
            return Violation("deny", "deny", f"{quoted(name)} is on the policy's deny list.")
        if self.allow is not None and not any(each in self.allow for each in (name, *other_spellings)):
            allowed = _listed(self.allow.globs) or "no tool"
            return Violation("deny", "allow", f"{quoted(name)} is not on the policy's allow list, which has {allowed}.")
        return None

    def judge(self, call: Call, run: Run) -> list[Violation]:
        """Everything that is wrong with the call. It may go ahead if nothing denies it and each approval is given."""
        if unlisted := self.judge_name(call.name):
            return [unlisted]
        violations = []
        if not call.declared and self.undeclared != "off":
            message = f"{quoted(call.name)} is not among the request's tools."
            violations.append(Violation(self.undeclared, "undeclared", message))
        rules = [(f"rules[{index}]", rule) for index, rule in enumerate(self.rules) if call.name in rule.tools]
        if rules or self.arguments != "off":
            violations.extend(self._judge_arguments(call, rules, run))
        return violations

    def judge_answer(self, run: Run) -> Violation | None:
        """What is wrong with giving the final answer now."""
        if self.require and (missing := self.require.missing_from(run.returned)):
            message = f"{_listed(missing)} must be called, and return without an error, before the final answer."
            return Violation("deny", "require", message)
        return None

    def _judge_arguments(self, call: Call, rules: list[tuple[str, Rule]], run: Run) -> Iterator[Violation]:
        try:
            arguments = call.arguments if call.free_form else read_json(call.arguments.strip() or "{}")
        except UnreadableJson as error:
            # The agent's parser may accept what the rules could not read, so no rule is passed this way.
            action: Action = "deny" if rules or self.arguments == "deny" else "flag"
            yield Violation(action, "arguments", f"The arguments of {quoted(call.name)} are not valid JSON: {error}.")
            return
        if call.schema and not call.free_form and self.arguments != "off":
            try:
                if problems := schema_from_json(call.schema).problems(arguments):
                    message = f"The arguments of {quoted(call.name)} break its schema: {'; '.join(problems)}."
                    yield Violation(self.arguments, "arguments", message)
            except UnusableSchema as error:
                yield Violation("flag", "arguments", f"The schema of {quoted(call.name)} cannot be checked: {error}.")
        for label, rule in rules:
            name = quoted(call.name)
            try:
                if objection := rule.objection(call, arguments, run):
                    yield Violation(rule.action, label, f"{name} {objection}. {rule.message}".strip())
            except ExpressionError as error:
                condition = rule.when.source if rule.when else ""
                yield Violation("deny", label, f"`{condition}` could not be evaluated for {name}: {_cause(error)}.")


def _variables(call: Call, arguments: Any, run: Run) -> dict[str, Any]:
    return {
        "args": arguments,
        "text": " ".join(leaf for leaf in leaves(arguments) if isinstance(leaf, str)),
        "tool": call.name,
        "key": run.key,
        "user": run.user,
        "run.step": run.step,
        "run.tool_calls": run.tool_calls,
        "run.returned": sorted(run.returned),
    }


def _cause(error: ExpressionError) -> str:
    """The runtime's own words can quote an argument."""
    if "not found" in str(error).lower() or "no such" in str(error).lower():
        return "a field that it reads is missing"
    return "a value is not of the kind that it expects"


def _listed(names: Iterable[str]) -> str:
    return ", ".join(map(quoted, names))
