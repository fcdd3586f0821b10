"""Reads a Chat reply as a sequence of blocks, which is how Messages and Responses clients expect one."""

import secrets
from abc import abstractmethod
from bisect import bisect_right
from dataclasses import dataclass, field
from itertools import accumulate
from typing import Any, ClassVar, Literal

from budgets.usage import Usage
from gateway.dialects import exact_json
from gateway.dialects.chat.calls import starts_another
from gateway.dialects.chat.reasoning import texts_in_blocks
from gateway.dialects.chat.usage import read_usage, usage_in
from gateway.dialects.dialect import Dialect, count
from gateway.dialects.document import dig
from gateway.dialects.reply import GAVE_UP
from gateway.dialects.segments import objects, string
from gateway.dialects.sse import Frame
from gateway.dialects.translation import errors
from gateway.dialects.translation.base import Translator

Kind = Literal["reasoning", "text", "refusal", "call"]

_USUAL_REASONS = {"model_length": "length", "model_context_window_exceeded": "length", "sensitive": "content_filter"}


@dataclass(slots=True, eq=False)
class Block:
    kind: Kind
    index: int
    call_id: str = ""
    name: str = ""
    pieces: list[str] = field(default_factory=list)
    citations: list[dict[str, Any]] = field(default_factory=list)

    @property
    def text(self) -> str:
        return "".join(self.pieces)


class FromChat(Translator):
    """Blocks go out one at a time. Chat may interleave calls, so whatever follows the first call waits for the end."""

    client: ClassVar[Dialect]

    def __init__(self, request: dict[str, Any]) -> None:
        self._request = request
        self._blocks: list[Block] = []
        self._calls: dict[Any, Block] = {}
        self._last_call: Block | None = None
        self._open: Block | None = None
        self._sent = 0
        self._frames: list[Frame] = []
        self._streaming = self._over = False
        self._id = self._model = self._finish = ""
        self._usage: Any = None
        self._stop_text: Any = None

    def whole(self, body: Any) -> Any:
        if error := _error_in(body):
            return errors.error_document(self.client, error)
        if not body.get("choices"):
            raise ValueError("the reply has no `choices`")
        self._identify(body)
        self._read(body, "message")
        return self._document()

    def event(self, frame: Frame) -> list[Frame]:
        if not frame.data or self._over:
            return []
        if frame.data.strip() == b"[DONE]":
            return self._complete()
        chunk = exact_json.loads_reply(frame.data)
        if error := _error_in(chunk):
            self._over = True
            return errors.error_frames(self.client, error)
        self._frames = []
        if not self._streaming and chunk.get("choices"):
            self._streaming = True
            self._identify(chunk)
            self._begin()
        self._read(chunk, "delta")
        return self._frames

    def end(self) -> list[Frame]:
        return self._complete() if self._finish and not self._over else []

    def usage_so_far(self) -> Usage | None:
        return read_usage(self._usage) if self._usage else None

    def error(self, status: int, body: bytes) -> bytes:
        return errors.error_bytes(self.client, status, body)

    @abstractmethod
    def _document(self) -> dict[str, Any]: ...

    @abstractmethod
    def _begin(self) -> None: ...

    @abstractmethod
    def _open_block(self, block: Block) -> None: ...

    @abstractmethod
    def _extend_block(self, block: Block, text: str) -> None: ...

    @abstractmethod
    def _close_block(self, block: Block) -> None: ...

    @abstractmethod
    def _conclude(self) -> None: ...

    def _identify(self, body: dict[str, Any]) -> None:
        # Some servers repeat their ids, and runs are told apart by them.
        self._id = secrets.token_hex(12)
        self._model = string(body.get("model")) or self._request["model"]

    def _read(self, body: dict[str, Any], holder: str) -> None:
        self._usage = usage_in(body) or self._usage
        for choice in (body.get("choices") or ())[:1]:
            message = choice.get(holder) or {}
            self._add_text("reasoning", message.get("reasoning_content") or message.get("reasoning"))
            content = message.get("content")
            if isinstance(content, list):
                for kind, text, _, _ in texts_in_blocks(content):
                    self._add_text(kind, text)
            else:
                self._add_text("text", content)
            if annotations := message.get("annotations"):
                self._add_citations(annotations)
            self._add_text("refusal", message.get("refusal"))
            for position, call in enumerate(message.get("tool_calls") or ()):
                self._add_call(position if holder == "message" else call.get("index"), call)
            if reason := choice.get("finish_reason"):
                self._finish, self._stop_text = _USUAL_REASONS.get(reason, reason), choice.get("stop_reason")

    def _add_text(self, kind: Kind, text: Any) -> None:
        if text and isinstance(text, str):
            if not self._blocks or self._blocks[-1].kind != kind:
                self._blocks.append(Block(kind, len(self._blocks)))
            self._add(self._blocks[-1], text)

    def _add_citations(self, annotations: Any) -> None:
        """Chat counts offsets in the whole answer, which reasoning or a call may have cut into several blocks."""
        texts = [block for block in self._blocks if block.kind == "text"]
        starts = [0, *accumulate(sum(map(len, block.pieces)) for block in texts[:-1])]
        for _, annotation in objects(annotations) if texts else ():
            cited = annotation.get("url_citation", annotation)  # some servers write it flat
            if url := string(dig(cited, "url")):
                start, end = count(cited, "start_index"), count(cited, "end_index")
                index = bisect_right(starts, start) - 1
                place = {"start_index": start - starts[index], "end_index": max(start, end) - starts[index]}
                texts[index].citations.append({"url": url, "title": string(cited.get("title")), **place})

    def _add_call(self, index: Any, call: dict[str, Any]) -> None:
        call_id, name = string(call.get("id")), string(dig(call, "function", "name"))
        block = self._last_call if index is None else self._calls.get(index)
        if block is None or starts_another(call, block):
            block = Block("call", len(self._blocks), call_id or f"call_{secrets.token_hex(12)}")
            self._blocks.append(block)
            self._calls[index] = self._last_call = block
        if name and name != block.name:
            if block is self._open:
                raise ValueError("a tool's name went on after its arguments began")
            block.name += name
        if arguments := dig(call, "function", "arguments"):
            self._add(block, arguments if isinstance(arguments, str) else exact_json.dumps_text(arguments))

    def _add(self, block: Block, text: str) -> None:
        block.pieces.append(text)
        if block is self._open:
            self._extend_block(block, text)
        elif self._streaming and block.index == self._sent and (self._open is None or self._open.kind != "call"):
            self._advance()

    def _advance(self) -> None:
        if self._open is not None:
            self._close_block(self._open)
        block = self._open = self._blocks[self._sent]
        self._sent += 1
        self._open_block(block)
        if block.pieces:
            self._extend_block(block, block.text)

    def _complete(self) -> list[Frame]:
        self._frames, self._over = [], True
        if self._streaming:
            while self._sent < len(self._blocks):
                self._advance()
            if self._open is not None:
                self._close_block(self._open)
            self._conclude()
        return self._frames


def _error_in(body: dict[str, Any]) -> Any:
    if not body.get("error") and (reason := dig(body, "choices", 0, "finish_reason")) in GAVE_UP:
        return dig(body, "choices", 0, "error") or f"The provider broke off its reply: {reason}."
    return body.get("error")
