"""From a file to a checked `Config`, or to errors that name file, line and cause."""

import re
from pathlib import Path

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from gateway.config.outline import other_depths
from gateway.config.root import Config
from gateway.config.section import Problem, UnknownKey, nearest
from gateway.config.source import ConfigError, Place, Source
from gateway.dialects.document import format_path

__all__ = ["ConfigError", "load_config"]

_MOST_PLACES = 3
_PLAIN_MESSAGES = {
    "missing": "is required",
    "model_type": "must be a map",
    "dict_type": "must be a map",
    "list_type": "must be a list, such as [a, b]",
    "path_type": "must be a path",
    "int_parsing": "must be a whole number in digits, such as 200000",
    "float_parsing": "must be a number with no unit, such as 0.5",
}


def load_config(path: Path | None) -> Config:
    """With no file, the built-in values."""
    if path is None:
        return Config.model_validate({})
    source = Source(path)
    try:
        return _checked(source)
    except ConfigError as error:
        error.files = source.files
        raise


def _checked(source: Source) -> Config:
    values = source.read()
    try:
        return Config.model_validate(values, context={"folder": source.path.parent, "source": source})
    except ValidationError as error:
        # A fault in the default policy shows again in each policy that starts from it.
        problems = dict.fromkeys(_describe(source, each) for each in error.errors(include_url=False))
        raise ConfigError("\n".join(problems)) from None


def _describe(source: Source, error: ErrorDetails) -> str:
    place: Place = error["loc"]
    context = error.get("ctx", {})
    message = _PLAIN_MESSAGES.get(error["type"], error["msg"].replace("Input should", "must"))
    if cause := context.get("error"):
        message = _misplaced(cause, place) or str(cause)
        place += cause.path if isinstance(cause, Problem) else ()
    elif error["type"] == "literal_error" and isinstance(error["input"], str):
        hint = nearest(error["input"], re.findall(r"'([^']*)'", context["expected"]))
        message += f"; {hint}" if hint.endswith("?") else ""
    elif error["type"] == "model_type":
        message += _name_left_out(place)
    inherited = ("policies", "default", *place[2:])
    if place[:1] == ("policies",) and source.find(inherited)[0] > max(source.find(place)[0], 2):
        place = inherited
    return f"{source.path}:{source.find(place)[1]}: {format_path(place) or 'the file'}: {message}"


def _misplaced(cause: Exception, place: Place) -> str | None:
    """A right name at the wrong depth is the usual slip in YAML."""
    if not isinstance(cause, UnknownKey) or not (paths := other_depths(Config, place, cause.name)):
        return None
    places = " or ".join(f"under `{path}`" if path else "at the top level" for path in paths[:_MOST_PLACES])
    hint = nearest(cause.name, cause.valid, likeness=0.6)  # A weak guess would distract from the likelier cause.
    return f"unknown key `{cause.name}` here, though there is one {places}; {hint}"


def _name_left_out(place: Place) -> str:
    """As in `policies: {mode: observe}`, where a key stands in the place of a policy's name."""
    named = f"{'.'.join(map(str, place[:-1]))}.NAME"
    if not place or named not in other_depths(Config, place[:-1], key := str(place[-1]).lower()):
        return ""
    return f"; the key `{key}` belongs under `{named}`"
