"""A Chat reply as a Messages reply."""

from typing import Any

from gateway.dialects import exact_json, sse
from gateway.dialects.messages import MESSAGES
from gateway.dialects.translation.carrying import OWN_MARK
from gateway.dialects.translation.chat_replies import Block, FromChat
from gateway.dialects.translation.chat_to_messages import call_input

_STOP_REASONS = {"length": "max_tokens", "content_filter": "refusal"}
_DELTAS = {
    "text": ("text_delta", "text"),
    "refusal": ("text_delta", "text"),
    "reasoning": ("thinking_delta", "thinking"),
    "call": ("input_json_delta", "partial_json"),
}


class MessagesFromChat(FromChat):
    client = MESSAGES

    def _document(self) -> dict[str, Any]:
        content = [_content(block, block.text, OWN_MARK) for block in self._blocks]
        return self._message(content, self._stop(), self._counts())

    def _begin(self) -> None:
        # Chat reports usage last, so the real counts follow in `message_delta`.
        usage = {"input_tokens": 0, "output_tokens": 0}
        self._emit("message_start", message=self._message([], {"stop_reason": None, "stop_sequence": None}, usage))

    def _open_block(self, block: Block) -> None:
        self._emit("content_block_start", index=block.index, content_block=_content(block, "", ""))

    def _extend_block(self, block: Block, text: str) -> None:
        kind, field = _DELTAS[block.kind]
        self._emit("content_block_delta", index=block.index, delta={"type": kind, field: text})

    def _close_block(self, block: Block) -> None:
        if block.kind == "reasoning":
            self._emit(
                "content_block_delta", index=block.index, delta={"type": "signature_delta", "signature": OWN_MARK}
            )
        self._emit("content_block_stop", index=block.index)

    def _conclude(self) -> None:
        self._emit("message_delta", delta=self._stop(), usage=self._counts())
        self._emit("message_stop")

    def _emit(self, kind: str, **fields: Any) -> None:
        self._frames.append(sse.make_frame(kind.encode(), exact_json.dumps({"type": kind, **fields})))

    def _message(self, content: list[Any], stop: dict[str, Any], usage: dict[str, Any]) -> dict[str, Any]:
        head = {"id": f"msg_{self._id}", "type": "message", "role": "assistant", "model": self._model}
        return head | {"content": content} | stop | {"usage": usage}

    def _stop(self) -> dict[str, Any]:
        kinds = {block.kind for block in self._blocks}
        reason = _STOP_REASONS.get(self._finish) or ("tool_use" if "call" in kinds else None)
        if reason is None and self._stop_text in (self._request.get("stop_sequences") or ()):
            return {"stop_reason": "stop_sequence", "stop_sequence": self._stop_text}
        return {"stop_reason": reason or ("refusal" if "refusal" in kinds else "end_turn"), "stop_sequence": None}

    def _counts(self) -> dict[str, Any]:
        if (usage := self.usage_so_far()) is None:
            return {}  # Zeros would pass for a free call.
        read, written = usage.cache_read_tokens, usage.cache_write_tokens
        return {
            "input_tokens": max(usage.input_tokens - read - written, 0),
            "cache_creation_input_tokens": written,
            "cache_read_input_tokens": read,
            "output_tokens": usage.output_tokens,
            "output_tokens_details": {"thinking_tokens": usage.reasoning_tokens},
        }


def _content(block: Block, text: str, signature: str) -> dict[str, Any]:
    if block.kind == "call":
        return {"type": "tool_use", "id": block.call_id, "name": block.name, "input": call_input(text)}
    if block.kind == "reasoning":
        return {"type": "thinking", "thinking": text, "signature": signature}
    return {"type": "text", "text": text}
