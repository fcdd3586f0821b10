"""What the journal keeps of a step, and its stored form."""

import json
from typing import Any, NamedTuple

import orjson
import zstandard

Snapshot = dict[str, Any]
"""`Exchange.snapshot()`, and what `telemetry.snapshots` adds to it."""

PREFIX = "journal:1:"
"""The format's version is in every name, so replicas of two versions never misread each other's data."""


class Brief(NamedTuple):
    """Enough of a step to list, filter and sum up runs without reading their snapshots."""

    key: str
    """The tenant."""
    run: str
    """For a call outside any run, its own id."""
    id: str
    in_a_run: bool
    at: float
    seconds: float
    status: int
    error: str | None
    cost: int
    input_tokens: int
    cached_tokens: int
    output_tokens: int
    billed: bool
    model: str
    user: str
    policy: str
    conversation: str
    prompt_version: str
    flags: list[str]
    would_refuse: list[str]
    chunk: str
    """Where its snapshot is, once it is stored."""


def billed_model(attempt: Snapshot) -> str:
    model: str = attempt.get("fallback_model") or attempt["model"]
    return model


def brief_of(step: Snapshot) -> Brief:
    input_tokens = cached_tokens = output_tokens = 0
    billed, model, version = False, step["model"], ""
    for attempt in step["attempts"]:
        if usage := attempt["usage"]:
            input_tokens += usage["input_tokens"]
            cached_tokens += usage["cache_read_tokens"]
            output_tokens += usage["output_tokens"]
        if attempt["reason"] != "side":
            billed, model = billed or bool(usage), billed_model(attempt)
            version = cache_details(attempt).get("prompt_version", "")
    would_refuse = []
    for finding in step["findings"]:
        if finding["detail"].get("would_refuse") and finding["name"] not in would_refuse:
            would_refuse.append(finding["name"])
    fields = (
        step["tenant"],
        step["run"] or step["id"],
        step["id"],
        bool(step["run"]),
        step["at"],
        step["seconds"],
        step["status"],
        step["error"],
        step["cost"],
        input_tokens,
        cached_tokens,
        output_tokens,
        billed,
        model,
        step["user"],
        step["policy"],
        step["conversation"],
        version,
        step["flags"],
        would_refuse,
        "",
    )
    return Brief._make(fields)


def is_a_step(step: Snapshot) -> bool:
    """Embeddings and compaction belong to a run, but are none of its steps."""
    return bool(step["conversation"]) and step["dialect"] != "compaction"


def run_cost(step: Snapshot) -> int:
    """What the ledger had for the whole run when this step began, and the step's own cost."""
    attempts = step["attempts"]
    before: int = attempts[0]["details"].get("reserve", {}).get("run_cost", 0) if attempts else 0
    return before + int(step["cost"])


def cache_details(attempt: Snapshot) -> dict[str, Any]:
    return attempt["details"].get("cache_guard") or {}


def answering_attempt(step: Snapshot) -> Snapshot | None:
    """The last one that was not a stage's own model call."""
    for attempt in reversed(step["attempts"]):
        if attempt["reason"] != "side":
            return attempt  # type: ignore[no-any-return]
    return None


def encode(value: Any) -> bytes:
    """One line. A lone surrogate, which a client may put in any name, becomes `?`, so that no report meets one."""
    try:
        return bytes(memoryview(orjson.dumps(value)))  # orjson's own result holds on to 8 KB, however short it is
    except TypeError:
        return json.dumps(value, ensure_ascii=False, default=str).encode(errors="replace")


def pack(lines: list[bytes]) -> bytes:
    return zstandard.compress(b"\n".join(lines), level=-1)  # a shared compressor crashes when two threads use it


def unpack(packed: bytes | None) -> list[bytes]:
    """A value that is gone or damaged holds nothing."""
    try:
        text = zstandard.decompress(packed) if packed else b""
    except zstandard.ZstdError:
        return []
    return text.split(b"\n") if text else []


def read_brief(line: bytes, chunk: str) -> Brief:
    return Brief._make([*orjson.loads(line), chunk])
