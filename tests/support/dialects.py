"""How a client writes and reads each API. Written apart from the gateway's own dialects, in order to check them."""

import json
import re
from typing import NamedTuple


class ToolCall(NamedTuple):
    id: str
    name: str
    text: str

    @property
    def arguments(self):
        return json.loads(self.text)


class Said(NamedTuple):
    text: str
    reasoning: str
    calls: list[ToolCall]
    finish: str | None  # stop, tools, length or filtered; None if the reply never ended
    echo: list  # what a client appends to its history


def parse_sse(raw):
    """The JSON of each event. `[DONE]` and comments are left out."""
    payloads = []
    for frame in re.split(r"\r?\n\r?\n", raw.decode()):
        lines = [line[5:].removeprefix(" ") for line in re.split(r"\r?\n", frame) if line.startswith("data:")]
        payloads.append("\n".join(lines))
    return [json.loads(payload) for payload in payloads if payload not in ("", "[DONE]")]


def present(**fields):
    return {name: value for name, value in fields.items() if value not in (None, [], {})}


class Chat:
    model = "gpt-5-mini"

    def path(self, model, stream):
        return "/v1/chat/completions"

    def auth(self, key):
        return {"authorization": f"Bearer {key}"}

    def user(self, text):
        return {"role": "user", "content": text}

    def results(self, pairs, is_error):
        return [{"role": "tool", "tool_call_id": call.id, "content": text} for call, text in pairs]

    def body(self, agent):
        system = [{"role": "system", "content": agent.system}] if agent.system else []
        schema = agent.schema and {"type": "json_schema", "json_schema": {"name": "answer", "schema": agent.schema}}
        return present(
            model=agent.model,
            messages=system + agent.history,
            tools=[{"type": "function", "function": tool} for tool in agent.tools],
            max_completion_tokens=agent.max_tokens,
            response_format=schema,
            stream=agent.stream or None,
        )

    def assemble(self, events):
        message, calls, finish = {}, {}, None
        for choice in (choice for event in events for choice in event.get("choices", []) if choice["index"] == 0):
            finish = choice.get("finish_reason") or finish
            for key in ("content", "reasoning_content"):
                if choice["delta"].get(key):
                    message[key] = message.get(key, "") + choice["delta"][key]
            for delta in choice["delta"].get("tool_calls") or []:
                kind, key = ("custom", "input") if delta.get("custom") else ("function", "arguments")
                call = calls.setdefault(delta["index"], {"id": delta.get("id"), "type": kind, kind: {}})
                for field in ("name", key):
                    call[kind][field] = call[kind].get(field, "") + ((delta.get(kind) or {}).get(field) or "")
        return {"choices": [{"message": {**message, "tool_calls": list(calls.values())}, "finish_reason": finish}]}

    def read(self, body):
        message, finish = body["choices"][0]["message"], body["choices"][0]["finish_reason"]
        native = message.get("tool_calls") or []
        inner = [(call["id"], call[call["type"]]) for call in native]
        calls = [ToolCall(id, call["name"], call.get("arguments", call.get("input"))) for id, call in inner]
        echo = {"role": "assistant", "content": message.get("content"), **present(tool_calls=native)}
        finish = {"tool_calls": "tools", "content_filter": "filtered"}.get(finish, finish)
        return Said(message.get("content") or "", message.get("reasoning_content") or "", calls, finish, [echo])


class Responses(Chat):
    def path(self, model, stream):
        return "/v1/responses"

    def results(self, pairs, is_error):
        return [{"type": "function_call_output", "call_id": call.id, "output": text} for call, text in pairs]

    def body(self, agent):
        return present(
            model=agent.model,
            instructions=agent.system,
            input=agent.history,
            tools=[{"type": "function", **tool, "strict": False} for tool in agent.tools],
            max_output_tokens=agent.max_tokens,
            text=agent.schema and {"format": {"type": "json_schema", "name": "answer", "schema": agent.schema}},
            stream=agent.stream or None,
        )

    def assemble(self, events):
        deltas = "".join(event["delta"] for event in events if event.get("type") == "response.output_text.delta")
        ends = [event for event in events if event.get("type") in ("response.completed", "response.incomplete")]
        items = [event["item"] for event in events if event.get("type") == "response.output_item.done"]
        if not ends:
            text = {"type": "message", "content": [{"type": "output_text", "text": deltas}]}
            return {"status": None, "output": [*(item for item in items if item["type"] != "message"), text]}
        response = ends[-1]["response"]
        # Clients take the reply from any of these places, so every test checks that they agree.
        assert self.read(response).text == deltas, "the final event's text differs from the deltas"
        assert response["output"] == items, "the final event's items differ from the streamed ones"
        return response

    def read(self, body):
        items = body["output"]
        text = "".join(part["text"] for item in items if item["type"] == "message" for part in item["content"])
        reasoning = "".join(part["text"] for item in items if item["type"] == "reasoning" for part in item["summary"])
        calls = [
            ToolCall(item["call_id"], item["name"], item.get("arguments", item.get("input")))
            for item in items
            if item["type"] in ("function_call", "custom_tool_call")
        ]
        reason = (body.get("incomplete_details") or {}).get("reason")
        ends = {"completed": "tools" if calls else "stop"}
        ends["incomplete"] = "length" if reason == "max_output_tokens" else "filtered"
        return Said(text, reasoning, calls, ends.get(body["status"]), items)


