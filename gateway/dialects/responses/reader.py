from typing import Any

from budgets.usage import Usage
from gateway.dialects import exact_json
from gateway.dialects.citations import note_pointers
from gateway.dialects.dialect import ReplyReader, count, reconciled
from gateway.dialects.document import Path, dig
from gateway.dialects.reply import PartKind, Reply
from gateway.dialects.responses.view import CALL_FIELDS, call_id, call_name, call_namespace, is_client_call
from gateway.dialects.segments import objects, string
from gateway.dialects.sse import Frame
from gateway.dialects.view import RequestView

# Event family: the kind of part, the item's list that holds it, and its field in the `.done` event.
_FAMILIES: dict[str, tuple[PartKind, str, str]] = {
    "response.output_text": ("text", "content", "text"),
    "response.refusal": ("refusal", "content", "refusal"),
    "response.reasoning_text": ("reasoning", "content", "text"),
    "response.reasoning": ("reasoning", "content", "text"),
    "response.reasoning_summary_text": ("reasoning", "summary", "text"),
    "response.audio.transcript": ("text", "transcript", "transcript"),
    "response.function_call_arguments": ("call", "call", "arguments"),
    "response.custom_tool_call_input": ("call", "call", "input"),
}
_BLOCK_EVENTS = {
    "response.content_part": "content",
    "response.reasoning_part": "content",
    "response.reasoning_summary_part": "summary",
}
_BLOCK_KINDS: dict[str, PartKind] = {"refusal": "refusal", "reasoning_text": "reasoning", "summary_text": "reasoning"}
_LAST_EVENTS = ("response.completed", "response.incomplete", "response.failed")

Key = tuple[Any, str, int]
"""An item's position, the list in it that holds a part, and the part's place there."""


