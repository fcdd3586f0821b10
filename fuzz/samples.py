"""Sound requests and replies, and the damage that a fuzzer's bytes do to them. Raw bytes would rarely be JSON."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from atheris import FuzzedDataProvider

from gateway.demo.provider import Call, Reasoning, Received, Reply
from gateway.demo.provider.generation import Generation
from gateway.demo.provider.rendering import Rendering
from gateway.dialects.chat import CHAT
from gateway.dialects.gemini import GEMINI
from gateway.dialects.messages import MESSAGES
from gateway.dialects.responses import RESPONSES

DIALECTS = {dialect.name: dialect for dialect in (CHAT, RESPONSES, MESSAGES, GEMINI)}
REQUESTS = {name: (Path(__file__).parent / "seeds" / f"{name}.json").read_text() for name in DIALECTS}

_SOURCES = sorted((Path(__file__).parents[1] / "gateway" / "dialects").rglob("*.py"))
_WORDS = sorted({word for path in _SOURCES for word in re.findall(r'"([A-Za-z_.]+)"', path.read_text())})
_VALUES = (  # noqa: SIM905
    'null true false 0 -1 1 7 1.5 -0.0 1e400 99999999999999999999999 "" "x" "\\ud800" "{" "[1]" "data:" [] {} '
    '[null] [1] ["x"] [[]] [{}] {"x":1.5} {"type":[]} {"text":1} {"text":"x"} [{"type":"text"}]'
).split()
_MAX_CHANGES = 6


def path_of(dialect: str, stream: bool) -> str:
    method = "streamGenerateContent" if stream else "generateContent"
    return f"/v1beta/models/gemini-2.5-flash:{method}" if dialect == "gemini" else DIALECTS[dialect].path


def request(dialect: str, stream: bool) -> Any:
    return json.loads(REQUESTS[dialect]) | ({"stream": True} if stream and dialect != "gemini" else {})


def reply(dialect: str, stream: bool) -> Any:
    """A whole body, or the list of a stream's events."""
    return json.loads(_REPLIES[dialect, stream])


def to_bytes(value: Any) -> bytes:
    return json.dumps(value).replace("Infinity", "1e400").encode()


def to_wire(dialect: str, stream: bool, value: Any) -> bytes:
    if not stream:
        return to_bytes(value)
    frames = []
    for event in value:
        name = event.get("type") if isinstance(event, dict) else None
        frames += [b"event: %b\n" % name.encode(errors="replace")] if isinstance(name, str) else []
        frames.append(b"data: %b\n\n" % to_bytes(event))
    return b"".join(frames) + (b"data: [DONE]\n\n" if dialect == "chat" else b"")


def damaged(value: Any, dice: FuzzedDataProvider) -> Any:
    """Replaces, removes, adds and copies values anywhere inside `value`, in place."""
    for _ in range(dice.ConsumeIntInRange(1, _MAX_CHANGES)):
        if not (places := list(_places(value))):
            break
        (parent, key), change = dice.PickValueInList(places), dice.ConsumeIntInRange(0, 7)
        if change == 0:
            del parent[key]
            continue
        if change == 1:
            new = dice.PickValueInList(_WORDS)
        elif change in (2, 3):
            other, other_key = dice.PickValueInList(places)
            new = json.loads(json.dumps(other[other_key]))
        else:
            new = json.loads(dice.PickValueInList(_VALUES))
        if change not in (3, 4):
            parent[key] = new
        elif isinstance(parent, list):
            parent.insert(key, new)
        else:
            parent[dice.PickValueInList(_WORDS)] = new
    return value


def _places(value: Any) -> Iterator[tuple[Any, Any]]:
    for key, item in value.items() if type(value) is dict else enumerate(value):
        yield value, key
        if type(item) in (dict, list):
            yield from _places(item)


def _written(dialect: str, stream: bool) -> bytes:
    said = Reply(Reasoning("Hm."), "Write to maria.kel", "ler@posteo.de now.", Call("find", {"n": 1.5}), logprobs=True)
    asked = Received("POST", path_of(dialect, stream), "alt=sse", {}, to_bytes(request(dialect, stream)))
    body = Rendering(Generation(said, asked)).response.body
    return b"[%b]" % b",".join(re.findall(rb"data: (\{.*)", b"".join(body))) if stream else body


_REPLIES = {(dialect, stream): _written(dialect, stream) for dialect in DIALECTS for stream in (False, True)}
