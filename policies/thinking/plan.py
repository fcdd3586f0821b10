"""Settles a wanted level against the rest of a request, so that the provider has nothing to refuse."""

from collections.abc import Set
from typing import Any, NamedTuple

from policies.thinking.table import Family, Feature, Level, Setting

TINY_OUTPUT = 32
"""An output limit, in tokens, that has room for a label and no more."""


class Stated(NamedTuple):
    """A request's own thinking fields."""

    type: Any
    effort: Any
    budget: Any


class Plan(NamedTuple):
    level: Level
    setting: Setting | None
    """None leaves the request's own thinking fields as they are."""
    remove: frozenset[Feature]
    """Features of the request that must go."""
    lowered_by: str = ""
    """What kept the wanted level from being used."""


def settle(family: Family, wanted: Level | None, features: Set[Feature], max_output_tokens: int | None) -> Plan:
    """With `wanted` None the model keeps its default, and only what would be refused at that default changes."""
    level, lowered_by = wanted or family.default, ""
    setting: Setting | None = getattr(family, level)
    conflicts = family.rejects_while_thinking & features
    if setting is None:
        lowered_by = "model"
    elif level != "off":
        # The caller's code depends on its tools and its output limit, so thinking gives way to them where it can.
        if family.switches_off and (needed := conflicts - {"sampling"}):
            lowered_by = min(needed)
        elif setting.budget and max_output_tokens is not None:
            if max_output_tokens <= family.min_budget:
                lowered_by = "max_output_tokens"
            elif (room := max(max_output_tokens // 2, family.min_budget)) < setting.budget:
                setting = setting.model_copy(update={"budget": room})
    if lowered_by:
        level, setting = "off", family.off
    thinks = level != "off" or not family.switches_off
    remove = conflicts & {"sampling", "forced_tool"} if thinks else frozenset()
    return Plan(level, setting if wanted or lowered_by else None, remove, lowered_by)


def already_says(family: Family, level: Level, stated: Stated) -> bool:
    """Whether a request's own fields mean `level` to this family too, so that its exact budget can stand."""
    setting: Setting | None = getattr(family, level)
    if setting is None or stated.type not in (None, setting.type) or stated.effort not in (None, setting.effort):
        return False
    return stated.budget in (None, setting.budget) or (level != "off" and setting.budget is not None)


def with_own_effort(plan: Plan, family: Family, stated: Stated) -> Plan:
    """For an API whose effort also bounds the answer: to turn thinking off must not put it back to the default."""
    efforts = [each.effort for each in (family.low, family.medium, family.high) if each]
    if plan.setting is None or plan.setting.effort or stated.effort not in efforts:
        return plan
    return plan._replace(setting=plan.setting.model_copy(update={"effort": stated.effort}))


def is_classification(schema: Any, max_output_tokens: int | None) -> bool:
    """Whether the answer can only be a label."""
    return (max_output_tokens is not None and max_output_tokens <= TINY_OUTPUT) or _is_label(schema, schema, 4)


def level_for(complexity: float) -> Level:
    return "off" if complexity < 0.2 else "low" if complexity < 0.5 else "medium" if complexity < 0.8 else "high"


def _is_label(schema: Any, root: Any, depth: int) -> bool:
    if not isinstance(schema, dict) or depth == 0:
        return False
    if "enum" in schema or "const" in schema or schema.get("type") in ("boolean", "BOOLEAN"):
        return True
    if isinstance(reference := schema.get("$ref"), str):
        definitions = root.get("$defs")
        target = definitions.get(reference.removeprefix("#/$defs/")) if isinstance(definitions, dict) else None
        return _is_label(target, root, depth - 1)
    fields = schema.get("properties")
    if not isinstance(fields, dict) or not 0 < len(fields) <= 8:
        return False
    return all(_is_label(each, root, depth - 1) for each in fields.values())