class ResponsesReader(ReplyReader):
    """Each text arrives as deltas and is then repeated up to four times; every repeat is tied to the same part."""

    def __init__(self, reply: Reply, request: RequestView, hide_usage: bool = False) -> None:
        super().__init__(reply, request, hide_usage)
        self._positions: dict[str, Any] = {}
        self._kinds: dict[Any, str] = {}
        """Each item's type by its position; `hosted` for a call that the provider runs."""
        self._numbers: dict[tuple[Any, str], dict[Any, int]] = {}

    def read_whole(self, frame: Frame, body: Any) -> None:
        self._read_response(frame, body, (), done=True)
        self.reply.complete = isinstance(body.get("output"), list)

    def read_event(self, frame: Frame, event: dict[str, Any]) -> None:
        kind = string(event.get("type"))
        family, _, phase = kind.rpartition(".")
        position = self._positions.get(event.get("item_id", ""), event.get("output_index"))
        if family in _FAMILIES:
            self._read_text(frame, event, position, family, phase)
        elif holder := _BLOCK_EVENTS.get(family):
            key = self._key(position, holder, event, is_new=phase == "added")
            self._read_block(frame, key, event["part"], ("part",), phase == "done")
        elif family == "response.output_item":
            self._read_item(frame, position, event["item"], ("item",), phase == "done")
        elif isinstance(response := event.get("response"), dict):
            frame.final = kind in _LAST_EVENTS
            self._read_response(frame, response, ("response",), frame.final)
            self.reply.complete |= frame.final and self.reply.error is None
        elif kind == "response.output_text.annotation.added":
            key = self._key(position, "content", event)
            self._read_annotation(frame, key, event.get("annotation"), ("annotation",))
        elif kind == "error" or event.get("error"):
            self._fail(event.get("error") or event)
        elif (call := self.reply.find((position, "call", 0))) and not call.closed:  # such as a shell's command
            self.reply.preview(frame, call)

    def _key(self, position: Any, holder: str, event: dict[str, Any], is_new: bool = False) -> Key:
        """By a part's place in its item. vLLM's index may instead run on across items, or rise with each delta."""
        numbers = self._numbers.setdefault((position, holder), {})
        if (given := event.get(f"{holder}_index", 0)) not in numbers:
            last = next(reversed(numbers.values()), -1)
            part = self.reply.find((position, holder, last))
            numbers[given] = last + (is_new or not numbers or bool(part and part.closed))
        return position, holder, numbers[given]

    def _read_text(self, frame: Frame, event: dict[str, Any], position: Any, family: str, phase: str) -> None:
        reply = self.reply
        kind, holder, field = _FAMILIES[family]
        if kind == "call" and self._kinds.get(position) == "hosted":
            return
        key = self._key(position, holder, event)
        spelled = ("logprobs",) if event.get("logprobs") else None
        if phase == "delta":
            reply.add(frame, reply.open(key, kind), event["delta"], ("delta",), False, spelled)
        elif phase == "done":
            text = event.get(field)
            reply.close(reply.repeat(frame, key, kind, text, (field,), False, spelled) if text else reply.find(key))

    def _read_block(self, frame: Frame, key: Key, block: dict[str, Any], path: Path, done: bool) -> None:
        is_thought = self._kinds.get(key[0]) == "reasoning"  # LiteLLM types it as it does an answer
        kind = "reasoning" if is_thought else _BLOCK_KINDS.get(block.get("type", ""), "text")
        field = "refusal" if kind == "refusal" else "text"
        if text := string(block.get(field)):
            spelled = (*path, "logprobs") if block.get("logprobs") else None
            self.reply.repeat(frame, key, kind, text, (*path, field), False, spelled)
        if done:
            self.reply.close(self.reply.find(key))
        for index, annotation in objects(block.get("annotations")):
            self._read_annotation(frame, key, annotation, (*path, "annotations", index))

    def _read_annotation(self, frame: Frame, key: Key, annotation: Any, path: Path) -> None:
        note_pointers(frame, self.reply.find(key), annotation, path, ("start_index", "end_index", "index"))
        self.reply.quote(frame, dig(annotation, "title"), (*path, "title"))
        if dig(annotation, "type") == "container_file_citation" and (file := string(annotation.get("file_id"))):
            self.reply.files[file] = string(annotation.get("container_id"))

    def _read_item(self, frame: Frame, position: Any, item: dict[str, Any], path: Path, done: bool) -> None:
        reply, kind = self.reply, string(item.get("type"))
        by_call_id = position is None or call_id(item) in self._positions  # llama.cpp gave a call no other name
        if item_id := string(item.get("id")) or (call_id(item) if by_call_id else ""):
            position = self._positions.setdefault(item_id, item_id if position is None else position)
        if container := string(item.get("container_id") or dig(item, "environment", "container_id")):
            reply.containers.append(container)
        if is_client_call(item):
            self._kinds[position] = kind
            self._read_call(frame, (position, "call", 0), item, path, done)
            return
        self._kinds[position] = "hosted" if kind.endswith("_call") else kind
        for holder in ("summary", "content"):
            for index, block in objects(item.get(holder)):
                if block.get("text") or block.get("refusal"):
                    self._numbers.setdefault((position, holder), {}).setdefault(index, index)
                self._read_block(frame, (position, holder, index), block, (*path, holder, index), done)
        # Ollama puts the plain text here.
        if (sealed := item.get("encrypted_content")) and sealed == dig(item, "summary", 0, "text"):
            reply.repeat(frame, (position, "summary", 0), "reasoning", sealed, (*path, "encrypted_content"))
        reply.has_commentary |= item.get("phase") == "commentary"
        if kind == "reasoning" and not frame.final:
            reply.sign()
        elif kind.endswith("_call"):
            reply.used_hosted_tools = True

    def _read_call(self, frame: Frame, key: Key, item: dict[str, Any], path: Path, done: bool) -> None:
        reply, name = self.reply, call_name(item)
        field = next((key for key in CALL_FIELDS if key in item), "arguments")
        value = item.get(field) or ""
        part = reply.find(key)
        if part is None or part.name not in ("", name):
            reply.close(part)
            part = reply.open(key, "call")
        if part.call_id not in ("", call_id(item)):
            part.streamed_id = part.call_id
        part.name, part.call_id = name, call_id(item)
        part.namespace, part.free_form = call_namespace(item), field == "input"
        encoded = not isinstance(value, str)
        if value and (done or not encoded):
            text = exact_json.dumps_text(value) if encoded else value
            part = reply.repeat(frame, key, "call", text, (*path, field), encoded)
        elif value:
            reply.preview(frame, part, (*path, field))
        else:
            reply.add(frame, part, "", (*path, field))
        if done:
            reply.close(part)

    def _read_response(self, frame: Frame, response: dict[str, Any], path: Path, done: bool) -> None:
        reply = self.reply
        reply.id, reply.model = string(response.get("id")) or reply.id, string(response.get("model")) or reply.model
        for position, item in enumerate(response.get("output") or ()):
            self._read_item(frame, position, item, (*path, "output", position), done)
        reply.quote(frame, response.get("output_text"), (*path, "output_text"))
        if response.get("error") or response.get("status") == "failed":
            self._fail(response.get("error") or "the response failed")
        if not done:
            return
        details = response.get("incomplete_details") or {}
        reply.finish_reason = string(details.get("reason")) or string(response.get("status"))
        reply.service_tier = string(response.get("service_tier"))
        if reply.id and self._request.get("store") is not False:
            reply.stored_ids = [reply.id, *self._positions]
        if usage := response.get("usage"):
            reply.usage, reply.usage_is_final = _usage(usage), True
        if reply.used_hosted_tools:
            kinds = [dig(item, "action", "type") for item in response.get("output") or () if _is_of_the_web(item)]
            reply.extras["web_searches"] = sum(kind in ("search", None) for kind in kinds)


def _is_of_the_web(item: dict[str, Any]) -> bool:
    return item.get("type") == "web_search_call" and item.get("status") != "failed"


def _usage(usage: dict[str, Any]) -> Usage:
    details = usage.get("input_tokens_details")
    counted = Usage(
        input_tokens=count(usage, "input_tokens"),
        output_tokens=count(usage, "output_tokens"),
        cache_read_tokens=count(details, "cached_tokens"),
        cache_write_tokens=count(details, "cache_write_tokens"),
        cache_write_long_tokens=count(details, "cache_write_tokens_details", "ttl_12h_tokens"),
        reasoning_tokens=count(usage, "output_tokens_details", "reasoning_tokens"),
    )
    return reconciled(counted, count(usage, "total_tokens"))
