from typing import Any

from gateway.dialects.blocks import plain_field, read_blocks, without_markers
from gateway.dialects.chat_roles import role_of
from gateway.dialects.document import Path, dig
from gateway.dialects.prompt import Prompt
from gateway.dialects.segments import (
    Channel,
    Content,
    Role,
    Segment,
    Text,
    ToolDefinition,
    canonical_arguments,
    objects,
    string,
)
from gateway.dialects.view import RequestView, ShapeError, as_definition, whole_number

_ROLES: dict[str, Role] = {
    "system": "system",
    "developer": "system",
    "assistant": "assistant",
    "tool": "result",
    "function": "result",
}
_TOOL_FIELDS = {"web_search_options": "web_search", "search_parameters": "web_search", "data_sources": "data_sources"}
"""OpenAI's, xAI's and Azure's."""
_CHANNELS: dict[Role, Channel] = {"system": "system", "user": "user", "assistant": "assistant", "result": "tool"}


class ChatView(RequestView):
    history_key = "messages"
    prompt_keys = ("messages", "tools", "functions")

    @property
    def output_limit_path(self) -> Path:
        legacy = self.body.get("max_tokens") is not None and self.body.get("max_completion_tokens") is None
        return ("max_tokens",) if legacy else ("max_completion_tokens",)

    @property
    def other_output_limits(self) -> list[Path]:
        """Some servers read only the old name. llama.cpp prefers one of its own, where zero asks for no answer."""
        body = self.body
        paths: list[Path] = [("n_predict",)] if body.get("n_predict") else []
        if body.get("max_completion_tokens") is not None and body.get("max_tokens") is not None:
            paths.append(("max_tokens",))
        return paths

    def set_max_output_tokens(self, tokens: int, *, old_name: bool = False) -> None:
        if old_name and self.get(*self.output_limit_path) is None:
            self.set(("max_tokens",), tokens)
        super().set_max_output_tokens(tokens)

    @property
    def may_get_media(self) -> bool:
        return "audio" in self.body or "modalities" in self.body

    @property
    def open_ended_cost(self) -> str:
        return "prediction" if self.body.get("prediction") else super().open_ended_cost

    @property
    def other_input(self) -> list[Any]:
        given = super().other_input
        return [*given, documents] if (documents := self.body.get("documents")) else given  # vLLM's and Cohere's

    @property
    def predicted(self) -> list[Text]:
        read_blocks(content := Content(), "assistant", self.get("prediction", "content"), ("prediction", "content"))
        return content.texts

    @property
    def choices(self) -> int:
        asked = (whole_number(self.body["n"]) or 1) if "n" in self.body else 1
        return max(asked, whole_number(self.body["n_cmpl"]) or 1) if "n_cmpl" in self.body else asked  # llama.cpp's

    @property
    def output_schema(self) -> Any:
        if "response_format" in self.body and self.get("response_format", "type") in ("json_schema", "json_object"):
            return self.get("response_format", "json_schema", "schema") or {}
        return None

    def forbid_tool_use(self) -> None:
        if self.body.get("functions"):
            self.set(("function_call",), "none")
        else:
            super().forbid_tool_use()

    def ask_for_usage(self) -> bool:
        if not self.stream or self.get("stream_options", "include_usage") is True:
            return False
        self.set(("stream_options", "include_usage"), True)
        return True

    def check_shape(self) -> None:
        super().check_shape()
        self._check_messages()
        if "n" in self.body:
            self._check_count(("n",))
        if "stream_options" in self.body and not isinstance(self.body["stream_options"], dict | None):
            raise ShapeError("`stream_options` must be an object")

    def _tools_in_fields(self) -> list[str]:
        given = [field for field in _TOOL_FIELDS if self.body.get(field) is not None]
        return [_TOOL_FIELDS[field] for field in given if self.get(field, "mode") != "off"] + super()._tools_in_fields()

    def _read_prompt(self) -> Prompt:
        tools = self._entries("tools", as_definition, without_markers, _read_tool) if "tools" in self.body else []
        if "functions" in self.body:
            tools += self._entries("functions", as_definition, without_markers, _read_tool)
        entries, first = self._entries("messages", _role, _plain, _read_message), 0
        while first < len(entries) and entries[first].role == "system":
            first += 1
        return Prompt(tools, entries[:first], entries[first:])


def _role(message: dict[str, Any]) -> Role:
    return _ROLES.get(message["role"]) or _ROLES.get(role_of(message), "user")


def _plain(message: dict[str, Any]) -> dict[str, Any]:
    message = plain_field(without_markers(message), "content")
    if "tool_calls" in message and (calls := objects(message["tool_calls"])):
        return {**message, "tool_calls": [_plain_call(call) for _, call in calls]}
    return message


def _plain_call(call: dict[str, Any]) -> Any:
    function = call.get("function")
    if type(function) is not dict:
        return call
    arguments = canonical_arguments(function.get("arguments"))
    return {**without_markers(call), "function": {**function, "arguments": arguments}}


def _read_tool(segment: Segment) -> Content:
    tool = segment.value
    spec = tool.get("function") or tool.get("custom") or tool
    name = string(dig(spec, "name"))
    definition = ToolDefinition(
        name or string(tool.get("type")), string(dig(spec, "description")), dig(spec, "parameters"), hosted=not name
    )
    return Content(definitions=[definition])


def _read_message(segment: Segment) -> Content:
    message, path, content = segment.value, segment.path, Content()
    read_blocks(content, _CHANNELS[segment.role], message.get("content"), (*path, "content"))
    if segment.role == "result":
        content.add_result(message.get("tool_call_id"), message.get("name"), 0, (*path, "content"))
    for index, call in objects(message["tool_calls"]) if "tool_calls" in message else ():
        kind, field = ("custom", "input") if call.get("custom") else ("function", "arguments")
        place = (*path, "tool_calls", index, kind, field)
        content.add_call(call.get("id"), dig(call, kind, "name"), dig(call, kind, field), place)
    if isinstance(legacy := message.get("function_call"), dict):
        content.add_call("", legacy.get("name"), legacy.get("arguments"), (*path, "function_call", "arguments"))
    return content
