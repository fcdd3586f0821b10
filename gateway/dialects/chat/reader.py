from typing import Any

from gateway.dialects import exact_json
from gateway.dialects.chat.calls import starts_another
from gateway.dialects.chat.reasoning import PLAIN_FIELDS, nested_reasoning, texts_in_blocks
from gateway.dialects.chat.usage import read_usage, usage_in
from gateway.dialects.citations import note_pointers
from gateway.dialects.dialect import ReplyReader, count, index_of
from gateway.dialects.document import Path, dig
from gateway.dialects.regions import names_a_region
from gateway.dialects.reply import Part, PartKind, Reply
from gateway.dialects.segments import objects, string
from gateway.dialects.sse import Frame
from gateway.dialects.translation.chat_to_messages import TEXT_BEFORE
from gateway.dialects.view import RequestView

_FIRST_CONTENT = ("choices", 0, "delta", "content")
_SIDE_TEXTS: tuple[tuple[str, PartKind], ...] = (
    *((field, "reasoning") for field in PLAIN_FIELDS),
    ("refusal", "refusal"),
)
_AUDIO_DETAILS = (("input_audio", "prompt_tokens_details"), ("output_audio", "completion_tokens_details"))
_TEXTS: tuple[tuple[str, PartKind], ...] = (*_SIDE_TEXTS, ("content", "text"))
_BESIDE_THE_ANSWER = ("reasoning_details", "provider_specific_fields", "audio", *dict(_SIDE_TEXTS))
_INTERLEAVING = 200
"""Characters of the answer after which reasoning that broke into it is over. Until then it may go on in mid-word."""


