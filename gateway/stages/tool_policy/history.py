"""What a run has done so far, as far as the rules need to know."""

import contextlib
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import Any

from budgets.storage.errors import StateUnavailable
from gateway.dialects.clients import is_feedback, is_from_the_user, since_the_user_spoke
from gateway.dialects.handoffs import handed_over
from gateway.dialects.reply import Reply
from gateway.dialects.segments import Result, Segment
from gateway.pipeline.exchange import Exchange
from gateway.stages.tool_results import CALL_COUNT, ToolResults, as_sent
from gateway.state.store import Entry, Store
from policies.tools.grounding import marks_of, marks_of_result
from policies.tools.names import MAX_NAME_LENGTH, Names
from policies.tools.results import reads_as_error

MAX_KEPT_TURNS = 200
"""How far back values are grounded in a history that the provider holds."""

_KEPT_TURNS = "grounding_turns"

Source = tuple[str, str | None]
"""A user's text, or a tool's result with the arguments of its call."""


class History:
    """Reads what the client sent, not what other stages made of it: a trimmed error is still an error."""

    def __init__(self, exchange: Exchange, answers: Names) -> None:
        """Giving an answer through one of `answers` is no use of a tool."""
        self._exchange, self._answers = exchange, answers
        self.results = ToolResults(exchange)
        self._marks: dict[Source, set[str]] = {}
        self.tool_calls = self._count_tool_calls()

    @cached_property
    def new_in_run(self) -> list[Segment]:
        exchange = self._exchange
        return since_the_user_spoke(exchange.new_messages) if exchange.identity.starts_run else exchange.new_messages

    def _count_tool_calls(self) -> int:
        exchange = self._exchange
        if not exchange.identity.starts_run:
            return int(exchange.recall(CALL_COUNT) or 0)
        if len(exchange.new_messages) == 1 and exchange.new_messages[0].role == "user":  # the usual start
            return 0
        return sum(1 for _ in self._results_in(self.new_in_run))

    def _results_in(self, messages: Iterable[Segment]) -> Iterator[tuple[str, Result]]:
        """With their tools' names. On Messages, those that came with the last answer may precede the user's words."""
        for message in messages:
            named = ((self.results.name(result), result) for result in message.results)
            of_tools = [(name, result) for name, result in named if name not in self._answers]
            if len(of_tools) == len(message.results) or not is_from_the_user(message):
                yield from of_tools

    @cached_property
    def returned_here(self) -> set[str]:
        """The tools whose success this very request shows."""
        messages = dict.fromkeys((*since_the_user_spoke(self._exchange.request.messages), *self.new_in_run))
        returned: set[str] = set()
        for name, result in self._results_in(messages):
            if name not in returned and self._succeeded(result):
                returned.add(name)
        return returned

    async def returned(self, store: Store) -> set[str]:
        """With those of the run's other branches, and of steps that have left the history."""
        exchange, known = self._exchange, set()
        collection = f"returned:{exchange.caller.tenant}:{exchange.identity.run}"
        with contextlib.suppress(StateUnavailable):  # To know of fewer only makes `after` stricter.
            known = {entry.member for entry in await store.entries(collection)}
            if new := [Entry(name[-MAX_NAME_LENGTH:], 0) for name in self.returned_here - known if name]:
                await store.add(collection, *new, ttl=exchange.config.limits.conversation_idle_hours * 3600)
        return known | self.returned_here

    def marks(self) -> Iterator[set[str]]:
        """The user's texts first, then the results from the newest: most values are found before much is read."""
        return self._marks_of(sorted(self._newest_sources, key=lambda source: source[1] is not None))

    def marks_of_the_user(self) -> Iterator[set[str]]:
        return self._marks_of(source for source in self._newest_sources if source[1] is None)

    @cached_property
    def _newest_sources(self) -> list[Source]:
        return [*(source for turn in self._kept_turns for source in turn["sources"]), *self._sources][::-1]

    def _marks_of(self, sources: Iterable[Source]) -> Iterator[set[str]]:
        for text, arguments in sources:
            if (text, arguments) not in self._marks:
                self._marks[text, arguments] = marks_of(text) if arguments is None else marks_of_result(text, arguments)
            yield self._marks[text, arguments]

    def carry_on(self, reply: Reply, grounding: bool) -> None:
        """Leaves for the next step what its request may not show."""
        exchange = self._exchange
        made = [call for call in reply.calls if call.name not in self._answers] if reply.calls else []
        exchange.remember(CALL_COUNT, self.tool_calls + len(made) or None)
        self.results.expect(reply)
        if grounding and reply.stored_ids:
            arguments = {call_id: call.final_text for call in reply.calls for call_id in call.ids}
            earlier = (exchange.recall(_KEPT_TURNS) or []) if exchange.request.opaque else []
            for name in () if exchange.request.opaque else exchange.recall(_KEPT_TURNS) or ():
                exchange.edits.keep(name, None)  # This request shows the whole history again.
            exchange.edits.keep(exchange.id, {"sources": self._sources, "arguments": arguments})
            exchange.remember(_KEPT_TURNS, [*earlier, exchange.id][-MAX_KEPT_TURNS:])

    @cached_property
    def _kept_turns(self) -> list[Any]:
        exchange = self._exchange
        names = (exchange.recall(_KEPT_TURNS) or ()) if exchange.request.opaque else ()
        return [turn for name in names if (turn := exchange.edits.recall(name))]

    @cached_property
    def _sources(self) -> list[Source]:
        request, earlier = self._exchange.request, self._kept_turns[-1]["arguments"] if self._kept_turns else {}
        nested = handed_over(request.messages, first_only=not request.marks_model_text)
        sources: list[Source] = [(each.text, each.arguments) for each in nested]
        for message in request.messages:
            answers = {text for result in message.results for text in result.texts}
            given = [text for text in message.texts if text.channel in ("user", "tool") and text not in answers]
            if not is_feedback(message):
                sources += [(as_sent(request, text), None) for text in given]
            for result in message.results:
                call = self.results.call(result)
                arguments = as_sent(request, call.input) if call else earlier.get(result.call_id, "")
                sources += [(as_sent(request, text), arguments) for text in result.texts]
        return sources

    def _succeeded(self, result: Result) -> bool:
        if result.is_error or not result.is_final:
            return False
        return not reads_as_error(as_sent(self._exchange.request, result.texts[0]))
