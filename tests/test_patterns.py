"""Before Python 3.11.5, as in Debian 12, a possessive repeat of a group can match wrongly or never end."""

import importlib
import pkgutil
import re
from re import _parser

import pytest

PACKAGES = ("gateway", "policies", "cache_guard", "budgets")
ONE_CHARACTER = (_parser.LITERAL, _parser.NOT_LITERAL, _parser.IN, _parser.ANY)


def repeats_a_group_possessively(node):
    if not isinstance(node, tuple | list | _parser.SubPattern):
        return False
    if len(node) == 2 and node[0] is _parser.POSSESSIVE_REPEAT:
        body = node[1][2]
        return len(body) != 1 or body[0][0] not in ONE_CHARACTER
    return any(map(repeats_a_group_possessively, node))


def patterns_in(value):
    if isinstance(value := getattr(value, "__self__", value), re.Pattern):
        yield value
    elif isinstance(value, tuple | list | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from patterns_in(item)


@pytest.mark.parametrize(("pattern", "risky"), [("x(?:y(?:ab)*+)?", True), ("(?>(?:ab)*)[ab]++", False)])
def test_the_form_is_recognised(pattern, risky):
    assert repeats_a_group_possessively(_parser.parse(pattern)) is risky


def test_patterns_use_atomic_groups_instead():
    modules = [each.name for name in PACKAGES for each in pkgutil.walk_packages([name], f"{name}.")]
    found = [
        (f"{module}.{name}", pattern)
        for module in modules
        if not module.endswith("__main__")
        for name, value in vars(importlib.import_module(module)).items()
        if not name.startswith("__")
        for pattern in patterns_in(value)
    ]
    assert len(found) > 100
    assert [name for name, each in found if repeats_a_group_possessively(_parser.parse(each.pattern, each.flags))] == []
