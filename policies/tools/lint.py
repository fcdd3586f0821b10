"""Advice on tool definitions that make a model choose or call badly."""

import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from policies.schemas import UnreadableJson, leaves, read_json
from policies.tools.names import quoted
from policies.tools.results import reads_as_error

MAX_TOOLS = 20

_BOUNDS = {
    "string": {"maxlength", "pattern", "format"},
    "integer": {"maximum", "exclusivemaximum"},
    "number": {"maximum", "exclusivemaximum"},
    "array": {"maxitems"},
    "object": {"properties", "maxproperties"},
}
_EMPTY_WORDS = frozenset(
    re.findall(
        r"\w+",
        "a an the error errors exception failed failure fail occurred has something went wrong unknown unexpected "
        "internal server tool call request please try again later while running none null oops sorry "
        "ошибка произошла неизвестная внутренняя что то пошло не так сбой удалось",
    )
)


class ToolDefinition(NamedTuple):
    name: str
    description: str = ""
    schema: Any = None
    """The JSON Schema of its arguments; None for a tool that takes free-form text."""


class Advice(NamedTuple):
    code: str
    """`too_many_tools`, `missing_description`, `unbounded_schema` or `uninformative_error`."""
    tool: str
    """Empty where the advice is about the whole list."""
    message: str


def lint_tools(tools: Sequence[ToolDefinition]) -> list[Advice]:
    advice = []
    if len(tools) > MAX_TOOLS:
        message = f"{len(tools)} tools are declared; models choose worse beyond {MAX_TOOLS}. Split them among agents."
        advice.append(Advice("too_many_tools", "", message))
    for tool in tools:
        if not tool.description.strip():
            message = f"{quoted(tool.name)} has no description. Say what it does and when to use it."
            advice.append(Advice("missing_description", tool.name, message))
        if loose := list(_unbounded(tool.schema, "")):
            shown = ", ".join(map(quoted, loose[:5])) + (f" and {len(loose) - 5} more" if len(loose) > 5 else "")
            message = f"{quoted(tool.name)} sets no bound on {shown}. Add an enum, a maximum or a length."
            advice.append(Advice("unbounded_schema", tool.name, message))
    return advice


def lint_result(tool: str, text: str, is_error: bool = False) -> Advice | None:
    """Advice if this result is an error that gives the model nothing to act on."""
    if len(text) > 200 or not (is_error or reads_as_error(text)):
        return None
    try:
        text = " ".join(leaf for leaf in leaves(read_json(text)) if isinstance(leaf, str))
    except UnreadableJson:
        text = text.replace("_", " ")
    if not _EMPTY_WORDS.issuperset(re.findall(r"[^\W\d]+", text.casefold())):
        return None
    message = f"{quoted(tool)} failed without saying why, so the model can only repeat the call. Name the cause."
    return Advice("uninformative_error", tool, message)


def _unbounded(schema: Any, path: str) -> Iterator[str]:
    if not isinstance(schema, dict):
        return
    keywords = {key.replace("_", "").lower() for key in schema}
    kinds = schema["type"] if isinstance(schema.get("type"), list) else [schema.get("type")]
    bounds = [_BOUNDS[kind] for kind in (str(kind).lower() for kind in kinds) if kind in _BOUNDS]
    closed = keywords & {"enum", "const", "$ref", "anyof", "oneof", "allof"}
    if path and not closed and (kinds == [None] or any(not keywords & bound for bound in bounds)):
        yield path
    for group in ("properties", "$defs"):
        if isinstance(schema.get(group), dict):
            for name, child in schema[group].items():
                yield from _unbounded(child, f"{path}.{name}" if path else name)
    yield from _unbounded(schema.get("items"), f"{path}[]")
    if isinstance(schema.get("anyOf"), list):
        yield from dict.fromkeys(place for child in schema["anyOf"] for place in _unbounded(child, path))
