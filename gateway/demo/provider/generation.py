"""Turns a scripted reply into what a model would generate for one request: parts, their order, and usage."""

import base64
import json
import secrets
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from itertools import groupby, zip_longest
from typing import Literal, NamedTuple

from budgets.usage import Usage
from gateway.demo.provider.received import Received
from gateway.demo.provider.script import Call, Finish, Mishap, Pieces, Reasoning, Reply, cut

CHARS_PER_TOKEN = 4


def count_tokens(text: str) -> int:
    return -(-len(text) // CHARS_PER_TOKEN)


def unique(prefix: str) -> str:
    return prefix + secrets.token_hex(12)


@dataclass(eq=False)
class Part:
    kind: Literal["text", "reasoning", "call"]
    pieces: list[str | Mishap]
    name: str = ""
    call_id: str = ""
    custom: bool = False
    namespace: str = ""
    signature: str = ""
    redacted: bool = False
    id: str = field(default_factory=lambda: unique(""))

    @property
    def deltas(self) -> list[str]:
        return [piece for piece in self.pieces if isinstance(piece, str)]

    @property
    def text(self) -> str:
        return "".join(self.deltas)


class Event(NamedTuple):
    kind: Literal["start", "delta", "stop"]
    part: Part
    text: str = ""


class Generation:
    def __init__(self, reply: Reply, request: Received, cached_tokens: int = 0) -> None:
        self.reply = reply
        self.request = request
        self.id = unique("")
        self.created = int(time.time())
        self.model = reply.model or request.model
        self._lead: list[Mishap] = []
        self.parts: list[Part] = []
        for item in reply.items:
            self._add(item)
        self.usage = self._count(cached_tokens)
        self.finish: Finish = reply.finish or ("tools" if self.of_kind("call") else "stop")
        if request.output_limit is not None and self.usage.output_tokens > request.output_limit:
            self._truncate(request.output_limit)

    def of_kind(self, kind: str) -> list[Part]:
        return [part for part in self.parts if part.kind == kind]

    def events(self) -> Iterator[Event | Mishap]:
        yield from self._lead
        for _, group in groupby(self.parts, lambda part: (self.reply.interleave and part.kind == "call") or part):
            parts = list(group)
            yield from (Event("start", part) for part in parts)
            for turn in zip_longest(*(part.pieces for part in parts)):
                for part, piece in zip(parts, turn, strict=True):
                    if piece:
                        yield Event("delta", part, piece) if isinstance(piece, str) else piece
            yield from (Event("stop", part) for part in parts)

    def _add(self, item: str | Call | Reasoning | Mishap) -> None:
        if isinstance(item, Call):
            self.parts.append(self._call(item))
        elif isinstance(item, Reasoning):
            signature = item.signature or base64.b64encode(secrets.token_hex(24).encode()).decode()
            self.parts.append(Part("reasoning", _pieces(item.text), signature=signature, redacted=item.redacted))
        elif isinstance(item, str) and not (self.parts and self.parts[-1].kind == "text"):
            self.parts.append(Part("text", [item]))
        elif self.parts:
            self.parts[-1].pieces.append(item)
        elif not isinstance(item, str):
            self._lead.append(item)

    def _call(self, call: Call) -> Part:
        arguments, custom = call.arguments, call.custom
        if custom and self.request.api != "openai":
            arguments, custom = {"input": Part("call", _pieces(arguments)).text}, False
        pieces = _pieces(arguments)
        if isinstance(arguments, Mapping | str):
            whole = str(pieces[0])
            pieces = [*cut(whole, [len(whole) // 2])]
        prefix = "toolu_" if self.request.dialect == "messages" else "call_"
        return Part("call", pieces, call.name, call.id or unique(prefix), custom, call.namespace)

    def _count(self, cached_tokens: int) -> Usage:
        given = self.reply.usage
        reads = given.cache_read_tokens or cached_tokens
        # Gemini's implicit cache has no writes to report.
        long_writes = 0 if self.request.api == "gemini" else given.cache_write_long_tokens
        writes = 0 if self.request.api == "gemini" else max(given.cache_write_tokens, long_writes)
        thought = given.reasoning_tokens or sum(count_tokens(part.text) for part in self.of_kind("reasoning"))
        said = sum(count_tokens(part.name + part.text) for part in self.parts if part.kind != "reasoning")
        input_tokens = given.input_tokens or max(count_tokens(self.request.prompt), reads + writes)
        output_tokens = given.output_tokens or thought + said
        return Usage(
            input_tokens=input_tokens,
            output_tokens=output_tokens,
            cache_read_tokens=min(reads, input_tokens - writes),
            cache_write_tokens=writes,
            cache_write_long_tokens=0 if self.request.dialect == "chat" else long_writes,  # Chat has no such field
            reasoning_tokens=min(thought, output_tokens),
        )

    def _truncate(self, limit: int) -> None:
        self.finish = "length"
        self.usage = self.usage._replace(output_tokens=limit, reasoning_tokens=min(self.usage.reasoning_tokens, limit))
        room = limit * CHARS_PER_TOKEN
        for index, part in enumerate(self.parts):
            if room == 0 or (part.kind == "call" and len(part.text) > room):
                del self.parts[index:]
                return
            for place, piece in enumerate(part.pieces):
                if isinstance(piece, str):
                    part.pieces[place] = kept = piece[:room]
                    room -= len(kept)


def _pieces(value: Mapping[str, object] | str | Pieces) -> list[str | Mishap]:
    if isinstance(value, Mapping):
        return [json.dumps(value, ensure_ascii=False, separators=(",", ":"))]
    return [value] if isinstance(value, str) else list(value)
