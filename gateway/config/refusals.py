"""What Chat servers are known to refuse in a request that OpenAI's, or most others, would take."""

import re
from typing import Literal

Refusable = Literal[
    "late_system",
    "max_tokens",
    "missing_reasoning",
    "prompt_cache_key",
    "reasoning_content",
    "stream_options",
    "unsigned_calls",
    "user",
]

_OPENAI: tuple[Refusable, ...] = ("max_tokens",)
"""Its reasoning models refuse that name, and many compatible servers know no other."""
_MISTRAL: tuple[Refusable, ...] = ("late_system", "reasoning_content", "stream_options", "user")
_BY_HOST: dict[str, tuple[Refusable, ...]] = {
    "api.openai.com": _OPENAI,
    "api.mistral.ai": _MISTRAL,
    "api.groq.com": ("prompt_cache_key", "reasoning_content"),
    "api.cerebras.ai": ("reasoning_content",),
    "api.deepseek.com": ("missing_reasoning",),
    "generativelanguage.googleapis.com": ("late_system", "prompt_cache_key", "unsigned_calls"),
}
_OPENAI_MODEL = re.compile(r"(?:^|[/:.])(?:gpt-\d|o\d)")
_MISTRAL_MODEL = re.compile(r"(?:mis|minis|magis|codes|devs|mix|pix)tral", re.IGNORECASE)


def known_refusals(host: str, azure: bool, model: str) -> tuple[Refusable, ...]:
    if azure:
        return _MISTRAL if _MISTRAL_MODEL.search(model) else _OPENAI
    return _BY_HOST.get(host, ()) + (_OPENAI if _OPENAI_MODEL.search(model) else ())
