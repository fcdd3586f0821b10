"""How the config's sections nest."""

import inspect
from collections.abc import Iterator, Sequence
from typing import Any, get_args, get_origin

from pydantic import BaseModel


def nested(annotation: Any) -> tuple[type[BaseModel], str] | None:
    """The section that a field holds, and how the path to it goes on."""
    if inspect.isclass(annotation) and issubclass(annotation, BaseModel):
        return annotation, ""
    step = {dict: ".NAME", list: "[]"}.get(get_origin(annotation), "")
    return next(((found[0], step + found[1]) for each in get_args(annotation) if (found := nested(each))), None)


def other_depths(root: type[BaseModel], place: Sequence[str | int], key: str) -> list[str]:
    """The paths of the sections above or below `place` that take this key. The top level's is empty."""

    def is_in_line(path: str) -> bool:
        steps = filter(None, path.replace("[]", ".NAME").split("."))
        return all(step in ("NAME", given) for step, given in zip(steps, place, strict=False))

    return list(filter(is_in_line, _sections_with(key, root, "")))


def _sections_with(key: str, section: type[BaseModel], path: str) -> Iterator[str]:
    for name, field in section.model_fields.items():
        if (name := field.alias or name) == key:
            yield path
        if inner := nested(field.annotation):
            yield from _sections_with(key, inner[0], f"{path}.{name}{inner[1]}".lstrip("."))