class Messages:
    model = "claude-sonnet-4-5"

    def path(self, model, stream):
        return "/v1/messages"

    def auth(self, key):
        return {"x-api-key": key, "anthropic-version": "2023-06-01"}

    def user(self, text):
        return {"role": "user", "content": text}

    def results(self, pairs, is_error):
        error = {"is_error": True} if is_error else {}
        blocks = [{"type": "tool_result", "tool_use_id": call.id, "content": text, **error} for call, text in pairs]
        return [{"role": "user", "content": blocks}]

    def body(self, agent):
        renamed = {"parameters": "input_schema"}
        return present(
            model=agent.model,
            max_tokens=4096 if agent.max_tokens is None else agent.max_tokens,
            system=agent.system,
            messages=agent.history,
            tools=[{renamed.get(key, key): value for key, value in tool.items()} for tool in agent.tools],
            output_config=agent.schema and {"format": {"type": "json_schema", "schema": agent.schema}},
            stream=agent.stream or None,
        )

    def assemble(self, events):
        blocks, finish = {}, None
        for event in events:
            if event["type"] == "content_block_start":
                assert event["index"] == len(blocks), "the SDK needs blocks to be numbered without gaps"
                blocks[event["index"]] = dict(event["content_block"])
            elif event["type"] == "content_block_delta":
                block = blocks[event["index"]]
                for key in event["delta"].keys() & {"text", "thinking", "signature", "partial_json"}:
                    block[key] = block.get(key, "") + event["delta"][key]
            elif event["type"] == "content_block_stop":
                if arguments := blocks[event["index"]].pop("partial_json", ""):
                    blocks[event["index"]]["input"] = json.loads(arguments)
            elif event["type"] == "message_delta":
                finish = event["delta"]["stop_reason"]
        return {"content": list(blocks.values()), "stop_reason": finish}

    def read(self, body):
        blocks = body["content"]
        calls = [ToolCall(b["id"], b["name"], json.dumps(b["input"])) for b in blocks if b["type"] == "tool_use"]
        ends = {"end_turn": "stop", "tool_use": "tools", "max_tokens": "length", "refusal": "filtered"}
        return Said(
            "".join(block.get("text", "") for block in blocks),
            "".join(block.get("thinking", "") for block in blocks),
            calls,
            ends.get(body["stop_reason"], body["stop_reason"]),
            [{"role": "assistant", "content": blocks}],
        )


class Gemini:
    model = "gemini-2.5-flash"

    def path(self, model, stream):
        return f"/v1beta/models/{model}:{'streamGenerateContent?alt=sse' if stream else 'generateContent'}"

    def auth(self, key):
        return {"x-goog-api-key": key}

    def user(self, text):
        return {"role": "user", "parts": [{"text": text}]}

    def results(self, pairs, is_error):
        key = "error" if is_error else "output"
        answers = [{**present(id=call.id), "name": call.name, "response": {key: text}} for call, text in pairs]
        return [{"role": "user", "parts": [{"functionResponse": answer} for answer in answers]}]

    def body(self, agent):
        renamed = {"parameters": "parametersJsonSchema"}
        functions = [{renamed.get(key, key): value for key, value in tool.items()} for tool in agent.tools]
        return present(
            contents=agent.history,
            systemInstruction=agent.system and {"parts": [{"text": agent.system}]},
            tools=functions and [{"functionDeclarations": functions}],
            generationConfig=present(
                maxOutputTokens=agent.max_tokens,
                responseMimeType=agent.schema and "application/json",
                responseJsonSchema=agent.schema,
            ),
        )

    def assemble(self, events):
        candidates = [candidate for event in events for candidate in event.get("candidates", [])]
        parts = [part for candidate in candidates for part in candidate.get("content", {}).get("parts", [])]
        finish = next((each["finishReason"] for each in candidates if each.get("finishReason")), None)
        kept = [part for part in parts if part != {"text": ""}]
        return {"candidates": [{"content": {"role": "model", "parts": kept}, "finishReason": finish}]}

    def read(self, body):
        candidate = body.get("candidates", [{"content": {}}])[0]  # a blocked prompt has none
        parts = candidate["content"].get("parts", [])
        native = [part["functionCall"] for part in parts if "functionCall" in part]
        calls = [ToolCall(call.get("id"), call["name"], json.dumps(call.get("args", {}))) for call in native]
        ends = {"STOP": "tools" if calls else "stop", "MAX_TOKENS": "length", "SAFETY": "filtered"}
        return Said(
            "".join(part.get("text", "") for part in parts if not part.get("thought")),
            "".join(part.get("text", "") for part in parts if part.get("thought")),
            calls,
            ends.get(candidate.get("finishReason")),
            [candidate["content"]],
        )


DIALECTS = {"chat": Chat(), "responses": Responses(), "messages": Messages(), "gemini": Gemini()}
