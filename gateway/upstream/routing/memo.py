"""What a step tells the next about where it went."""

from typing import NamedTuple

from gateway.pipeline.attempt import Attempt
from gateway.pipeline.exchange import Exchange
from policies.thinking.table import Level

FORMAT = 1


class Memo(NamedTuple):
    model: str
    """As the client asked for it."""
    rule: str
    thinking: Level | None
    complexity: float | None
    target: str = ""
    tokens: int = 0
    """The size of the prompt that the target now has in its cache."""


def recall(exchange: Exchange) -> Memo | None:
    match exchange.recall("route"):
        case [version, *fields] if version == FORMAT:
            return Memo(*fields)
    return None


def remember_answer(exchange: Exchange, attempt: Attempt) -> None:
    usage = attempt.usage or attempt.reply.usage
    memo: Memo = exchange.scratch["route"]
    answered = memo._replace(target=attempt.target.label, tokens=usage.input_tokens if usage else 0)
    exchange.remember("route", [FORMAT, *answered])
