"""The record of one request, and what a script needs to read from it."""

import json
import threading
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any
from urllib.parse import unquote

from budgets.usage import Usage

_DIALECTS = {
    "/chat/completions": "chat",
    "/responses": "responses",
    "/messages": "messages",
    ":generateContent": "gemini",
    ":streamGenerateContent": "gemini",
}


def texts_in(value: Any) -> list[str]:
    """The texts in a message's content, whether it is a string, a block or a list of blocks."""
    if isinstance(value, str):
        return [value]
    if isinstance(value, list):
        return [text for item in value for text in texts_in(item)]
    if isinstance(value, dict):
        return [text for key in ("text", "content", "parts") for text in texts_in(value.get(key))]
    return []


@dataclass(eq=False)
class Received:
    method: str
    path: str
    query: str
    headers: Mapping[str, str]
    body: bytes = field(repr=False)
    status: int | None = None
    sent: bytes = field(default=b"", repr=False)
    """The response body, as far as it was written."""
    usage: Usage | None = None
    """What this call is billed, in full even if it was cut short. None if the model produced nothing."""
    usage_reported: bool = False
    """Whether the final usage was written to the peer."""
    hung_up: bool = False
    """Whether the peer left before the response ended."""
    ended: threading.Event = field(default_factory=threading.Event, repr=False)

    def wait(self, timeout: float = 30) -> "Received":
        """Blocks until the response has ended, either way."""
        if not self.ended.wait(timeout):
            raise TimeoutError(f"the response to {self.path} is still open after {timeout} s")
        return self

    @cached_property
    def json(self) -> Any:
        return json.loads(self.body) if self.body else {}

    @cached_property
    def dialect(self) -> str | None:
        """None for a side call."""
        found = (dialect for suffix, dialect in _DIALECTS.items() if self.path.endswith(suffix))
        return next(found, None) if self.method == "POST" else None

    @property
    def api(self) -> str:
        if self.dialect in ("chat", "responses"):
            return "openai"
        if ":" in self.path or "x-goog-api-key" in self.headers:
            return "gemini"
        return "anthropic" if "/messages" in self.path or "anthropic-version" in self.headers else "openai"

    @property
    def model(self) -> str:
        if ":" in self.path:
            return unquote(self.path.rpartition("/models/")[2].rpartition(":")[0])
        return str(self.json.get("model", ""))

    @property
    def stream(self) -> bool:
        return self.path.endswith(":streamGenerateContent") or self.json.get("stream") is True

    @property
    def generation_config(self) -> dict[str, Any]:
        return self.json.get("generationConfig") or self.json.get("generation_config") or {}

    @property
    def output_limit(self) -> int | None:
        fields = self.generation_config if self.dialect == "gemini" else self.json
        names = ("max_completion_tokens", "max_tokens", "max_output_tokens", "maxOutputTokens")
        return next((fields[name] for name in names if fields.get(name) is not None), None)

    @property
    def history(self) -> list[Any]:
        """The request's messages, input items or contents, as sent."""
        items = self.json.get("messages") or self.json.get("input") or self.json.get("contents") or []
        return items if isinstance(items, list) else [{"role": "user", "content": items}]

    @property
    def system(self) -> str:
        inline = [item for item in self.history if item.get("role") in ("system", "developer")]
        return "\n".join(texts_in([self._instructions, *inline]))

    @property
    def user_texts(self) -> list[str]:
        contents = [item.get("content", item.get("parts")) for item in self.history if item.get("role") == "user"]
        blocks = [block for content in contents for block in (content if isinstance(content, list) else [content])]
        return texts_in([block for block in blocks if isinstance(block, str) or "text" in block])

    @property
    def tool_names(self) -> list[str]:
        tools = [each for tool in self.json.get("tools") or [] for each in tool.get("functionDeclarations", [tool])]
        return [(tool.get("function") or tool.get("custom") or tool).get("name", "") for tool in tools]

    @property
    def tool_results(self) -> list[str]:
        """The text of every tool result in the history. Their number tells a script how far a run has come."""
        results: list[Any] = []
        for item in self.history:
            if item.get("role") == "tool":
                results.append(item.get("content"))
            elif item.get("type", "").endswith("_call_output"):
                results.append(item.get("output"))
            elif isinstance(blocks := item.get("content", item.get("parts")), list):
                results += [block.get("content") for block in blocks if block.get("type") == "tool_result"]
                results += [_gemini_result(block) for block in blocks if "functionResponse" in block]
        return ["".join(texts_in(result)) for result in results]

    @cached_property
    def prompt(self) -> str:
        """What the model reads, in render order. Token counts and the prompt cache go by it."""
        segments = [*(self.json.get("tools") or []), self._instructions or "", *self.history]
        return "".join(json.dumps(segment, ensure_ascii=False) for segment in segments)

    @property
    def _instructions(self) -> Any:
        return self.json.get("system") or self.json.get("instructions") or self.json.get("systemInstruction")


def _gemini_result(part: dict[str, Any]) -> str:
    response = part["functionResponse"].get("response", {})
    values = list(response.values())
    return values[0] if len(values) == 1 and isinstance(values[0], str) else json.dumps(response)
