"""Builds Chat requests in the plainest form, which is the one that every compatible server reads."""

from typing import Any

from gateway.dialects.translation.carrying import Carried

Parts = list[dict[str, Any]]


class ChatWriter:
    def __init__(self) -> None:
        self._messages: list[dict[str, Any]] = []
        self._result_media: Parts = []

    def say(self, role: str, parts: Parts) -> None:
        self._flush_media()
        if role == "system" and len(self._messages) == 1 and self._messages[0]["role"] == "system":
            # Many chat templates take one opening system message only.
            parts = [{"type": "text", "text": self._messages.pop()["content"]}, *parts]
        if parts:
            plain = role == "system" or all(part["type"] == "text" for part in parts)
            self._messages.append({"role": role, "content": _text_of(parts) if plain else parts})

    def assistant_text(self, field: str, text: str) -> None:
        message = self._assistant()
        message[field] = f"{message[field]}\n\n{text}" if message.get(field) else text

    def call(self, call_id: Any, name: Any, arguments: str) -> None:
        call = {"id": call_id, "type": "function", "function": {"name": name, "arguments": arguments}}
        self._assistant().setdefault("tool_calls", []).append(call)

    def result(self, call_id: Any, parts: Parts, prefix: str = "") -> None:
        self._messages.append({"role": "tool", "tool_call_id": call_id, "content": prefix + _text_of(parts)})
        self._result_media += [part for part in parts if part["type"] != "text"]

    def finish(self, carried: Carried, stream: Any) -> None:
        self._flush_media()
        carried.body["messages"] = self._messages
        if stream:
            carried.body["stream"] = True

    def _assistant(self) -> dict[str, Any]:
        self._flush_media()
        if not self._messages or self._messages[-1]["role"] != "assistant":
            self._messages.append({"role": "assistant", "content": ""})
        return self._messages[-1]

    def _flush_media(self) -> None:
        # A tool message holds text only, and nothing may stand between the results of one step.
        if self._result_media:
            note = {"type": "text", "text": "Attachments from the tool results above:"}
            self._messages.append({"role": "user", "content": [note, *self._result_media]})
            self._result_media = []


def _text_of(parts: Parts) -> str:
    return "\n\n".join(part["text"] for part in parts if part["type"] == "text")


def function_choice(name: Any) -> dict[str, Any]:
    return {"type": "function", "function": {"name": name}}
