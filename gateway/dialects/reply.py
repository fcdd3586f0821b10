"""What stages see of a reply, whole or streamed: parts that grow, and that they may edit by offset."""

from bisect import bisect_left, insort
from collections.abc import Hashable
from typing import Any, Literal, Protocol

from budgets.usage import Usage
from gateway.dialects.document import Path
from gateway.dialects.sse import Frame

PartKind = Literal["text", "refusal", "reasoning", "call", "quote"]
"""A `quote` is text that the provider repeats or cites beside the answer."""

GAVE_UP = ("error", "abort", "insufficient_system_resource", "network_error")
"""How OpenRouter, vLLM, DeepSeek and Z.ai end a reply that failed. No other API has such a stop reason."""


class Part:
    """One block of text, or the arguments of one tool call."""

    __slots__ = (
        "_chunks",
        "call_id",
        "choice",
        "cleared",
        "closed",
        "free_form",
        "is_copy",
        "is_held",
        "kind",
        "length",
        "name",
        "namespace",
        "replacements",
        "restore_upstream",
        "signature",
        "signed",
        "streamed_id",
    )

    def __init__(self, kind: PartKind, choice: int = 0) -> None:
        self.kind = kind
        self.choice = choice
        self.call_id = self.name = self.namespace = self.signature = ""
        self.streamed_id = ""
        """A call's first id, if the last event gave it another, as vLLM's does. A client may echo either."""
        self.free_form = False
        """A call whose input is plain text, not JSON."""
        self.signed = False
        """The provider signed this very text, so edits to it are ignored."""
        self.restore_upstream = False
        """When the client echoes the edited text, the provider gets its own text back."""
        self.is_copy = False
        """It repeats another part, so the model wrote no tokens for it."""
        self.closed = False
        self.is_held = False
        """A watcher keeps it back although it is closed."""
        self.length = 0
        self.cleared = 0
        """The offset up to which every watcher has let the text go."""
        self.replacements: list[tuple[int, int, str]] = []
        self._chunks: list[str] = []

    @property
    def text(self) -> str:
        """As the provider wrote it."""
        if len(self._chunks) != 1:
            self._chunks = ["".join(self._chunks)]
        return self._chunks[0]

    @property
    def final_text(self) -> str:
        """As the client gets it."""
        return self.edited(self.text, 0) if self.replacements else self.text

    @property
    def ids(self) -> tuple[str, ...]:
        """Those by which a client may name this call."""
        return (self.call_id, self.streamed_id) if self.streamed_id else (self.call_id,)

    def append(self, text: str) -> None:
        self._chunks.append(text)
        self.length += len(text)

    def replace(self, start: int, end: int, new: str) -> None:
        """Replaces a non-empty range of the provider's text that is not yet cleared. Earlier edits win an overlap."""
        if self.signed:
            return
        for taken_start, taken_end, _ in self._overlapping(start, end):
            if start < taken_start:
                insort(self.replacements, (start, taken_start, new))
                new = ""
            start = taken_end
        if start < end:
            insort(self.replacements, (start, end, new))

    def edited(self, text: str, offset: int) -> str:
        """The slice `text`, which starts at `offset`, after the edits. New text goes where its range starts."""
        pieces, position = [], 0
        for start, end, new in self._overlapping(offset, offset + len(text)):
            if start >= offset:
                pieces += [text[position : start - offset], new]
            position = end - offset
        return "".join(pieces) + text[position:]

    def _overlapping(self, start: int, end: int) -> list[tuple[int, int, str]]:
        first = bisect_left(self.replacements, start + 1, key=lambda each: each[1])
        return self.replacements[first : bisect_left(self.replacements, end, key=lambda each: each[0])]


Slot = tuple[Part, int, str, Path, bool, Path | None]
"""A place in a frame's JSON that holds a slice of a part: the part, the slice's offset and text, and the path; whether
the frame holds a JSON value there, of which the text is the serialisation; and log probabilities that spell it out."""

PREVIEW = -1
"""In place of an offset: the frame shows a call early, in a form to which edits by offset do not apply."""


class Listener(Protocol):
    def feed(self, part: Part, text: str) -> int: ...
    def close(self, part: Part) -> None: ...


