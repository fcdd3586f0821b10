"""OpenAI Responses."""

from collections.abc import Iterator
from itertools import count

from gateway.demo.provider.generation import Event, Generation, Part
from gateway.demo.provider.wire import Frame, Json, Wire, error_body, openai_logprobs

_INCOMPLETE = {"length": "max_output_tokens", "filtered": "content_filter"}


class Responses(Wire):
    def __init__(self, generation: Generation) -> None:
        super().__init__(generation)
        self._sequence = count()
        self._opened = False

    def whole(self) -> Json:
        reason = _INCOMPLETE.get(self.generation.finish)
        return {
            **self._response("incomplete" if reason else "completed"),
            "incomplete_details": {"reason": reason} if reason else None,
            "output": [self._item(part, done=True) for part in self.generation.parts],
            "usage": self._usage() if self.reports_usage else None,
        }

    def opening(self) -> Iterator[Frame]:
        self._opened = True
        yield self._frame("created", response=self._response("in_progress"))
        yield self._frame("in_progress", response=self._response("in_progress"))

    def frames(self, event: Event) -> Iterator[Frame]:
        part = event.part
        index = self.generation.parts.index(part)
        place = {"item_id": _item_id(part), "output_index": index}
        if event.kind == "start":
            yield self._frame("output_item.added", output_index=index, item=self._item(part, done=False))
        if part.kind == "text":
            yield from self._text_frames(event, {**place, "content_index": 0})
        elif part.kind == "call":
            yield from self._call_frames(event, place)
        elif part.text:
            yield from self._summary_frames(event, {**place, "summary_index": 0})
        if event.kind == "stop":
            yield self._frame("output_item.done", output_index=index, item=self._item(part, done=True))

    def closing(self) -> Iterator[Frame]:
        response = self.whole()
        yield self._frame(response["status"], response=response)

    def error(self, status: int, message: str) -> Frame:
        if self._opened:
            code = "rate_limit_exceeded" if status == 429 else "server_error" if status >= 500 else "invalid_prompt"
            failed = {**self._response("failed"), "error": {"code": code, "message": message}}
            return self._frame("failed", response=failed)
        body = error_body("openai", status, message)
        return Frame({"type": "error", "sequence_number": next(self._sequence), **body}, "error")

    def _text_frames(self, event: Event, place: Json) -> Iterator[Frame]:
        if event.kind == "start":
            yield self._frame("content_part.added", **place, part=self._output_text([]))
        elif event.kind == "delta":
            yield self._frame("output_text.delta", **place, delta=event.text, logprobs=self._logprobs([event.text]))
        else:
            deltas = event.part.deltas
            yield self._frame("output_text.done", **place, text=event.part.text, logprobs=self._logprobs(deltas))
            yield self._frame("content_part.done", **place, part=self._output_text(deltas))

    def _call_frames(self, event: Event, place: Json) -> Iterator[Frame]:
        part = event.part
        kind, key = ("custom_tool_call", "input") if part.custom else ("function_call", "arguments")
        if event.kind == "delta":
            yield self._frame(f"{kind}_{key}.delta", **place, delta=event.text)
        elif event.kind == "stop":
            yield self._frame(f"{kind}_{key}.done", **place, **{key: part.text})

    def _summary_frames(self, event: Event, place: Json) -> Iterator[Frame]:
        if event.kind == "start":
            yield self._frame("reasoning_summary_part.added", **place, part=_summary(""))
        elif event.kind == "delta":
            yield self._frame("reasoning_summary_text.delta", **place, delta=event.text)
        else:
            yield self._frame("reasoning_summary_text.done", **place, text=event.part.text)
            yield self._frame("reasoning_summary_part.done", **place, part=_summary(event.part.text))

    def _frame(self, name: str, /, **fields: object) -> Frame:
        kind = f"response.{name}"
        return Frame({"type": kind, "sequence_number": next(self._sequence), **fields}, kind)

    def _response(self, status: str) -> Json:
        asked = self.request.json
        return {
            "id": f"resp_{self.generation.id}",
            "object": "response",
            "created_at": self.generation.created,
            "status": status,
            "error": None,
            "incomplete_details": None,
            "instructions": asked.get("instructions"),
            "max_output_tokens": asked.get("max_output_tokens"),
            "model": self.generation.model,
            "output": [],
            "parallel_tool_calls": asked.get("parallel_tool_calls", True),
            "previous_response_id": asked.get("previous_response_id"),
            "tool_choice": asked.get("tool_choice", "auto"),
            "tools": asked.get("tools", []),
            "usage": None,
            **self.reply.extra,
        }

    def _item(self, part: Part, done: bool) -> Json:
        item: Json = {"id": _item_id(part)}
        status = "completed" if done else "in_progress"
        text = part.text if done else ""
        if part.kind == "text":
            content = [self._output_text(part.deltas)] if done else []
            return {**item, "type": "message", "status": status, "role": "assistant", "content": content}
        if part.kind == "reasoning":
            item |= {"type": "reasoning", "summary": [_summary(text)] if text else []}
            return {**item, "encrypted_content": part.signature} if done else item
        item |= {"status": status, "call_id": part.call_id, "name": part.name}
        if part.namespace:
            item["namespace"] = part.namespace
        if part.custom:
            return {**item, "type": "custom_tool_call", "input": text}
        return {**item, "type": "function_call", "arguments": text}

    def _output_text(self, deltas: list[str]) -> Json:
        return {"type": "output_text", "annotations": [], "logprobs": self._logprobs(deltas), "text": "".join(deltas)}

    def _logprobs(self, tokens: list[str]) -> list[Json]:
        asked = "message.output_text.logprobs" in (self.request.json.get("include") or [])
        return openai_logprobs(tokens) if asked or self.reply.logprobs else []

    def _usage(self) -> Json:
        usage = self.generation.usage
        details: Json = {"cached_tokens": usage.cache_read_tokens, "cache_write_tokens": usage.cache_write_tokens}
        if usage.cache_write_tokens:
            details["cache_write_tokens_details"] = {
                "ttl_30m_tokens": usage.cache_write_tokens - usage.cache_write_long_tokens,
                "ttl_12h_tokens": usage.cache_write_long_tokens,
            }
        return {
            "input_tokens": usage.input_tokens,
            "input_tokens_details": details,
            "output_tokens": usage.output_tokens,
            "output_tokens_details": {"reasoning_tokens": usage.reasoning_tokens},
            "total_tokens": usage.input_tokens + usage.output_tokens,
        }


def _item_id(part: Part) -> str:
    return {"text": "msg_", "reasoning": "rs_", "call": "ctc_" if part.custom else "fc_"}[part.kind] + part.id


def _summary(text: str) -> Json:
    return {"type": "summary_text", "text": text}
