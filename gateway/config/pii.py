"""Personal data and secrets."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, ValidationInfo, field_validator, model_validator

from gateway.config.section import SWITCHES, Problem, Section, Word, model_source, nearest
from policies.pii import MODEL_TYPES, PATTERN_TYPES, Pattern
from policies.pii.exemptions import AllowList
from policies.pii.finder import Finder, load_model

Action = Literal["off", "flag", "redact", "block"]


def _type_name(name: str) -> str:
    name = name.strip().upper()
    if not re.fullmatch("[A-Z][A-Z0-9_]{0,39}", name):
        raise ValueError("a type's name is up to 40 Latin letters, digits and underscores, and starts with a letter")
    return name


def _pattern(regex: str) -> str:
    if re.fullmatch("[“‘][^”’]*[”’]", regex):
        raise ValueError(
            "curly quotes would be part of the pattern; use straight ones, or `(?:…)` around them if meant"
        )
    Pattern("", regex)
    return regex


def _switch(value: Any) -> Any:
    if isinstance(value, str):
        return SWITCHES.get(value.strip().lower(), [value])
    return value


TypeName = Annotated[str, AfterValidator(_type_name)]


class Pii(Section):
    action: Annotated[Action, Word] = "redact"
    """What becomes of personal data and secrets in a reply's text. `block` refuses with 403 `pii_blocked`."""
    types: dict[TypeName, Annotated[Action, Word]] = {}
    """Another action for some types, such as `{IP: off, SECRET: block}`."""
    tool_arguments: Annotated[Action | None, Word] = None
    """The action in tool calls, for every type that is not off. Unset, `redact` only flags there."""
    exempt: Annotated[Literal["none", "user", "request"], Word] = "user"
    """`user` leaves values that stand in the user's messages or the system prompt; `request` also those in tool
    results, which suits a coding agent."""
    exempt_examples: bool = True
    """Leaves example domains, and private, reserved and well-known network addresses."""
    allow: list[str] = []
    """Values that are never touched: as written, as globs such as `*@acme.com`, or as networks."""
    patterns: dict[TypeName, Annotated[str, AfterValidator(_pattern)]] = {}
    """Types of your own, each an RE2 pattern for up to 128 characters. A group named `value` narrows the match."""
    model: str | None = None
    """A folder or hub name of an ONNX NER model, for names and addresses. Needs `tidegate[models]`. Streams are
    buffered while it may redact or block."""
    prompt_leak: Annotated[Literal["off", "flag", "block"], Word] = "flag"
    """For a reply that repeats about twenty words of the system prompt. `block` buffers streams."""
    mask: Annotated[bool | list[TypeName], BeforeValidator(_switch)] = False
    """Sends values upstream as placeholders, and restores them in replies and tool calls. True, or a list of types."""

    @field_validator("allow")
    @classmethod
    def _readable(cls, entries: list[str]) -> list[str]:
        AllowList(entries)
        return entries

    @field_validator("model")
    @classmethod
    def _loadable(cls, source: str | None, info: ValidationInfo) -> str | None:
        if source:
            source = model_source(source, info)
            load_model(source)
        return source

    @model_validator(mode="after")
    def _every_rule_can_act(self) -> Self:
        findable = [*PATTERN_TYPES, *self.patterns, *(load_model(self.model).types if self.model else ())]
        named: list[tuple[str, str | int, str]] = [
            ("types", k, k) for k, action in self.types.items() if action != "off"
        ]
        named += [("types", kind, kind) for kind in self.types if kind not in MODEL_TYPES]
        if isinstance(self.mask, list):
            named += [("mask", index, kind) for index, kind in enumerate(self.mask)]
        for field, key, kind in named:
            if kind in MODEL_TYPES and kind not in findable:
                raise Problem(f"`{kind}` needs a `model` that finds it", field, key)
            if kind not in findable:
                raise Problem(f"unknown type `{kind}`; {nearest(kind, map(str.lower, findable))}", field, key)
        return self

    def actions(self, in_calls: bool = False) -> dict[str, Action]:
        """The action for each type that is looked for in a reply's text, or in its tool calls."""
        chosen: dict[str, Action] = dict.fromkeys(self._usual_types, self.action) | self.types
        if in_calls and self.tool_arguments and self.action == "off":
            chosen = dict.fromkeys(self._usual_types, self.tool_arguments) | self.types
        if in_calls:
            for kind, action in chosen.items():
                if action != "off":
                    chosen[kind] = self.tool_arguments or ("flag" if action == "redact" else action)
        return {kind: action for kind, action in chosen.items() if action != "off"}

    @property
    def masked_types(self) -> list[str]:
        if self.mask is True:
            return [kind for kind in dict.fromkeys([*self._usual_types, *self.types]) if self.types.get(kind) != "off"]
        return self.mask or []

    def finder(self, types: list[str]) -> Finder:
        return Finder(frozenset(types), self.patterns, self.allow, self.exempt_examples, self.model)

    @property
    def _usual_types(self) -> list[str]:
        # Places and organisations are seldom personal, so they count only where a policy names them.
        return [*PATTERN_TYPES, *self.patterns, *(("PERSON", "ADDRESS") if self.model else ())]
