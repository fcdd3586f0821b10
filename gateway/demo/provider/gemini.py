"""Gemini's generateContent."""

from collections.abc import Iterator

from gateway.demo.provider.generation import Event, Generation, Part
from gateway.demo.provider.wire import Frame, Json, Verbatim, Wire

_FINISH = {"stop": "STOP", "tools": "STOP", "length": "MAX_TOKENS", "filtered": "SAFETY"}


class Gemini(Wire):
    def __init__(self, generation: Generation) -> None:
        super().__init__(generation)
        self._signature = ""  # of the last thought; it rides on the part that follows

    def whole(self) -> Json:
        parts = []
        for part in self.generation.parts:
            if part.kind != "reasoning" or part.text:
                parts.append(self._part(part, part.text))
            self._signature = part.signature
        if self._signature:
            parts.append(self._signed({"text": ""}))
        tokens = [delta for part in self.generation.of_kind("text") for delta in part.deltas]
        return self._response(parts, tokens, final=True)

    def opening(self) -> list[Frame]:
        return []

    def frames(self, event: Event) -> Iterator[Frame]:
        part = event.part
        if part.kind == "call" and event.kind == "stop":
            yield Frame(self._response([self._part(part, part.text)], []))
        elif part.kind != "call" and event.kind == "delta":
            yield Frame(self._response([self._part(part, event.text)], [event.text] if part.kind == "text" else []))
        elif part.kind == "reasoning" and event.kind == "stop":
            self._signature = part.signature

    def closing(self) -> Iterator[Frame]:
        yield Frame(self._response([self._signed({"text": ""})], [], final=True))

    def _part(self, part: Part, text: str) -> Json:
        if part.kind == "reasoning":
            return {"text": text, "thought": True}
        if part.kind == "text":
            return self._signed({"text": text})
        return self._signed({"functionCall": {"name": part.name, "args": Verbatim(text or "{}"), "id": part.call_id}})

    def _signed(self, part: Json) -> Json:
        signature, self._signature = self._signature, ""
        return {**part, "thoughtSignature": signature} if signature else part

    def _response(self, parts: list[Json], tokens: list[str], final: bool = False) -> Json:
        candidate: Json = {"content": {"parts": parts, "role": "model"}, "index": 0}
        if final:
            candidate["finishReason"] = _FINISH[self.generation.finish]
        if tokens and (self.reply.logprobs or self.request.generation_config.get("responseLogprobs")):
            chosen = [{"token": token, "logProbability": -0.25} for token in tokens]
            top = [{"candidates": [each]} for each in chosen]
            candidate["logprobsResult"] = {"topCandidates": top, "chosenCandidates": chosen}
        return {
            "candidates": [candidate],
            **({"usageMetadata": self._usage(final)} if self.reports_usage else {}),
            "modelVersion": self.generation.model,
            "responseId": self.generation.id,
            **self.reply.extra,
        }

    def _usage(self, final: bool) -> Json:
        usage = self.generation.usage
        if not final:
            return {"promptTokenCount": usage.input_tokens, "totalTokenCount": usage.input_tokens}
        counts = {
            "promptTokenCount": usage.input_tokens,
            "candidatesTokenCount": usage.output_tokens - usage.reasoning_tokens,
            "totalTokenCount": usage.input_tokens + usage.output_tokens,
            "cachedContentTokenCount": usage.cache_read_tokens,
            "thoughtsTokenCount": usage.reasoning_tokens,
        }
        return {name: count for name, count in counts.items() if count}  # protobuf's JSON leaves out zeros
