"""The edit record: what stages changed in a conversation, replayed on later turns so that upstream stays append-only.

Request stages record edits here, against the client's own segments; `apply` then makes the request that attempts start
from. Edits to new messages are never replayed, but made afresh, so a client's retry cannot double them.

What is added to the history or left out of it may differ between lines of turns that share messages. It goes into a
layer, which only later turns of its own line see, so a client that steps back finds the history as it was.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from itertools import accumulate, pairwise
from operator import attrgetter
from typing import TYPE_CHECKING, Any

from gateway.dialects import exact_json
from gateway.dialects.echo import without_thinking
from gateway.dialects.reply import Reply
from gateway.dialects.segments import Segment, Text
from gateway.dialects.view import RequestView
from gateway.state.edit_store import EditRecord
from gateway.state.links import digest_arguments, digest_text, is_unique_id

if TYPE_CHECKING:
    from gateway.pipeline.attempt import Attempt
    from gateway.pipeline.exchange import Exchange

MAX_PAST_SYSTEM_BLOCKS = 8
"""A system prompt with a timestamp is a new one on every turn, and the edits of each would pile up."""

_TEXTS, _ORIGINAL, _STASH, _SYSTEM, _LAYER = "tosyl"
_AFTER, _DROPPED, _UNSIGNED = _LAYERED = tuple("adu")


class Edits:
    """Under `mode: observe`, new edits are ignored. Those of earlier turns are still replayed."""

    def __init__(self, exchange: "Exchange", record: EditRecord) -> None:
        self._request, self._branch = exchange.request, exchange.identity.branch
        self._enforcing = not exchange.observing
        self._record = record
        self._anchors: dict[Segment, str] = {}
        self._places: dict[Segment, str] = {}
        self._positions: dict[Text, int] = {}
        self._changed: dict[Text, str] = {}
        """With what the client wrote."""
        self._notes: list[str] = []
        self.layer = ""
        """The name of the topmost layer, if any."""
        self._layered: dict[str, Any] = {}
        self._own_layer: dict[str, Any] = {}

    def replace(self, segment: Segment, text: Text, value: str) -> None:
        """Rewrites one of a message's or system block's texts, or a call's input. Later stages see the new value."""
        if self._enforcing:
            self._replace(segment, text, value)

    def insert_after(self, segment: Segment, messages: list[Any]) -> None:
        """Adds messages in the client's dialect, such as `request.note(text)`."""
        self._set(_AFTER, segment, [*self.inserted_after(segment), *messages])

    def drop(self, segments: Iterable[Segment]) -> None:
        """Leaves messages out, with what was inserted after them so far. A replacement is inserted afterwards."""
        for segment in segments:
            self._set(_DROPPED, segment, True)
            self._set(_AFTER, segment, None)

    def remove_thinking(self, segment: Segment) -> None:
        """From a message, and from those that were inserted after it."""
        if segment.role == "assistant" and without_thinking(segment.value):
            self._set(_UNSIGNED, segment, True)
        if any(map(without_thinking, inserted := self.inserted_after(segment))):
            self._set(_AFTER, segment, _unsigned(inserted))

    def is_dropped(self, segment: Segment) -> bool:
        return bool(self._get(_DROPPED, segment))

    def is_unsigned(self, segment: Segment) -> bool:
        return bool(self._get(_UNSIGNED, segment))

    def inserted_after(self, segment: Segment) -> list[Any]:
        return self._get(_AFTER, segment) or []

    def note(self, text: str, attempt: "Attempt") -> None:
        """For attempt stages: ends this attempt's history with a user message. Call it on every attempt."""
        if self._enforcing and text not in self._notes:
            attempt.request.append_messages([attempt.request.note(text)])
            attempt.scratch.setdefault("notes", []).append(text)

    def correct(self, attempt: "Attempt", messages: list[Any], applied: RequestView) -> None:
        """Adds a rejected reply and its correction to the history and to `applied`, after all that the attempt sent."""
        applied.append_messages(self._end_with(attempt, messages))

    def recall(self, name: str) -> Any:
        """Content that a stage keeps for this conversation, or None. Floats come back as `LosslessFloat`."""
        return self._record.get(_STASH + name)

    def keep(self, name: str, value: Any) -> None:
        """Branches that write one name at once overwrite each other, so give each value a name of its own."""
        if self._enforcing:
            self._record.set(_STASH + name, value)

    def replay(self, new_messages: list[Segment], layer: str) -> None:
        record = self._record
        if not record:
            return
        self.layer = layer
        while stored := record.get(_LAYER + layer):
            layer, entries = stored
            for key, value in entries.items():
                self._layered.setdefault(key, value)
        for segment in new_messages:
            record.set(_TEXTS + self._anchor(segment), None)
            for kind in _LAYERED:  # those of an equal message, which the client has since left out
                self._set(kind, segment, None, always=True)
        for segment in self._request.system + self._request.messages:
            if values := record.get(_TEXTS + self._anchor(segment)):
                for position, text in enumerate(_texts(segment)):
                    if (value := values.get(str(position))) is not None:
                        self._rewrite(text, value)
        self._restore_originals([segment for segment in new_messages if segment.role == "assistant"])

    def apply(self) -> RequestView:
        """A fork of the request with every edit so far."""
        request = self._request.fork()
        if self._changed:
            request.set_texts({text: text.value for text in self._changed})
        dropped, added = set(), {}
        for message in self._request.messages if self._layered else ():
            # A Responses `input` that is a string has no index: it is the first message.
            index, inserted = int(message.path[1]) if message.path[1:] else 0, self.inserted_after(message)
            if self.is_dropped(message):
                dropped.add(index)
            elif self.is_unsigned(message):
                dropped.add(index)
                inserted = _unsigned([request.get(*message.path)]) + inserted
            if inserted:
                added[index] = inserted
        if dropped or added:
            request.splice_messages(frozenset(dropped), added)
        return request

    def keep_attempt(self, attempt: "Attempt") -> None:
        """Records what only the attempt that answered can tell: its notes, and the reply as the provider wrote it."""
        if self._enforcing:
            if "notes" in attempt.scratch:
                self._end_with(attempt, [])
            self._keep_originals(attempt.reply)

    async def save(self, ttl: float) -> str:
        """The generation of the record that later turns must find, if they need one."""
        if self._own_layer:  # Named by what it holds, so that a step which is sent again adds no second one.
            layer = [self.layer, self._own_layer]
            self.layer, self._own_layer = digest_text(exact_json.dumps_text(layer)), {}
            self._record.set(_LAYER + self.layer, layer)
        return await self._record.save(ttl)

    def return_segments(self) -> None:
        """At the request's end: the next may use the same segments, and must find them as the client wrote them."""
        for text, written in self._changed.items():
            text.value = written
        for loan in self._request.loans.values():
            loan.is_returned = True

    def _get(self, kind: str, segment: Segment) -> Any:
        return self._layered.get(kind + self._place(segment)) if self._layered else None

    def _set(self, kind: str, segment: Segment, value: Any, always: bool = False) -> None:
        if (self._enforcing or always) and value != self._get(kind, segment):
            key = kind + self._place(segment)
            self._own_layer[key] = self._layered[key] = value

    def _end_with(self, attempt: "Attempt", messages: list[Any]) -> list[Any]:
        notes = attempt.scratch.get("notes", [])
        self._notes += notes
        added = [*map(self._request.note, notes), *messages]
        if added and self._request.messages:
            self.insert_after(self._request.messages[-1], added)
        return added

    def _keep_originals(self, reply: Reply) -> None:
        """Different texts may be shown alike, in one reply or in two, so each reply writes its own list."""
        if not self._record and not any(part.replacements for part in reply.parts):
            return
        originals: dict[str, list[Any]] = {}
        for part in reply.parts:
            if part.kind in ("text", "call"):
                shown = part.final_text
                digest = digest_arguments(shown) if part.kind == "call" else digest_text(shown.strip())
                wanted = part.replacements and part.restore_upstream
                originals.setdefault(digest, []).append([part.text, part.replacements] if wanted else None)
        for digest, texts in originals.items():
            self._record.set(_ORIGINAL + self._branch + digest, texts if any(texts) else None)

    def _restore_originals(self, echoed: list[Segment]) -> None:
        waiting: dict[str, Iterator[Any]] = {}

        def restore(segment: Segment, pieces: list[Text], digest: str) -> None:
            originals = waiting.setdefault(digest, iter(self._record.get(_ORIGINAL + self._branch + digest, ())))
            if original := next(originals, None):
                for piece, value in zip(pieces, _cut_like(pieces, *original), strict=True):
                    self._replace(segment, piece, value)

        for segment in echoed:
            # A text may come back in the pieces in which it was streamed, as Gemini's does.
            groups = [[text] for text in segment.texts] + [segment.texts] * (len(segment.texts) > 1)
            for pieces in groups:
                restore(segment, pieces, digest_text("".join(piece.value for piece in pieces).strip()))
            for call in segment.calls:
                restore(segment, [call.input], digest_arguments(call.arguments))

    def _replace(self, segment: Segment, text: Text, value: str) -> None:
        if value != text.value:
            self._rewrite(text, value)
            if text not in self._positions:
                self._positions |= {each: position for position, each in enumerate(_texts(segment))}
            values = self._record.get(key := _TEXTS + self._anchor(segment), {})
            values[str(self._positions[text])] = value
            self._record.set(key, values)
            if segment in self._request.system:
                self._forget_past_system_blocks()

    def _rewrite(self, text: Text, value: str) -> None:
        self._changed.setdefault(text, text.value)
        text.value = value

    def _forget_past_system_blocks(self) -> None:
        present = [self._anchor(segment) for segment in self._request.system]
        past = [anchor for anchor in self._record.get(_SYSTEM + self._branch, ()) if anchor not in present]
        for anchor in past[:-MAX_PAST_SYSTEM_BLOCKS]:
            self._record.set(_TEXTS + anchor, None)
        self._record.set(_SYSTEM + self._branch, past[-MAX_PAST_SYSTEM_BLOCKS:] + present)

    def _anchor(self, segment: Segment) -> str:
        """Names a segment by its content and by how many equal ones came before it, not by its place."""
        if not self._anchors:
            self._anchors = self._named(self._request.system + self._request.messages, lambda each: each.digest.hex())
        return self._anchors[segment]

    def _place(self, message: Segment) -> str:
        """Like an anchor, but it outlasts a client that clears old calls, results or thinking in place."""
        if not self._places:
            self._places = self._named(self._request.messages, _lasting_name)
        return self._places[message]

    def _named(self, segments: list[Segment], name_of: Callable[[Segment], str]) -> dict[Segment, str]:
        names, seen = {}, Counter[str]()
        for segment in segments:
            name = name_of(segment)
            names[segment] = f"{self._branch}{name}{seen[name]}"
            seen[name] += 1
        return names


def _lasting_name(message: Segment) -> str:
    ids = [call.id for call in message.calls] or [result.call_id for result in message.results]
    return digest_text(message.role + ids[0]) if ids and is_unique_id(ids[0]) else message.digest.hex()


def _unsigned(messages: list[Any]) -> list[Any]:
    return [each for message in messages if (each := without_thinking(message) or message).get("content") != []]


def _cut_like(shown: list[Text], original: str, replacements: list[tuple[int, int, str]]) -> list[str]:
    """Cuts the provider's text at the places where the edited one is cut."""
    cuts, growth, passed = [0], 0, 0
    for cut in accumulate(len(piece.value) for piece in shown[:-1]):
        while passed < len(replacements) and replacements[passed][0] + growth < cut:
            start, end, new = replacements[passed]
            growth, passed = growth + len(new) - (end - start), passed + 1
        cuts.append(max(cut - growth, cuts[-1]))
    return [original[start:end] for start, end in pairwise([*cuts, len(original)])]


def _texts(segment: Segment) -> list[Text]:
    """Edits are stored by the place in this list."""
    return sorted(segment.texts + [call.input for call in segment.calls], key=attrgetter("is_label"))
