"""OpenAI Chat Completions."""

from collections.abc import Iterator

from gateway.demo.provider.generation import Event, Part
from gateway.demo.provider.wire import Frame, Json, Verbatim, Wire, openai_logprobs

_MOST_CHOICES = 128
_FINISH = {"stop": "stop", "tools": "tool_calls", "length": "length", "filtered": "content_filter"}


class Chat(Wire):
    @property
    def reports_usage(self) -> bool:
        asked = (self.request.json.get("stream_options") or {}).get("include_usage")
        return self.reply.report_usage and bool(asked or not self.request.stream)

    def whole(self) -> Json:
        generation = self.generation
        tokens = [delta for part in generation.of_kind("text") for delta in part.deltas]
        message: Json = {"role": "assistant", "content": "".join(tokens) if tokens else None, "refusal": None}
        if thoughts := generation.of_kind("reasoning"):
            message["reasoning_content"] = "".join(part.text for part in thoughts)
        if calls := generation.of_kind("call"):
            message["tool_calls"] = [_call(part, part.text) for part in calls]
        choice = {"message": message, "logprobs": self._logprobs(tokens), "finish_reason": _FINISH[generation.finish]}
        body = self._envelope("chat.completion", [{"index": index, **choice} for index in self._choices])
        return {**body, "usage": self._usage()} if self.reports_usage else body

    def opening(self) -> Iterator[Frame]:
        return self._chunks({"role": "assistant", "content": "", "refusal": None})

    def frames(self, event: Event) -> Iterator[Frame]:
        part = event.part
        if part.kind == "call" and event.kind != "stop":
            more = {"custom": {"input": event.text}} if part.custom else {"function": {"arguments": event.text}}
            index = self.generation.of_kind("call").index(part)
            call = _call(part, "") if event.kind == "start" else more
            yield from self._chunks({"tool_calls": [{"index": index, **call}]})
        elif event.kind == "delta" and part.kind == "text":
            yield from self._chunks({"content": event.text}, logprobs=self._logprobs([event.text]))
        elif event.kind == "delta":
            yield from self._chunks({"reasoning_content": event.text})

    def closing(self) -> Iterator[Frame]:
        yield from self._chunks({}, finish=_FINISH[self.generation.finish])
        if self.reports_usage:
            yield Frame({**self._envelope("chat.completion.chunk", []), "usage": self._usage()})
        yield Frame(Verbatim("[DONE]"))

    @property
    def _choices(self) -> range:
        return range(min(self.request.json.get("n") or 1, _MOST_CHOICES))

    def _chunks(self, delta: Json, logprobs: Json | None = None, finish: str | None = None) -> Iterator[Frame]:
        for index in self._choices:
            choice = {"index": index, "delta": delta, "logprobs": logprobs, "finish_reason": finish}
            chunk = self._envelope("chat.completion.chunk", [choice])
            yield Frame({**chunk, "usage": None} if self.reports_usage else chunk)

    def _envelope(self, kind: str, choices: list[Json]) -> Json:
        return {
            "id": f"chatcmpl-{self.generation.id}",
            "object": kind,
            "created": self.generation.created,
            "model": self.generation.model,
            "service_tier": "default",
            "system_fingerprint": "fp_scripted",
            "choices": choices,
            **self.reply.extra,
        }

    def _logprobs(self, tokens: list[str]) -> Json | None:
        wanted = self.reply.logprobs or self.request.json.get("logprobs")
        return {"content": openai_logprobs(tokens), "refusal": None} if wanted else None

    def _usage(self) -> Json:
        usage = self.generation.usage
        return {
            "prompt_tokens": usage.input_tokens,
            "completion_tokens": usage.output_tokens,
            "total_tokens": usage.input_tokens + usage.output_tokens,
            "prompt_tokens_details": {
                "cached_tokens": usage.cache_read_tokens,
                "cache_write_tokens": usage.cache_write_tokens,
            },
            "completion_tokens_details": {"reasoning_tokens": usage.reasoning_tokens},
        }


def _call(part: Part, text: str) -> Json:
    if part.custom:
        return {"id": part.call_id, "type": "custom", "custom": {"name": part.name, "input": text}}
    return {"id": part.call_id, "type": "function", "function": {"name": part.name, "arguments": text}}
