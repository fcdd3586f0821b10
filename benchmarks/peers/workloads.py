"""The requests, and the reply that each must get.

A reply is a function of every message's text, so one check shows that both directions arrived whole.
"""

import json
import zlib
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from random import Random
from typing import Any, NamedTuple

import orjson

from benchmarks.peers import corpus

Json = dict[str, Any]
MODEL = "gpt-4.1-mini"
_TOOLS = [
    f"{verb}_{noun}"
    for verb in ("read", "search", "list", "check")
    for noun in ("files", "docs", "tests", "jobs", "logs")
]


class ToolCall(NamedTuple):
    id: str
    name: str
    arguments: str


class Answer(NamedTuple):
    tokens: list[str]
    call: ToolCall | None

    @property
    def text(self) -> str:
        return "".join(self.tokens)


def answer_to(request: Json, length: int) -> Answer:
    digest = 0
    for message in request["messages"]:
        digest = zlib.crc32(message["content"].encode(), digest)
    random = Random(digest)
    tokens = corpus.reply_tokens(random, length)
    if not request.get("tools"):
        return Answer(tokens, None)
    arguments = {"path": f"lib/part_{random.randrange(9999)}.py", "query": "".join(corpus.reply_tokens(random, 8))}
    return Answer(tokens, ToolCall(f"call_{random.getrandbits(96):024x}", random.choice(_TOOLS), json.dumps(arguments)))


class Turn:
    def __init__(self, messages: list[Json], length: int, **fields: Any) -> None:
        self.request = {"model": MODEL, "max_tokens": length, **fields, "messages": list(messages)}
        self.answer = answer_to(self.request, length)
        self.headers: dict[str, str] = {}

    def body(self) -> bytes:
        return orjson.dumps(self.request)


@dataclass
class Batch:
    turns: list[Turn]
    connections: int = 1
    lead_in: list[Turn] = field(default_factory=list)
    """Sent first, and not measured."""


def chat(random: Random, length: int = 50, **fields: Any) -> Turn:
    """1 KB: a fixed system prompt and a question that was never asked before."""
    question = f"Ticket {random.getrandbits(40):x}. Please explain this passage:\n{corpus.prose(random, 560)}"
    system = "You answer questions about this manual.\n" + corpus.prose(Random(0), 240)
    return Turn([{"role": "system", "content": system}, {"role": "user", "content": question}], length, **fields)


@cache
def _tool_definitions() -> list[Json]:
    random = Random(0)
    kinds = {"path": "string", "query": "string", "offset": "integer", "limit": "integer", "recursive": "boolean"}

    def define(name: str) -> Json:
        properties = {key: {"type": kind, "description": corpus.prose(random, 80)} for key, kind in kinds.items()}
        parameters = {"type": "object", "properties": properties, "required": ["path", "query"]}
        return {"name": name, "description": corpus.prose(random, 750), "parameters": parameters}

    return [{"type": "function", "function": define(name)} for name in _TOOLS]


def agent_run(random: Random, steps: int, result_size: int = 3000, attached: int = 43_000) -> list[Turn]:
    """Each step resends the history, with the model's last call and a result that was never sent before."""
    task = f"Ticket {random.getrandbits(40):x}: find why the tests fail. These files may help.\n"
    messages = [
        {"role": "system", "content": "You are a coding agent.\n" + corpus.prose(Random(0), 16_000)},
        {"role": "user", "content": task + corpus.source_file(random, attached)},
    ]
    turns = []
    for _ in range(steps):
        turns.append(turn := Turn(messages, 40, tools=_tool_definitions()))
        call = turn.answer.call
        assert call
        native = {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": call.arguments}}
        result = corpus.tool_result(random, random.randrange(result_size // 2, result_size * 3 // 2))
        said: Json = {"role": "assistant", "content": turn.answer.text, "tool_calls": [native]}
        messages += [said, {"role": "tool", "tool_call_id": call.id, "content": result}]
    return turns


def agent_turns(random: Random, runs: int, result_size: int = 3000, attached: int = 43_000) -> Batch:
    """Runs are played from their first step, and measured from 46 messages to 74."""
    played = [agent_run(random, 37, result_size, attached) for _ in range(runs)]
    return Batch([turn for run in played for turn in run[22:]], 1, [turn for run in played for turn in run[:22]])


class Workload(NamedTuple):
    description: str
    size: int
    """Requests in a round, or for A, runs."""
    batch: Callable[[Random, int], Batch]


def _chats(connections: int, length: int = 50, **fields: Any) -> Callable[[Random, int], Batch]:
    return lambda random, count: Batch([chat(random, length, **fields) for _ in range(count)], connections)


WORKLOADS = {
    "S": Workload("1 KB chat, 16 connections", 800, _chats(16)),
    "A": Workload("200 KB agent turn, one connection", 8, agent_turns),
    "T": Workload("reply of 200 chunks 1 ms apart, 16 connections", 80, _chats(16, 200, stream=True)),
    "latency": Workload("1 KB chat, one connection", 350, _chats(1)),
    "first-token": Workload("reply of 20 chunks, one connection", 50, _chats(1, 20, stream=True)),
}
