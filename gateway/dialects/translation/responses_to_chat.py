"""A Responses request as a Chat request."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from gateway.dialects import exact_json
from gateway.dialects.document import dig
from gateway.dialects.segments import objects, string
from gateway.dialects.translation.carrying import Carried, Untranslatable, blocks_of, present, refuse_any, text_part
from gateway.dialects.translation.chat_writer import ChatWriter, Parts, function_choice

_COPIED = ("model", "temperature", "top_p", "user", "safety_identifier", "prompt_cache_key", "service_tier")
_HANDLED = frozenset(
    {*_COPIED, "input", "instructions", "max_output_tokens", "stream", "store", "background"}
    | {"tools", "tool_choice", "parallel_tool_calls", "text", "reasoning"}
)
_REFUSED = ("previous_response_id", "conversation", "prompt", "background")
_HOSTED_TOOLS = ("web_search", "file_search", "code_interpreter", "image_generation", "tool_search")
_FREE_FORM = {
    "type": "object",
    "properties": {"input": {"type": "string", "description": "The tool's whole input, as plain text."}},
    "required": ["input"],
    "additionalProperties": False,
}


class DeclaredTool(NamedTuple):
    namespace: str
    definition: dict[str, Any]


def declared_tools(source: dict[str, Any]) -> dict[str, DeclaredTool]:
    """The request's tools under the flat names that Chat knows them by."""
    added = [item for _, item in objects(source.get("input")) if item.get("type") == "additional_tools"]
    found: dict[str, DeclaredTool] = {}
    for holder in (source, *added):
        for tool in _flatten(holder.get("tools"), ""):
            name = _flat_name(tool.namespace, tool.definition.get("name") or tool.definition.get("type"))
            if found.get(name, tool).namespace != tool.namespace:
                raise Untranslatable(f"tools.{name}")
            found[name] = tool
    return found


def translate(source: dict[str, Any]) -> Carried:
    refuse_any(source, _REFUSED)
    carried, writer = Carried(), ChatWriter()
    carried.drop_others(source, _HANDLED)
    carried.copy(source, *_COPIED)
    if source.get("store"):
        carried.drop("store")
    if source.get("max_output_tokens") is not None:
        carried.body["max_tokens"] = source["max_output_tokens"]
    carried.drop_others(source.get("reasoning"), ("effort",), "reasoning.")
    _carry_tools(source, carried)
    _carry_output(source, carried)
    writer.say("system", _parts(source.get("instructions"), carried))
    history = source.get("input") or []
    for item in [{"role": "user", "content": history}] if isinstance(history, str) else history:
        _write_item(item, writer, carried)
    writer.finish(carried, source.get("stream"))
    return carried


def _flatten(tools: Any, namespace: str) -> Iterator[DeclaredTool]:
    for _, tool in objects(tools):
        if tool.get("type") == "namespace":
            yield from _flatten(tool.get("tools"), string(tool.get("name")))
        else:
            yield DeclaredTool(namespace, tool)


def _flat_name(namespace: Any, name: Any) -> str:
    return f"{namespace}__{name}" if namespace else string(name)


def _carry_tools(source: dict[str, Any], carried: Carried) -> None:
    tools = []
    for name, (_, tool) in declared_tools(source).items():
        kind = string(tool.get("type"))
        if kind.startswith(_HOSTED_TOOLS):
            carried.drop(f"tools.{kind}")
            continue
        if kind not in ("function", "custom"):
            raise Untranslatable(f"tools.{kind}")
        carried.drop_others(tool, ("type", "name", "description", "parameters", "strict"), "tools.")
        function = {"name": name} | present(tool, "description", "parameters", "strict")
        if kind == "custom":
            function["parameters"] = _FREE_FORM
        tools.append({"type": "function", "function": function})
    choice = source.get("tool_choice")
    if isinstance(choice, dict):
        if choice.get("type") not in ("function", "custom"):
            raise Untranslatable(f"tool_choice.{choice.get('type')}")
        choice = function_choice(_flat_name(choice.get("namespace"), choice.get("name")))
    if tools:
        carried.body |= {"tools": tools} | ({"tool_choice": choice} if choice else {})
        carried.copy(source, "parallel_tool_calls")


def _carry_output(source: dict[str, Any], carried: Carried) -> None:
    carried.drop_others(source.get("text"), ("format",), "text.")
    wanted = dig(source, "text", "format")
    if dig(wanted, "type") == "json_schema":
        described = present(wanted, "name", "description", "schema", "strict")
        carried.body["response_format"] = {"type": "json_schema", "json_schema": described}
    elif dig(wanted, "type") == "json_object":
        carried.body["response_format"] = {"type": "json_object"}


def _write_item(item: dict[str, Any], writer: ChatWriter, carried: Carried) -> None:
    kind = string(item.get("type")) or ("message" if "role" in item else "item_reference")
    if kind == "message" and item.get("role") == "assistant":
        for part in _parts(item.get("content"), carried):
            writer.assistant_text("content", text_part(part.get("text"))["text"])
    elif kind == "message":
        role = "system" if item.get("role") in ("system", "developer") else "user"
        writer.say(role, _parts(item.get("content"), carried))
    elif kind in ("function_call", "custom_tool_call"):
        arguments = string(item.get("arguments")) or "{}"
        if kind == "custom_tool_call":
            arguments = exact_json.dumps_text({"input": item.get("input")})
        writer.call(item.get("call_id"), _flat_name(item.get("namespace"), item.get("name")), arguments)
    elif kind in ("function_call_output", "custom_tool_call_output"):
        writer.result(item.get("call_id"), _parts(item.get("output"), carried))
    elif kind == "reasoning":
        carried.drop_others(item, ("type", "id", "status", "content"), "reasoning.")
        for _, block in objects(item.get("content")):
            writer.assistant_text("reasoning_content", string(block.get("text")))
    elif kind != "additional_tools":
        raise Untranslatable(f"input.{kind}")


def _parts(content: Any, carried: Carried) -> Parts:
    return [_part(block, carried) for block in blocks_of(content)]


def _part(block: dict[str, Any], carried: Carried) -> dict[str, Any]:
    kind = string(block.get("type"))
    if kind in ("text", "input_text", "output_text", "refusal"):
        carried.drop_others(block, ("type", "text", "refusal"))
        return text_part(block.get("text", block.get("refusal")))
    if kind == "input_image" and block.get("image_url"):
        return {"type": "image_url", "image_url": {"url": block["image_url"]} | present(block, "detail")}
    if kind == "input_file" and block.get("file_data"):
        return {"type": "file", "file": present(block, "filename", "file_data")}
    raise Untranslatable(f"content.{kind}")