class Reply:
    """Built by a dialect's reader, one frame at a time."""

    __slots__ = (
        "_by_key",
        "_growing",
        "_is_signed",
        "_unannounced",
        "calls",
        "complete",
        "consulted",
        "containers",
        "continuation",
        "declined",
        "declined_calls",
        "documents",
        "error",
        "extras",
        "files",
        "finish_reason",
        "has_commentary",
        "hosted_call",
        "id",
        "is_from_a_fallback",
        "is_regional",
        "is_translated",
        "listener",
        "model",
        "other_objects",
        "parts",
        "prompt_was_too_long",
        "service_tier",
        "stored_ids",
        "usage",
        "usage_is_final",
        "used_hosted_tools",
    )

    def __init__(self, listener: Listener | None = None) -> None:
        self.parts: list[Part] = []
        self.calls: list[Part] = []
        self.id = self.model = self.finish_reason = self.service_tier = ""
        self.is_regional: bool | None = None
        """Whether it was served in one part of the world, if the provider says."""
        self.is_from_a_fallback = False
        """The provider says that another model than the request's answered."""
        self.usage: Usage | None = None
        self.usage_is_final = False
        """False where a stream broke off after an early, partial count."""
        self.extras: dict[str, int] = {}
        """What `usage` does not tell apart and has a price of its own, by the names in `Price.surcharges`."""
        self.consulted: list[tuple[str, Usage]] = []
        """Other models that the provider called for this answer, and what they used."""
        self.declined: list[tuple[str, Usage]] = []
        """Those that began it, and handed it over to the provider's fallback."""
        self.declined_calls = 0
        """So many of `calls` are theirs. A client should drop these, but may not."""
        self.used_hosted_tools = self.has_commentary = False
        self.is_translated = False
        """The gateway writes it from another API's reply."""
        self.hosted_call = ""
        """The id of the last call that the provider ran itself."""
        self.continuation = ""
        """A token with which the client may ask for more of this answer."""
        self.stored_ids: list[str] = []
        """Objects that the provider keeps, which a later request could name."""
        self.containers: list[str] = []
        """Those that the provider's own tools ran in."""
        self.files: dict[str, str] = {}
        """Those that its tools wrote or cited, each with its container if the reply names one."""
        self.other_objects: set[str] = set()
        """What else the provider keeps for a while: spoken answers, and a stored completion."""
        self.complete = False
        self.error: str | None = None
        """The provider's message, if it reported a failure inside a 200 response."""
        self.prompt_was_too_long = False
        """The provider gave that as the cause of `error`."""
        self.documents: list[Any] | None = None
        """The JSON of each frame, kept only while the whole reply is held."""
        self.listener = listener
        self._by_key: dict[Hashable, Part] = {}
        self._is_signed = False
        self._growing: Part | None = None
        self._unannounced: list[str] = []

    @property
    def text(self) -> str:
        """The first choice's answer, as the provider wrote it."""
        return self.text_of(0)

    @property
    def standing_calls(self) -> list[Part]:
        return self.calls[self.declined_calls :]

    @property
    def has_begun(self) -> bool:
        """The model is at work. An empty block of text does not show that; hidden reasoning does."""
        return (
            self.used_hosted_tools or self._is_signed or any(part.length or part.kind != "text" for part in self.parts)
        )

    def text_of(self, choice: int) -> str:
        return "".join([part.text for part in self.parts if part.kind == "text" and part.choice == choice])

    def find(self, key: Hashable) -> Part | None:
        return self._by_key.get(key)

    def open(self, key: Hashable, kind: PartKind, choice: int = 0) -> Part:
        """The open part under `key`, or a new one."""
        part = self._by_key.get(key)
        if part is None or part.closed:
            part = self._by_key[key] = Part(kind, choice)
            self.parts.append(part)
            if kind == "call":
                self.calls.append(part)
        return part

    def add(
        self, frame: Frame, part: Part, text: str, path: Path, encoded: bool = False, spelled: Path | None = None
    ) -> None:
        """Takes new text. An empty one still ties the frame to the part, so that both are held together."""
        if type(text) is not str:
            raise TypeError("a delta that is not text")
        frame.slots.append((part, part.length, text, path, encoded, spelled))
        if text:
            self._grow(part, text)

    def repeat(
        self,
        frame: Frame,
        key: Hashable,
        kind: PartKind,
        text: str,
        path: Path,
        encoded: bool = False,
        spelled: Path | None = None,
    ) -> Part:
        """Takes a part's text from its start. What the deltas did not bring is checked like any other text."""
        part = self._by_key.get(key) or self.open(key, kind)
        if not text.startswith(part.text) or (part.closed and len(text) > part.length):
            earlier = part
            self.close(earlier)
            part = self.open(key, "quote" if kind == "text" else kind)
            part.call_id, part.name, part.free_form = earlier.call_id, earlier.name, earlier.free_form
        frame.slots.append((part, 0, text, path, encoded, spelled))
        if len(text) > part.length:
            self._grow(part, text[part.length :])
        return part

    def mirror(self, frame: Frame, part: Part, text: str, path: Path) -> bool:
        """Takes the end or the start of a part's text again, or more of it than has come. False for any other text."""
        known = part.text
        if not (known.endswith(text) or known.startswith(text) or (text.startswith(known) and not part.closed)):
            return False
        frame.slots.append((part, len(known) - len(text) if known.endswith(text) else 0, text, path, False, None))
        if len(text) > len(known):
            self._grow(part, text[len(known) :])
        return True

    def preview(self, frame: Frame, call: Part, path: Path = ()) -> None:
        """If the call is edited, its final arguments go to `path`. Without one, the frame is then left out."""
        frame.slots.append((call, PREVIEW, "", path, True, None))

    def quote(self, frame: Frame, text: Any, path: Path) -> None:
        if isinstance(text, str) and text:
            part = self.open("quote", "quote")
            self.add(frame, part, text, path)
            self.close(part)

    def sign(self) -> None:
        """A signature covers what came before it, so the provider must get those parts back unedited."""
        self._is_signed = True
        for part in reversed(self.parts):
            if part.restore_upstream:
                break
            part.restore_upstream = True

    def close(self, part: Part | None) -> None:
        if part is not None and not part.closed:
            self.announce()
            part.closed = True
            if self.listener is not None:
                self.listener.close(part)
            part.cleared = part.length

    def close_all(self, choice: int | None = None) -> None:
        for part in self.parts:
            if choice is None or part.choice == choice:
                self.close(part)

    def announce(self) -> None:
        """Tells the listener of the text added since the last time, in one piece, which costs less than many."""
        if (part := self._growing) is not None:
            text, self._growing, self._unannounced = "".join(self._unannounced), None, []
            part.cleared = part.length if self.listener is None else self.listener.feed(part, text)

    def _grow(self, part: Part, text: str) -> None:
        if part is not self._growing:
            self.announce()
            self._growing = part
        self._unannounced.append(text)
        part.append(text)
