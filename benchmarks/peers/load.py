"""Sends turns, times them, and checks every reply."""

import asyncio
import time
from collections.abc import Callable, Mapping
from typing import NamedTuple

import aiohttp
import orjson

from benchmarks.peers.workloads import Json, ToolCall, Turn


class BenchmarkError(Exception):
    """The run's figures would mean nothing."""


class Endpoint(NamedTuple):
    name: str
    url: str
    headers: Mapping[str, str]


async def send_all(
    endpoint: Endpoint, turns: list[Turn], connections: int = 1, on_first_text: Callable[[], object] = lambda: None
) -> list[float]:
    """Returns each turn's seconds to its first text, which for a whole reply is all of it."""
    waiting, seconds = iter(turns), []

    async def connection(session: aiohttp.ClientSession) -> None:
        for turn in waiting:
            seconds.append(await _send(session, endpoint, turn, on_first_text))

    headers = {"content-type": "application/json", **endpoint.headers}
    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0), headers=headers) as session:
        await asyncio.gather(*(connection(session) for _ in range(connections)))
    return seconds


async def _send(
    session: aiohttp.ClientSession, endpoint: Endpoint, turn: Turn, on_first_text: Callable[[], object]
) -> float:
    body = turn.body()
    started = time.perf_counter()
    async with session.post(f"{endpoint.url}/v1/chat/completions", data=body, headers=turn.headers) as response:
        if response.status != 200:
            raise BenchmarkError(f"{endpoint.name} answered {response.status}: {(await response.text())[:500]}")
        streamed = turn.request.get("stream")
        raw = b"" if streamed else await response.read()
        while streamed and not _streamed_text(raw) and not response.content.at_eof():
            raw += await response.content.readany()
        seconds = time.perf_counter() - started
        on_first_text()
        raw += await response.content.read()
    if streamed and not raw.rstrip().endswith(b"[DONE]"):
        raise BenchmarkError(f"{endpoint.name} did not finish a stream: {raw[-500:]!r}")
    got = (_streamed_text(raw), None) if streamed else _said(orjson.loads(raw)["choices"][0]["message"])
    if got != (expected := (turn.answer.text, turn.answer.call)):
        raise BenchmarkError(f"{endpoint.name} gave a wrong reply:\n{got}\nin place of\n{expected}")
    return seconds


def _said(message: Json) -> tuple[str, ToolCall | None]:
    calls = message.get("tool_calls") or []
    found = (ToolCall(call["id"], call["function"]["name"], call["function"]["arguments"]) for call in calls)
    return message["content"], next(found, None)


def _streamed_text(raw: bytes) -> str:
    events = (orjson.loads(line[5:]) for line in raw.split(b"\n")[:-1] if line.startswith(b"data: {"))
    return "".join(choice["delta"].get("content") or "" for event in events for choice in event.get("choices", []))
