"""Protection of the prompt cache."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator

from gateway.config.section import SWITCHES, Section, Word


def _switch_or_word(value: Any) -> Any:
    return SWITCHES.get(word := value.strip().lower(), word) if isinstance(value, str) else value


class Cache(Section):
    canonicalize: Annotated[Literal[True, False, "key"], BeforeValidator(_switch_or_word)] = True
    """Sends tools, schema keys and the keys of past tool calls in the order first seen in the conversation, and keeps
    tool order across a key's conversations. `key` keeps the order of schema keys across them too."""
    freeze_volatile: bool = False
    """Keeps the system prompt's first timestamps and ids, and tells the model the current ones in a last message."""
    breakpoints: Annotated[Literal["off", "auto"], Word] = "off"
    """`auto` adds Anthropic cache markers to a request that has none, where a reuse is likely to pay for the write."""
    on_mutation: Annotated[Literal["flag", "block"], Word] = "flag"
    """`block` refuses a request that breaks its prefix beyond repair, with 400 `prefix_mutated`. It suits CI."""
