import re
from functools import cache
from typing import Any

from gateway.dialects import exact_json
from gateway.dialects.document import Path, dig
from gateway.dialects.prompt import Prompt
from gateway.dialects.segments import Channel, Content, Role, Segment, Text, ToolDefinition, objects, string
from gateway.dialects.view import RequestView, ShapeError, whole_number


class GeminiView(RequestView):
    """The API takes each field in camel case or snake case, mixed freely, and names the model in the URL."""

    history_key = "contents"
    prompt_keys = ("contents", "tools", "systemInstruction", "system_instruction")

    def locate(self, *names: str) -> Path:
        """The path of a field given in camel case, in the spelling that this request uses."""
        path: Path = ()
        for name in names:
            path = (*path, spelling(self.get(*path), name))
        return path

    @property
    def model(self) -> str:
        return self._url_model

    @property
    def stream(self) -> bool:
        return self._url_stream

    @property
    def output_limit_path(self) -> Path:
        return self.locate("generationConfig", "maxOutputTokens")

    @property
    def choices(self) -> int:
        return whole_number(self._setting("candidateCount")) or 1

    @property
    def thinking_budget_path(self) -> Path:
        return self.locate("generationConfig", "thinkingConfig", "thinkingBudget")

    @property
    def output_schema(self) -> Any:
        if self._setting("responseMimeType") != "application/json":
            return None
        return self._setting("responseJsonSchema") or self._setting("responseSchema") or {}

    @property
    def is_partly_stored(self) -> bool:
        return self.get(*self.locate("cachedContent")) is not None

    @property
    def continuation(self) -> str:
        return string(self.get(*self.locate("continuationToken")))

    @property
    def may_get_media(self) -> bool:
        return True  # an image model draws without being told to

    @property
    def price_tier(self) -> str:
        return string(self.get(*self.locate("serviceTier"))).lower()

    def set_model(self, model: str) -> None:
        self._url_model = model
        if "model" in self.body:
            self.set(("model",), f"models/{model}")

    def note(self, text: str) -> Any:
        return {"role": "user", "parts": [{"text": text}]}

    def forbid_tool_use(self) -> None:
        if self.tools:
            self.set(self.locate("toolConfig", "functionCallingConfig"), {"mode": "NONE"})

    def check_shape(self) -> None:
        super().check_shape()
        self._check_count(self.locate("generationConfig", "candidateCount"))
        for index, message in self._unchecked("contents"):
            if not isinstance(message.get("parts"), list | None):
                raise ShapeError(f"`contents[{index}].parts` must be a list")
        for holder in (self.body, self.get(*self.locate("generationConfig"))):
            for key in holder if isinstance(holder, dict) else ():
                if not key.islower() and _snake(key) in holder and _snake(key) != key:
                    raise ShapeError(f"`{key}` and `{_snake(key)}` are the same field; send only one")

    def _setting(self, *names: str) -> Any:
        return self.get(*self.locate("generationConfig", *names))

    def _decode(self, value: str) -> Any:
        decoded = super()._decode(value)
        return decoded if isinstance(decoded, dict) else {"output": value}

    def _read_prompt(self) -> Prompt:
        segment, tools, system = self._segment, [], []
        for index, tool in objects(self.body.get("tools")):
            key = spelling(tool, "functionDeclarations")
            for position, declaration in objects(tool.get(key)):
                path: Path = ("tools", index, key, position)
                tools.append(segment("definition", path, declaration, _same, _read_declaration))
            if tool.keys() - {key}:
                tools.append(segment("definition", ("tools", index), tool, _hosted_only, _read_hosted))
        path = self.locate("systemInstruction")
        if isinstance(instruction := self.get(*path), dict):
            system.append(segment("system", path, instruction, _same, _read_message))
        if isinstance(name := self.get(*(path := self.locate("cachedContent"))), str):
            system.append(segment("system", path, name, _same, lambda _: Content()))
        return Prompt(tools, system, self._entries("contents", _role, _same, _read_message))


def spelling(holder: Any, name: str) -> str:
    if isinstance(holder, dict) and name not in holder and (snake := _known_snake(name)) in holder:
        return snake
    return name


def _snake(name: str) -> str:
    return re.sub("[A-Z]", lambda capital: "_" + capital[0].lower(), name)


_known_snake = cache(_snake)


def _same(value: Any) -> Any:
    return value


def _hosted_only(tool: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in tool.items() if key not in ("functionDeclarations", "function_declarations")}


def _role(message: dict[str, Any]) -> Role:
    if message.get("role") == "model":
        return "assistant"
    for part in message.get("parts") or ():
        if type(part) is dict and ("functionResponse" in part or "function_response" in part):
            return "result"
    return "user"


def _read_declaration(segment: Segment) -> Content:
    tool = segment.value
    schema = tool.get(spelling(tool, "parametersJsonSchema")) or tool.get("parameters")
    return Content(definitions=[ToolDefinition(string(tool.get("name")), string(tool.get("description")), schema)])


def _read_hosted(segment: Segment) -> Content:
    names = map(_snake, _hosted_only(segment.value))
    tools = [ToolDefinition(name, "", None, True, members="" if name == "computer_use" else None) for name in names]
    return Content(definitions=tools)


def _read_message(segment: Segment) -> Content:
    content = Content()
    channel: Channel = "assistant" if segment.role == "assistant" else "system" if segment.role == "system" else "user"
    for index, part in objects(segment.value.get("parts")):
        path = (*segment.path, "parts", index)
        signature = part.get(spelling(part, "thoughtSignature"))
        content.signed |= bool(signature)
        if isinstance(call := part.get(key := spelling(part, "functionCall")), dict):
            content.add_call(call.get("id"), call.get("name"), call.get("args"), (*path, key, "args"), signature)
        elif isinstance(result := part.get(key := spelling(part, "functionResponse")), dict):
            _read_result(content, result, (*path, key, "response"))
        elif spelling(part, "inlineData") in part or spelling(part, "fileData") in part:
            content.attachments.append(part)
        elif not part.get("thought"):
            content.add_text(channel, part.get("text"), (*path, "text"))
    return content


def _read_result(content: Content, result: dict[str, Any], path: Path) -> None:
    response, first_text = result.get("response") or {}, len(content.texts)
    only_key = next(iter(response)) if isinstance(response, dict) and len(response) == 1 else ""
    if isinstance(dig(response, only_key), str):
        content.add_text("tool", response[only_key], (*path, only_key))
    else:
        content.texts.append(Text("tool", exact_json.dumps_text(response), path, encoded=True))
    first_attachment, failed = content.media, bool(dig(response, "error"))
    content.attachments += [part for _, part in objects(result.get("parts"))]
    content.add_result(result.get("id"), result.get("name"), first_text, path, failed, first_attachment)
