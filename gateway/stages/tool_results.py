"""Ties each tool result in a request to the call that it answers."""

from functools import cached_property

from gateway.dialects import exact_json
from gateway.dialects.document import dig
from gateway.dialects.reply import Reply
from gateway.dialects.segments import Call, Result, Text, string
from gateway.dialects.view import RequestView
from gateway.pipeline.exchange import Exchange

CALL_COUNT = "tool_call_count"
"""Remembered once a run's model has called a tool."""
_AWAITED = "awaited_tools"


class ToolResults:
    def __init__(self, exchange: Exchange) -> None:
        self._exchange = exchange

    def call(self, result: Result) -> Call | None:
        return self._calls.get(result)

    def name(self, result: Result) -> str:
        """With its namespace, if it has one. Empty if nothing tells."""
        if call := self.call(result):
            holder = self._exchange.request.get(*call.input.path[:-1])
            return full_name(string(dig(holder, "namespace") or dig(holder, "toolset_name")), call.name)
        return str((self._exchange.recall(_AWAITED) or {}).get(result.call_id) or result.name)

    def expect(self, reply: Reply) -> None:
        """Where the provider holds the history, the next request names a call only by its id."""
        names = None
        if reply.stored_ids and reply.calls:
            names = {call_id: full_name(call.namespace, call.name) for call in reply.calls for call_id in call.ids}
        self._exchange.remember(_AWAITED, names)

    @cached_property
    def _calls(self) -> dict[Result, Call]:
        """Some servers use an id again, and some give none, so a result answers the latest call that fits."""
        latest: dict[str, Call] = {}
        answered: dict[Result, Call] = {}
        for message in self._exchange.request.messages:
            for call in message.calls:
                latest[call.id] = latest[call.name] = call
            for result in message.results:
                if found := latest.get(result.call_id or result.name) or latest.get(result.name or result.call_id):
                    answered[result] = found
        return answered


def full_name(namespace: str, name: str) -> str:
    return f"{namespace}.{name}" if namespace else name


def as_sent(request: RequestView, text: Text) -> str:
    """The text as the client wrote it, before any stage's edit."""
    value = request.get(*text.path)
    return exact_json.dumps_text(value or {}) if text.encoded else string(value)
