"""Slips in a CEL condition that the compiler lets pass."""

import re

from policies.expressions import Expression, ExpressionError

_PATTERNS = re.compile(r"""\.matches\(\s*([rR]'[^']*'|[rR]"[^"]*"|'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")\s*\)""")
_HEADER_NAMES = re.compile(r"""(?<=request\.headers\[['"])[\w-]+|[\w-]+(?=['"] in request\.headers\b(?![\[.]))""")


def check_literals(source: str) -> None:
    for pattern in _PATTERNS.findall(source):  # CEL compiles a pattern only when a call reaches it.
        if pattern[0] not in "rR" and r"\b" in pattern.replace("\\\\", ""):
            raise ValueError(f"CEL reads the `\\b` in {pattern} as a backspace; write r{pattern}")
        try:
            Expression(f"''.matches({pattern})", {}).holds({})
        except ExpressionError:
            raise ValueError(f"{pattern} is not a regular expression in RE2's syntax") from None
    for name in _HEADER_NAMES.findall(source):
        if name != name.lower():
            raise ValueError(f"headers are named in lower case; write `{name.lower()}`")
