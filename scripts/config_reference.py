"""Writes docs/configuration.md from the config's own fields and their docstrings. Run it with `make docs`."""

import ast
import inspect
import json
import textwrap
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from pydantic import BaseModel, ByteSize, SecretStr
from pydantic.fields import FieldInfo

from gateway.config.outline import nested
from gateway.config.root import Config

PAGE = Path(__file__).parents[1] / "docs/configuration.md"
MARKER = "<!-- `make docs` writes what follows from gateway/config. -->\n"

_WORDS = {
    bool: "true or false",
    int: "integer",
    float: "number",
    str: "text",
    SecretStr: "secret",
    Path: "path",
    ByteSize: "size",
}


def render() -> str:
    introduction = PAGE.read_text().partition(MARKER)[0]
    return introduction + MARKER + "".join(_sections(Config, "", {}))


def _sections(model: type[BaseModel], path: str, shown: dict[type, str]) -> Iterator[str]:
    shown[model] = path
    rows, below, meanings = [], [], _docstrings(model)
    for name, field in model.model_fields.items():
        key = field.alias or name
        if name not in meanings:
            raise SystemExit(f"{model.__name__}.{name} has no docstring")
        kind = _kind(field.annotation)
        if section := nested(field.annotation):
            inner, suffix = section
            place = shown.setdefault(inner, own := f"{path}.{key}{suffix}".lstrip("."))
            kind = f"[{kind}](#{_anchor(place)})"
            below += [(inner, place)] if place == own else []
        cells = (f"`{key}`", kind, _default(field), meanings[name])
        rows.append("| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |\n")
    yield f"\n## {f'`{path}`' if path else 'Top level'}\n\n"
    yield "| Key | Takes | Default | Meaning |\n|---|---|---|---|\n" + "".join(rows)
    for inner, place in below:
        yield from _sections(inner, place, shown)


def _docstrings(model: type) -> dict[str, str]:
    found = {}
    for base in reversed([each for each in model.__mro__ if issubclass(each, BaseModel) and each is not BaseModel]):
        (definition,) = ast.parse(textwrap.dedent(inspect.getsource(base))).body
        assert isinstance(definition, ast.ClassDef)
        for pair in pairwise(definition.body):
            match pair:
                case ast.AnnAssign(target=ast.Name(id=name)), ast.Expr(value=ast.Constant(value=str(text))):
                    found[name] = " ".join(text.split())
    return found


def _kind(annotation: Any) -> str:
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        return _kind(arguments[0])
    if origin is Literal:
        return ", ".join(f"`{each}`" for each in arguments)
    if origin in (Union, UnionType):
        return " or ".join(dict.fromkeys(_kind(each) for each in arguments if each is not NoneType))
    if origin in (list, tuple, set, frozenset):
        return f"list of {_kind(arguments[0])}"
    if origin is dict:
        return f"map to {_kind(arguments[1])}"
    if nested(annotation):
        return "section"
    return _WORDS.get(annotation, "any")


def _default(field: FieldInfo) -> str:
    if field.is_required():
        return "required"
    value = field.default
    if field.default_factory or value is None or isinstance(value, BaseModel) or value in ("", [], {}, (), set()):
        return ""
    if isinstance(value, ByteSize):
        return f"`{value.human_readable().replace('.0', '')}`"
    return f"`{value if isinstance(value, str) else json.dumps(value, default=sorted)}`"


def _anchor(heading: str) -> str:
    return "".join(letter for letter in heading.lower() if letter.isalnum() or letter in "_-")


if __name__ == "__main__":
    PAGE.write_text(render())
