"""A Chat reply as a Responses reply."""

import time
from typing import Any

from gateway.dialects import exact_json, sse
from gateway.dialects.responses import RESPONSES
from gateway.dialects.translation.carrying import OWN_MARK, present
from gateway.dialects.translation.chat_replies import Block, FromChat
from gateway.dialects.translation.chat_to_messages import call_input
from gateway.dialects.translation.responses_to_chat import DeclaredTool, declared_tools

_INCOMPLETE = {"length": "max_output_tokens", "content_filter": "content_filter"}
_ID_PREFIXES = {"text": "msg", "refusal": "msg", "reasoning": "rs", "call": "fc"}
# The type of the content part, which also names its events, and the field that holds its text.
_PARTS = {"text": ("output_text", "text"), "refusal": ("refusal", "refusal"), "reasoning": ("reasoning_text", "text")}
_ECHOED = ("tools", "tool_choice", "parallel_tool_calls", "text", "max_output_tokens", "metadata")


class ResponsesFromChat(FromChat):
    client = RESPONSES

    def __init__(self, request: dict[str, Any]) -> None:
        super().__init__(request)
        self._tools = declared_tools(request)
        self._created = int(time.time())
        self._sequence = 0

    def _document(self) -> dict[str, Any]:
        reason = _INCOMPLETE.get(self._finish)
        return self._response("incomplete" if reason else "completed") | {
            "incomplete_details": {"reason": reason} if reason else None,
            "output": [self._item(block, done=True) for block in self._blocks],
            "usage": self._counts(),
        }

    def _begin(self) -> None:
        self._emit("created", response=self._response("in_progress"))
        self._emit("in_progress", response=self._response("in_progress"))

    def _open_block(self, block: Block) -> None:
        self._emit("output_item.added", output_index=block.index, item=self._item(block, done=False))
        if block.kind in ("text", "refusal"):
            self._emit_about(block, "content_part.added", part=_part(block, done=False))

    def _extend_block(self, block: Block, text: str) -> None:
        if block.kind == "text":
            self._emit_about(block, "output_text.delta", delta=text, logprobs=[])
        elif block.kind != "call":
            self._emit_about(block, f"{_PARTS[block.kind][0]}.delta", delta=text)
        elif not self._is_free_form(block):
            self._emit_about(block, "function_call_arguments.delta", delta=text)

    def _close_block(self, block: Block) -> None:
        item = self._item(block, done=True)
        if block.kind != "call":
            kind, field = _PARTS[block.kind]
            logprobs: dict[str, Any] = {"logprobs": []} if block.kind == "text" else {}
            for index, annotation in enumerate(_annotations(block)):
                self._emit_about(block, "output_text.annotation.added", annotation_index=index, annotation=annotation)
            self._emit_about(block, f"{kind}.done", **{field: block.text}, **logprobs)
            if block.kind != "reasoning":
                self._emit_about(block, "content_part.done", part=item["content"][0])
        elif "input" in item:
            # Free-form input came wrapped in JSON, so it is known only now.
            self._emit_about(block, "custom_tool_call_input.delta", delta=item["input"])
            self._emit_about(block, "custom_tool_call_input.done", input=item["input"])
        else:
            self._emit_about(block, "function_call_arguments.done", name=item["name"], arguments=item["arguments"])
        self._emit("output_item.done", output_index=block.index, item=item)

    def _conclude(self) -> None:
        response = self._document()
        self._emit(response["status"], response=response)

    def _emit(self, kind: str, **fields: Any) -> None:
        event = {"type": f"response.{kind}", "sequence_number": self._sequence, **fields}
        self._sequence += 1
        self._frames.append(sse.make_frame(event["type"].encode(), exact_json.dumps(event)))

    def _emit_about(self, block: Block, kind: str, **fields: Any) -> None:
        if block.kind != "call":
            fields["content_index"] = 0
        self._emit(kind, item_id=self._item_id(block), output_index=block.index, **fields)

    def _response(self, status: str) -> dict[str, Any]:
        return {
            "id": f"resp_{OWN_MARK}_{self._id}",
            "object": "response",
            "created_at": self._created,
            "status": status,
            "model": self._model,
            "error": None,
            "output": [],
            "store": False,
            "tools": [],
            "tool_choice": "auto",
            "parallel_tool_calls": True,
        } | present(self._request, *_ECHOED)

    def _item_id(self, block: Block) -> str:
        return f"{_ID_PREFIXES[block.kind]}_{OWN_MARK}_{self._id}_{block.index}"

    def _tool(self, block: Block) -> DeclaredTool:
        return self._tools.get(block.name) or DeclaredTool("", {})

    def _is_free_form(self, block: Block) -> bool:
        return self._tool(block).definition.get("type") == "custom"

    def _item(self, block: Block, done: bool) -> dict[str, Any]:
        item: dict[str, Any] = {"id": self._item_id(block), "status": "completed" if done else "in_progress"}
        if block.kind != "call":
            item["content"] = [_part(block, done=True)] if done else []
            if block.kind == "reasoning":
                return {"type": "reasoning", **item, "summary": []}
            return {"type": "message", **item, "role": "assistant"}
        namespace, definition = self._tool(block)
        item |= {"call_id": block.call_id, "name": definition.get("name", block.name)}
        if namespace:
            item["namespace"] = namespace
        if not self._is_free_form(block):
            return {"type": "function_call", **item, "arguments": (block.text or "{}") if done else ""}
        text = call_input(block.text).get("input") if done else ""
        return {"type": "custom_tool_call", **item, "input": text if isinstance(text, str) else block.text}

    def _counts(self) -> dict[str, Any] | None:
        if (usage := self.usage_so_far()) is None:
            return None
        cached = {"cached_tokens": usage.cache_read_tokens, "cache_write_tokens": usage.cache_write_tokens}
        return {
            "input_tokens": usage.input_tokens,
            "input_tokens_details": cached,
            "output_tokens": usage.output_tokens,
            "output_tokens_details": {"reasoning_tokens": usage.reasoning_tokens},
            "total_tokens": usage.input_tokens + usage.output_tokens,
        }


def _part(block: Block, done: bool) -> dict[str, Any]:
    kind, field = _PARTS[block.kind]
    part = {"type": kind, field: block.text if done else ""}
    return {**part, "annotations": _annotations(block) if done else []} if block.kind == "text" else part


def _annotations(block: Block) -> list[dict[str, Any]]:
    return [{"type": "url_citation", **citation} for citation in block.citations]
