from typing import Any

from gateway.dialects.blocks import THINKING_TYPES, plain_block, plain_field, read_block, read_blocks, without_markers
from gateway.dialects.document import Path
from gateway.dialects.prompt import Prompt
from gateway.dialects.segments import Channel, Content, Role, Segment, ToolDefinition, objects, string
from gateway.dialects.view import RequestView, ShapeError, as_definition, whole_number

_CLIENT_TOOL_TYPES = ("custom", "bash", "text_editor", "computer", "memory")


class MessagesView(RequestView):
    history_key = "messages"
    prompt_keys = ("messages", "tools", "system")

    @property
    def output_limit_path(self) -> Path:
        return ("max_tokens",)

    @property
    def thinking_budget(self) -> int:
        return whole_number(self.get("thinking", "budget_tokens")) or 0

    @property
    def output_schema(self) -> Any:
        return self.get("output_config", "format", "schema") or self.get("output_format", "schema")

    @property
    def previous_response_id(self) -> str | None:
        return string(self.get("thread", "previous_message_id")) or None

    @property
    def opaque(self) -> bool:
        return self.previous_response_id is not None

    @property
    def stored_references(self) -> list[str]:
        return [previous] if (previous := self.previous_response_id) else []

    def forbid_tool_use(self) -> None:
        if self.tools:
            self.set(("tool_choice",), {"type": "none"})

    def check_shape(self) -> None:
        super().check_shape()
        self._check_messages()
        if not isinstance(self.body.get("system"), str | list | None):
            raise ShapeError("`system` must be a string or a list of blocks")

    def _read_prompt(self) -> Prompt:
        segment, system = self._segment, self.body.get("system")
        blocks: list[tuple[Path, Any]] = [(("system", index), block) for index, block in objects(system)]
        if system and isinstance(system, str):
            blocks = [(("system",), system)]
        return Prompt(
            self._entries("tools", as_definition, without_markers, _read_tool),
            [segment("system", path, block, plain_block, _read_system) for path, block in blocks],
            self._entries("messages", _role, _plain, _read_message),
        )


def _role(message: dict[str, Any]) -> Role:
    role = message["role"]
    if role == "assistant":
        return "assistant"
    if role == "system":
        return "system"
    blocks = message.get("content")
    if type(blocks) is list:
        for block in blocks:
            if type(block) is dict and block.get("type") == "tool_result":
                return "result"
    return "user"


def _plain(message: dict[str, Any]) -> dict[str, Any]:
    return plain_field(message, "content")


def _read_tool(segment: Segment) -> Content:
    tool = segment.value
    kind = string(tool.get("type")) or "custom"
    name, hosted = string(tool.get("name")) or kind, not kind.startswith(_CLIENT_TOOL_TYPES)
    return Content(
        definitions=[ToolDefinition(name, string(tool.get("description")), tool.get("input_schema"), hosted)]
    )


def _read_system(segment: Segment) -> Content:
    content = Content()
    if isinstance(segment.value, str):
        content.add_text("system", segment.value, segment.path)
    else:
        read_block(content, "system", segment.value, segment.path)
    return content


def _read_message(segment: Segment) -> Content:
    content, blocks, path = Content(), segment.value.get("content"), (*segment.path, "content")
    channel: Channel = "assistant" if segment.role == "assistant" else "system" if segment.role == "system" else "user"
    content.add_text(channel, blocks, path)
    for index, block in objects(blocks):
        kind = block.get("type")
        if kind == "tool_use":
            content.add_call(block.get("id"), block.get("name"), block.get("input"), (*path, index, "input"))
        elif kind == "tool_result":
            first_text, inner, place = len(content.texts), block.get("content"), (*path, index, "content")
            read_blocks(content, "tool", inner, place)
            content.add_result(block.get("tool_use_id"), "", first_text, place, block.get("is_error") is True)
        elif kind in THINKING_TYPES:
            content.signed = True
        else:
            read_block(content, channel, block, (*path, index))
    return content
