"""A reply is relayed byte for byte, or fails as the provider's fault. One that a guard edits is still JSON."""

import asyncio
from types import SimpleNamespace
from typing import Any

from atheris import FuzzedDataProvider

from fuzz import samples
from fuzz.connection import response_with
from fuzz.views import view_of
from gateway.config.limits import Limits
from gateway.dialects import exact_json
from gateway.dialects.reply import Part, Reply
from gateway.dialects.sse import SseParser
from gateway.pipeline.attempt import Attempt
from gateway.pipeline.gate import Gate
from gateway.pipeline.refusal import AttemptFailed
from gateway.pipeline.relay import Relay
from gateway.pipeline.stage import Watcher

MAX_SIZE = 48

_loop, _config = asyncio.new_event_loop(), SimpleNamespace(limits=Limits())


class _Editor(Watcher):
    holds_all = True

    def close(self, part: Part) -> None:
        if part.length > 3:
            part.replace(2, part.length - 1, "edited")


def relayed(dialect: str, stream: bool, wire: bytes, edit: bool, translator: Any = None) -> bytes | None:
    """What the client is sent, or None if the attempt fails."""
    written = []

    async def write(data: bytes) -> None:
        written.append(data)

    exchange: Any = SimpleNamespace(config=_config, observing=False, client=SimpleNamespace(write=write))
    request = view_of(dialect, samples.to_bytes(samples.request(dialect, stream)), stream)
    gate = Gate(exchange, [("editor", _Editor())] if edit else [])
    attempt = Attempt("first", SimpleNamespace(name="p"), samples.DIALECTS[dialect], request, translator)
    attempt.reply = Reply(gate)
    relay = Relay(exchange, attempt, attempt.dialect.reader(attempt.reply, request), gate)
    try:
        _loop.run_until_complete(relay.run(_loop.run_until_complete(response_with(wire))))
    except AttemptFailed:
        return None
    sent = b"".join(written) + gate.take_all()
    for document in [frame.data for frame in SseParser().feed(sent)] if stream else [sent]:
        if document and document != b"[DONE]":
            exact_json.loads_reply(document)
    return sent


def check(data: bytes) -> None:
    dice = FuzzedDataProvider(data)
    dialect, stream, edit = dice.PickValueInList(list(samples.DIALECTS)), dice.ConsumeBool(), dice.ConsumeBool()
    wire = samples.to_wire(dialect, stream, samples.damaged(samples.reply(dialect, stream), dice))
    sent = relayed(dialect, stream, wire, edit)
    assert edit or sent in (None, wire)
