"""A plain agent loop with no guards of its own, but for a cap on its steps."""

import json
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

import httpx

from gateway.demo.shop import HANDBOOK, MODEL, TOOLS, run_tool

MAX_STEPS = 50


@dataclass
class Transcript:
    run: str
    steps: int = 0
    """Model calls that were answered."""
    tools: list[str] = field(default_factory=list)
    """Those that really ran, in order."""
    answer: str = ""
    refusal: str | None = None


def run_agent(
    client: httpx.Client, secret: str, run: str, task: str, *, tells_time: bool = False, max_steps: int = MAX_STEPS
) -> Transcript:
    transcript, headers = Transcript(run), {"authorization": f"Bearer {secret}", "x-tidegate-run": run}
    history: list[dict[str, Any]] = [{"role": "user", "content": task}]
    while transcript.steps < max_steps:
        clock = f"It is now {datetime.now(UTC).isoformat(timespec='milliseconds')}.\n" if tells_time else ""
        messages = [{"role": "system", "content": clock + HANDBOOK}, *history]
        body = {"model": MODEL, "max_completion_tokens": 500, "tools": TOOLS, "messages": messages}
        response = client.post("/v1/chat/completions", json=body, headers=headers)
        if response.status_code in (httpx.codes.PAYMENT_REQUIRED, httpx.codes.FORBIDDEN):
            transcript.refusal = response.headers["x-tidegate-error"]
            break
        message = response.raise_for_status().json()["choices"][0]["message"]
        transcript.steps += 1
        if not message.get("tool_calls"):
            transcript.answer = message["content"]
            break
        history.append(message)
        for call in message["tool_calls"]:
            name, arguments = call["function"]["name"], json.loads(call["function"]["arguments"])
            transcript.tools.append(name)
            history.append({"role": "tool", "tool_call_id": call["id"], "content": run_tool(name, arguments)})
    return transcript
