"""The values that a rule's condition reads, each worked out only if one does."""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from budgets.tokens import likely_tokens
from gateway.config.policy import Policy
from gateway.dialects.clients import is_from_the_user
from gateway.dialects.dialect import Dialect
from gateway.dialects.view import RequestView
from gateway.keys.caller import Caller
from gateway.keys.credentials import KEY_HEADER, PROVIDER_KEY_HEADERS
from policies.routing.complexity import estimate
from policies.thinking.plan import is_classification

_SECRET_HEADERS = {KEY_HEADER, "cookie", *map(bytes.decode, PROVIDER_KEY_HEADERS)}


@dataclass
class Facts(Mapping[str, Any]):
    request: RequestView
    dialect: Dialect
    size: int
    headers: Mapping[str, str]
    caller: Caller
    known: dict[str, Any] = field(default_factory=dict)
    """Starts with what the request alone cannot tell: the `run` values."""

    def __getitem__(self, name: str) -> Any:
        if name not in self.known:
            self.known[name] = _READERS[name](self)
        return self.known[name]

    def __iter__(self) -> Iterator[str]:
        return iter(_READERS | self.known)

    def __len__(self) -> int:
        return len(_READERS | self.known)

    @property
    def task(self) -> str:
        """What the user last wrote, without the reminders that an agent adds to it."""
        message = next((each for each in reversed(self.request.messages) if is_from_the_user(each)), None)
        texts = [text.value for text in message.texts if text.channel == "user"] if message else []
        return "\n".join(text for text in texts if not text.lstrip().startswith("<system-reminder>"))


def run_money(policy: Policy, spent: float) -> dict[str, float]:
    limit = policy.budgets.run.max_usd
    return {"run.usd_spent": spent, "run.usd_left": math.inf if limit is None else max(float(limit) - spent, 0)}


def of_a_count(model: str, dialect: Dialect, headers: Mapping[str, str], caller: Caller) -> dict[str, Any]:
    """What a token count has in common with the request that it stands for."""
    request = {"request.model": model, "request.dialect": dialect.name, "request.headers": _without_secrets(headers)}
    return request | {"key": _key(caller)}


def _without_secrets(headers: Mapping[str, str]) -> dict[str, str]:
    return {name: value for name, value in headers.items() if name not in _SECRET_HEADERS}


def _key(caller: Caller) -> dict[str, Any]:
    return {"name": caller.key, "team": caller.team, "user": caller.user} | caller.attributes


_READERS: dict[str, Callable[[Facts], Any]] = {
    "request.model": lambda facts: facts.request.model,
    "request.dialect": lambda facts: facts.dialect.name,
    "request.stream": lambda facts: facts.request.stream,
    "request.bytes": lambda facts: facts.size,
    "request.input_tokens": lambda facts: likely_tokens(facts.size),
    "request.max_output_tokens": lambda facts: facts.request.max_output_tokens or 0,
    "request.messages": lambda facts: len(facts.request.messages),
    "request.tools": lambda facts: [tool.name for tool in facts.request.tool_definitions],
    "request.images": lambda facts: sum(message.content.media for message in facts.request.messages),
    "request.structured": lambda facts: facts.request.output_schema is not None,
    "request.classification": lambda facts: is_classification(
        facts.request.output_schema, facts.request.max_output_tokens
    ),
    "request.complexity": lambda facts: estimate(facts.task),
    "request.headers": lambda facts: _without_secrets(facts.headers),
    "key": lambda facts: _key(facts.caller),
}
