"""Reads a dict, a dataclass or a pydantic model as Python prints it. Nothing in it is run."""

import ast
import re
from typing import Any

_MAX_LENGTH = 100_000
_OPENING = re.compile(r"\[?\{'|[A-Z]\w*+\(\w++=|(?P<bare>\w++=)")
_TOKEN = re.compile(
    r"""(?<![A-Za-z])[A-Za-z]*+(?P<string>'(?>(?:[^'\\]+|\\.)*)'?|"(?>(?:[^"\\]+|\\.)*)"?)
    | <[\w.]++:\ (?P<member>[^<>]++)> | (?P<object><[^<>]*+>) | (?<!,)\ (?=\w++=)""",
    re.X,
)


def read_printed(text: str) -> Any:
    """An object with named fields becomes a dict. None for any other text."""
    if len(text) > _MAX_LENGTH or not (opening := _OPENING.match(text)) or (opening["bare"] and "\n" in text):
        return None
    source = _TOKEN.sub(_as_source, text)
    try:
        return _value(ast.parse(f"_({source})" if opening["bare"] else source, mode="eval").body)
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        return None


def _as_source(token: re.Match[str]) -> str:
    """An enum's member is its value, and pydantic parts fields with a space alone. An f-string would parse slowly."""
    return token["string"] or token["member"] or ("..." if token["object"] else ", ")


def _value(node: ast.expr | None) -> Any:
    match node:
        case ast.Constant(value):
            return value
        case ast.UnaryOp(operand=number):  # its sign tells nothing about failure
            return _value(number)
        case ast.List(items) | ast.Tuple(items) | ast.Set(items):
            return list(map(_value, items))
        case ast.Call(ast.Name("set" | "frozenset"), []):
            return []
        case ast.Dict(keys, values):
            return dict(zip(map(str, map(_value, keys)), map(_value, values), strict=True))
        case ast.Call(keywords=fields):  # one without named fields, such as an exception, is still something
            return {field.arg: _value(field.value) for field in fields} or ...
    return None
