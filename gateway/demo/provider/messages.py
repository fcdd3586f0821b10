"""Anthropic Messages."""

from collections.abc import Iterator

from gateway.demo.provider.generation import Event, Part
from gateway.demo.provider.wire import Frame, Json, Verbatim, Wire, error_body

_FINISH = {"stop": "end_turn", "tools": "tool_use", "length": "max_tokens", "filtered": "refusal"}
_DELTAS = {
    "text": ("text_delta", "text"),
    "reasoning": ("thinking_delta", "thinking"),
    "call": ("input_json_delta", "partial_json"),
}


class Messages(Wire):
    def whole(self) -> Json:
        content = [_block(part, done=True) for part in self.generation.parts]
        return {**self._message(content, _FINISH[self.generation.finish]), **self._usage(final=True)}

    def opening(self) -> Iterator[Frame]:
        yield _frame("message_start", message={**self._message([], None), **self._usage(final=False)})
        yield _frame("ping")

    def frames(self, event: Event) -> Iterator[Frame]:
        part = event.part
        index = self.generation.parts.index(part)
        if event.kind == "start":
            yield _frame("content_block_start", index=index, content_block=_block(part, done=False))
        elif event.kind == "stop":
            if part.kind == "reasoning" and not part.redacted:
                signature = {"type": "signature_delta", "signature": part.signature}
                yield _frame("content_block_delta", index=index, delta=signature)
            yield _frame("content_block_stop", index=index)
        elif not part.redacted:
            kind, key = _DELTAS[part.kind]
            yield _frame("content_block_delta", index=index, delta={"type": kind, key: event.text})

    def closing(self) -> Iterator[Frame]:
        usage = self._usage(final=True)
        if usage:
            del usage["usage"]["cache_creation"]  # only message_start has the split
        delta = {"stop_reason": _FINISH[self.generation.finish], "stop_sequence": None}
        yield _frame("message_delta", delta=delta, **usage)
        yield _frame("message_stop")

    def error(self, status: int, message: str) -> Frame:
        return Frame(error_body("anthropic", status, message), "error")

    def _message(self, content: list[Json], stop_reason: str | None) -> Json:
        return {
            "id": f"msg_{self.generation.id}",
            "type": "message",
            "role": "assistant",
            "model": self.generation.model,
            "content": content,
            "stop_reason": stop_reason,
            "stop_sequence": None,
            **self.reply.extra,
        }

    def _usage(self, final: bool) -> Json:
        if not self.reports_usage:
            return {}
        usage = self.generation.usage
        counts: Json = {
            "input_tokens": usage.input_tokens - usage.cache_read_tokens - usage.cache_write_tokens,
            "cache_creation_input_tokens": usage.cache_write_tokens,
            "cache_read_input_tokens": usage.cache_read_tokens,
            "cache_creation": {
                "ephemeral_5m_input_tokens": usage.cache_write_tokens - usage.cache_write_long_tokens,
                "ephemeral_1h_input_tokens": usage.cache_write_long_tokens,
            },
            "output_tokens": usage.output_tokens if final else min(1, usage.output_tokens),
        }
        if final and usage.reasoning_tokens:
            counts["output_tokens_details"] = {"thinking_tokens": usage.reasoning_tokens}
        return {"usage": counts}


def _frame(kind: str, **fields: object) -> Frame:
    return Frame({"type": kind, **fields}, kind)


def _block(part: Part, done: bool) -> Json:
    text = part.text if done else ""
    if part.kind == "text":
        return {"type": "text", "text": text}
    if part.kind == "call":
        return {"type": "tool_use", "id": part.call_id, "name": part.name, "input": Verbatim(text or "{}")}
    if part.redacted:
        return {"type": "redacted_thinking", "data": part.signature}
    return {"type": "thinking", "thinking": text, "signature": part.signature if done else ""}
