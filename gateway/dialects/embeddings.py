"""Embeddings: authenticated, budgeted and billed, but no part of a conversation."""

from typing import Any

from budgets.usage import Usage
from gateway.dialects.dialect import OpenAIDialect, ReplyReader, count
from gateway.dialects.document import Path, dig
from gateway.dialects.gemini import Gemini
from gateway.dialects.prompt import Prompt
from gateway.dialects.segments import Content, Segment, objects, string
from gateway.dialects.sse import Frame
from gateway.dialects.view import RequestView, ShapeError
from policies.context.sizes import BYTES_PER_TOKEN


class EmbeddingsView(RequestView):
    history_key = "input"
    prompt_keys = ("input", "content", "requests")

    @property
    def model(self) -> str:
        return self._url_model or super().model

    @property
    def stream(self) -> bool:
        return False

    @property
    def output_limit_path(self) -> Path:
        return ("max_tokens",)

    @property
    def max_output_tokens(self) -> int:
        return 0

    def set_model(self, model: str) -> None:
        if not self._url_model:
            super().set_model(model)
        elif model != self._url_model:
            self._url_model = model
            holders: list[Path] = [(), *(("requests", index) for index, _ in objects(self.body.get("requests")))]
            for holder in holders:
                if self.get(*holder, "model"):
                    self.set((*holder, "model"), f"models/{model}")

    def check_shape(self) -> None:
        self._check_model()
        fields = ("content", "requests") if self._url_model else ("input",)
        if not any(self.body.get(field) and isinstance(self.body[field], str | list | dict) for field in fields):
            raise ShapeError(f"`{fields[0]}` must hold something to embed")

    def _read_prompt(self) -> Prompt:
        inputs = [
            self._segment("user", (key,), self.body[key], lambda value: value, _read_input)
            for key in self.prompt_keys
            if key in self.body
        ]
        for each in inputs:
            if ids := _token_ids_in(each.value):
                each.size = ids * BYTES_PER_TOKEN
        return Prompt([], [], inputs)


def _token_ids_in(value: Any) -> int:
    """How many, if the input is one list of them or several."""
    lists = [value] if type(dig(value, 0)) is int else value if type(dig(value, 0, 0)) is int else []
    return sum(map(len, lists)) if all(type(each) is list for each in lists) else 0


def _read_input(segment: Segment) -> Content:
    content = Content()

    def read(value: Any, path: Path) -> None:
        if isinstance(value, dict):
            for key in ("content", "parts", "text", "title"):
                read(value.get(key), (*path, key))
        elif isinstance(value, list):
            for index, item in enumerate(value if value and not isinstance(value[0], int) else ()):  # not token ids
                read(item, (*path, index))
        else:
            content.add_text("user", value, path)

    read(segment.value, segment.path)
    return content


class EmbeddingsReader(ReplyReader):
    def read_whole(self, frame: Frame, body: Any) -> None:
        reply = self.reply
        if error := body.get("error"):
            self._fail(error)
        reply.model, reply.complete = string(body.get("model")), True
        if tokens := count(body, "usage", "prompt_tokens") or count(body, "usageMetadata", "promptTokenCount"):
            reply.usage, reply.usage_is_final = Usage(input_tokens=tokens), True

    def read_event(self, frame: Frame, event: dict[str, Any]) -> None:
        raise ValueError("embeddings do not stream")


class Embeddings(OpenAIDialect):
    name = operation = "embeddings"
    path = "/v1/embeddings"
    view = EmbeddingsView
    reader = EmbeddingsReader
    conversational = has_history = False


class GeminiEmbeddings(Gemini):
    name = "gemini_embeddings"
    operation = "embeddings"
    view = EmbeddingsView
    reader = EmbeddingsReader
    conversational = has_history = False


EMBEDDINGS = Embeddings()
GEMINI_EMBEDDINGS = GeminiEmbeddings()
