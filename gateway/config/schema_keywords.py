"""JSON Schema ignores a keyword that it does not know, so a misspelt one would check nothing."""

from difflib import get_close_matches
from typing import Any

from gateway.config.section import Problem
from policies.schemas import standard_keyword

_BY_NAME = {"properties", "patternProperties", "dependentSchemas", "$defs", "definitions"}
_NESTING = {
    *("items", "prefixItems", "additionalItems", "unevaluatedItems", "contains", "propertyNames"),
    *("additionalProperties", "unevaluatedProperties", "allOf", "anyOf", "oneOf", "not", "if", "then", "else"),
}
_KEYWORDS = {
    *_BY_NAME,
    *_NESTING,
    *("type", "enum", "const", "required", "dependentRequired", "dependencies", "pattern", "format", "nullable"),
    *("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf", "minLength", "maxLength"),
    *("minItems", "maxItems", "uniqueItems", "minContains", "maxContains", "minProperties", "maxProperties", "$ref"),
}
_BY_LOWER_CASE = {keyword.lower(): keyword for keyword in _KEYWORDS} | {"min": "minimum", "max": "maximum"}
_ALIKE = 0.75
_ANNOTATIONS = {"note", "notes"}


def check_keywords(schema: Any, *path: str | int) -> None:
    """A schema may carry annotations of any name, so only a near miss is an error."""
    if isinstance(schema, list):
        for index, each in enumerate(schema):
            check_keywords(each, *path, index)
    for written, value in schema.items() if isinstance(schema, dict) else ():
        keyword = standard_keyword(written)
        if keyword in _NESTING:
            check_keywords(value, *path, written)
        elif keyword in _BY_NAME and isinstance(value, dict):
            for name, each in value.items():
                check_keywords(each, *path, written, name)
        elif keyword not in _KEYWORDS and (meant := _meant_by(keyword)):
            raise Problem(
                f"`{written}` is no keyword, and would check nothing; did you mean `{meant}`?", *path, written
            )


def _meant_by(word: str) -> str | None:
    if word.startswith(("x-", "$")) or word in _ANNOTATIONS:
        return None
    close = get_close_matches(word.lower(), _BY_LOWER_CASE, n=1, cutoff=_ALIKE)
    return _BY_LOWER_CASE[close[0]] if close else None