class ChatReader(ReplyReader):
    def __init__(self, reply: Reply, request: RequestView, hide_usage: bool = False) -> None:
        super().__init__(reply, request, hide_usage)
        self._choices = request.choices
        self._finished: set[int] = set()
        self._open_texts: dict[tuple[int, str], Part] = {}
        self._reasoning_stays_open = 0
        """For so many more characters of the answer."""
        self._call_indexes: dict[str, int] = {}

    def read_whole(self, frame: Frame, body: Any) -> None:
        self._read(frame, body, "message")
        self.reply.complete = isinstance(body.get("choices"), list)

    def read_event(self, frame: Frame, event: dict[str, Any]) -> None:
        if self._adds_only_text(frame, event):
            return
        self._read(frame, event, "delta")
        if self._hide_usage and event.get("usage") and not event.get("choices"):
            frame.raw = b""

    def read_done(self, frame: Frame) -> None:
        frame.final = self.reply.complete = True

    def _adds_only_text(self, frame: Frame, event: dict[str, Any]) -> bool:
        """Takes the event that nearly all of a stream consists of, more quickly than `_read` would."""
        part, choices = self._open_texts.get((0, "content")), event.get("choices")
        if part is None or part.closed or not choices or len(choices) > 1 or event.get("usage") or "error" in event:
            return False
        choice = choices[0]
        delta = choice.get("delta")
        if not delta or len(delta) > 1 or choice.get("index") or choice.get("finish_reason") or choice.get("logprobs"):
            return False
        if type(text := delta.get("content")) is not str or not text or not self.reply.id:
            return False
        if "message" in choice or "text" in choice or self._reasoning_stays_open:
            return False
        self.reply.add(frame, part, text, _FIRST_CONTENT)
        return True

    def _read(self, frame: Frame, body: dict[str, Any], holder: str) -> None:
        reply = self.reply
        if not reply.id:
            reply.id, reply.model = string(body.get("id")), string(body.get("model"))
            if reply.id and self._request.body.get("store") is True:
                reply.other_objects.add(reply.id)
        if error := body.get("error"):
            self._fail(error)
        for position, choice in enumerate(body.get("choices") or ()):
            index = index_of(choice, position)
            if message := choice.get(holder):
                spelled = ("choices", position, "logprobs") if choice.get("logprobs") else None
                self._read_message(frame, index, message, ("choices", position, holder), spelled)
            if holder == "delta" and (message := choice.get("message")):
                self._read_repeated(frame, index, message, ("choices", position, "message"))
            if text := choice.get("text"):  # Together repeats each delta there
                for field, kind in [each for each in _TEXTS if dig(choice, holder, each[0]) == text][-1:]:
                    self._repeat_text(frame, index, field, kind, string(text), ("choices", position, "text"))
            if reason := choice.get("finish_reason"):
                reply.finish_reason = string(reason)
                reply.close_all(index)
                self._finished.add(index)
                if len(self._finished) >= self._choices:
                    frame.final = reply.complete = True
        if usage := usage_in(body):
            reply.usage = read_usage(usage)
            for name, details in _AUDIO_DETAILS:
                if tokens := count(usage, details, "audio_tokens"):
                    reply.extras[name] = tokens
            reply.usage_is_final = reply.complete or holder == "message" or not body.get("choices")
            reply.service_tier = string(body.get("service_tier"))
            if reply.is_translated:
                reply.is_regional = names_a_region(usage)

    def _read_message(
        self, frame: Frame, choice: int, message: dict[str, Any], path: Path, spelled: Path | None
    ) -> None:
        content = message.get("content")
        has_more = len(message) > 1 or content is None
        if has_more and any(map(message.get, _BESIDE_THE_ANSWER)):
            for field, kind in _SIDE_TEXTS:
                if text := message.get(field):
                    self._add_text(frame, choice, field, kind, text, (*path, field), spelled)
            self._read_nested(frame, choice, message, path)
            if audio_id := string(dig(message, "audio", "id")):
                self.reply.other_objects.add(audio_id)
            transcript = dig(message, "audio", "transcript")
            self._add_text(frame, choice, "content", "text", transcript, (*path, "audio", "transcript"), None)
        if type(content) is list:
            for kind, text, place, is_signed in texts_in_blocks(content):
                field = "content" if kind == "text" else kind
                self._add_text(frame, choice, field, kind, text, (*path, "content", *place), spelled, is_signed)
        else:
            self._add_text(frame, choice, "content", "text", content, (*path, "content"), spelled)
        if has_more:
            if "reasoning_details" in message and any(
                TEXT_BEFORE in each for _, each in objects(message["reasoning_details"])
            ):
                self.reply.sign()  # A whole message lists its details first, but these cover its text.
            for position, call in enumerate(message.get("tool_calls") or ()):
                self._add_call(frame, choice, position, call, (*path, "tool_calls", position), spelled)
            if legacy := message.get("function_call"):
                self._add_call(frame, choice, 0, {"function_call": legacy}, path, spelled)
            if annotations := message.get("annotations"):
                self._read_citations(frame, choice, annotations, (*path, "annotations"))
        if "context" in message:
            self._read_sources(frame, message["context"], (*path, "context"))

    def _read_nested(self, frame: Frame, choice: int, message: dict[str, Any], path: Path) -> None:
        reply, texts = self.reply, self._open_texts
        for name, text, place, is_signed in nested_reasoning(message, "delta" in path, reply.is_translated):
            part = texts[choice, name] = reply.open((choice, name), "reasoning", choice)
            part.signed |= is_signed
            part.is_copy = any((choice, field) in texts for field in PLAIN_FIELDS)
            self._reasoning_stays_open = _INTERLEAVING
            reply.add(frame, part, text, (*path, *place))
        if any(each.get("signature") or each.get("data") for _, each in objects(message.get("reasoning_details"))):
            reply.sign()

    def _read_citations(self, frame: Frame, choice: int, annotations: Any, path: Path) -> None:
        for position, annotation in objects(annotations):
            holder = ("url_citation",) if "url_citation" in annotation else ()  # some servers write it flat
            citation, place = dig(annotation, *holder), (*path, position, *holder)
            note_pointers(frame, self.reply.find((choice, "content")), citation, place, ("start_index", "end_index"))
            for field in ("title", "content"):
                self.reply.quote(frame, dig(citation, field), (*place, field))

    def _read_sources(self, frame: Frame, context: Any, path: Path) -> None:
        """What Azure's `data_sources` looked for and found in the operator's own documents."""
        self.reply.quote(frame, dig(context, "intent"), (*path, "intent"))
        for holder in ("citations", "all_retrieved_documents"):
            for position, source in objects(dig(context, holder)):
                for field in ("title", "content", "filepath"):
                    self.reply.quote(frame, source.get(field), (*path, holder, position, field))
                queries = source.get("search_queries")
                for index, query in enumerate(queries if type(queries) is list else ()):
                    self.reply.quote(frame, query, (*path, holder, position, "search_queries", index))

    def _read_repeated(self, frame: Frame, choice: int, message: dict[str, Any], path: Path) -> None:
        """Some compatible servers put a message beside a delta: the same piece again, or all pieces so far."""
        for field, kind in _TEXTS:
            self._repeat_text(frame, choice, field, kind, string(message.get(field)), (*path, field))
        for each in nested_reasoning(message, is_delta=False):
            if not each.is_signed:
                self.reply.quote(frame, each.text, (*path, *each.place))
        for position, call in objects(message.get("tool_calls")):
            self._repeat_call(frame, choice, position, call, (*path, "tool_calls", position))
        self._repeat_call(frame, choice, 0, {"function_call": message.get("function_call")}, path)
        self._read_citations(frame, choice, message.get("annotations"), (*path, "annotations"))

    def _repeat_text(self, frame: Frame, choice: int, field: str, kind: PartKind, text: str, path: Path) -> None:
        if text:
            reply, key = self.reply, (choice, field)
            part = self._open_texts[key] = reply.find(key) or reply.open(key, kind, choice)
            if not reply.mirror(frame, part, text, path):
                reply.quote(frame, text, path)

    def _repeat_call(self, frame: Frame, choice: int, position: int, call: dict[str, Any], path: Path) -> None:
        """One that differs from what the deltas brought is judged as a call of its own."""
        holder, field = _place_of_arguments(call)
        reply, path = self.reply, (*path, holder, field)
        name, arguments = string(dig(call, holder, "name")), string(dig(call, holder, field))
        if not (name or arguments):
            return
        known = reply.find((choice, position))
        if known and name in ("", known.name) and reply.mirror(frame, known, arguments, path):
            return
        part = reply.open((choice, position, len(reply.parts)) if known else (choice, position), "call", choice)
        part.name, part.free_form = name, holder == "custom"
        reply.add(frame, part, arguments, path)

    def _add_text(
        self,
        frame: Frame,
        choice: int,
        field: str,
        kind: PartKind,
        text: Any,
        path: Path,
        spelled: Path | None,
        is_signed: bool = False,
    ) -> None:
        if not text or type(text) is not str:
            return
        part = self._open_texts.get((choice, field))
        if kind == "reasoning":
            self._reasoning_stays_open = _INTERLEAVING
        elif part and not part.closed and self._reasoning_stays_open > len(text):
            self._reasoning_stays_open -= len(text)
        else:
            self._reasoning_stays_open = 0
            self._close_texts(choice, "reasoning")
        if part is None or part.closed:
            part = self._open_texts[choice, field] = self.reply.open((choice, field), kind, choice)
            part.signed = is_signed
        self.reply.add(frame, part, text, path, False, spelled)

    def _close_texts(self, choice: int, kind: PartKind | None = None) -> None:
        for part in self._open_texts.values():
            if part.choice == choice and kind in (None, part.kind):
                self.reply.close(part)

    def _add_call(
        self, frame: Frame, choice: int, position: int, call: dict[str, Any], path: Path, spelled: Path | None
    ) -> None:
        self._close_texts(choice)
        call_id, index = string(call.get("id")), call.get("index")
        if index is None and "message" in path:
            index = position
        elif index is None:
            # Some compatible servers number no calls: a new id starts one, and a delta without an id continues it.
            known = self._call_indexes
            index = known.setdefault(call_id, len(known)) if call_id else max(len(known) - 1, 0)
        part = self.reply.open((choice, index), "call", choice)
        if starts_another(call, part):
            self.reply.close(part)
            part = self.reply.open((choice, index), "call", choice)
        holder, field = _place_of_arguments(call)
        name, arguments = string(dig(call, holder, "name")), dig(call, holder, field) or ""
        part.call_id = part.call_id or call_id
        part.free_form |= holder == "custom"
        if name != part.name:
            part.name += name
        encoded = not isinstance(arguments, str)
        text = exact_json.dumps_text(arguments) if encoded else arguments
        self.reply.add(frame, part, text, (*path, holder, field), encoded, spelled)


def _place_of_arguments(call: dict[str, Any]) -> tuple[str, str]:
    if call.get("custom"):
        return "custom", "input"
    return "function_call" if call.get("function_call") else "function", "arguments"
