"""Decides when each frame of a reply may go to the client, and writes the stages' edits into it."""

from collections import deque
from time import perf_counter
from typing import Any

from gateway.dialects import exact_json, sse
from gateway.dialects.citations import moved_offsets
from gateway.dialects.document import Document
from gateway.dialects.reply import PREVIEW, Part
from gateway.dialects.sse import Frame
from gateway.pipeline.exchange import Exchange, Timing
from gateway.pipeline.stage import Watcher

_FRAME_SIZE = 200  # what holding even an empty one takes


class _Timed:
    __slots__ = ("name", "seconds", "watcher")

    def __init__(self, name: str, watcher: Watcher) -> None:
        self.name, self.watcher, self.seconds = name, watcher, 0.0


class Gate:
    """Frames leave whole and in order, so a reply that no stage edits keeps its bytes."""

    def __init__(self, exchange: Exchange, watchers: list[tuple[str, Watcher]]) -> None:
        self._exchange, self._enforcing = exchange, not exchange.observing
        self._watchers: list[_Timed] = []
        self._readers: list[_Timed] = []
        """Those that look at parts, and do not just wait for the end."""
        self.holds_all = self.holds_calls = False
        for name, watcher in watchers:
            self._watchers.append(timed := _Timed(name, watcher))
            if type(watcher).feed is not Watcher.feed or type(watcher).close is not Watcher.close:
                self._readers.append(timed)
            if self._enforcing:
                self.holds_all |= watcher.holds_all
                self.holds_calls |= watcher.holds_calls
        self._holds_previews = self._enforcing and bool(self._readers)
        self._frames: deque[Frame] = deque()
        self._has_content = False
        self._opened = perf_counter()
        self.held_size = 0

    def feed(self, part: Part, text: str) -> int:
        cleared = part.length
        for each in self._readers:
            self._exchange.stage, start = each.name, perf_counter()
            offset = each.watcher.feed(part, text)
            each.seconds += perf_counter() - start
            if offset < cleared and self._enforcing:
                cleared = offset
        return cleared

    def close(self, part: Part) -> None:
        for each in self._readers:
            self._exchange.stage, start = each.name, perf_counter()
            each.watcher.close(part)
            each.seconds += perf_counter() - start

    async def finish(self) -> None:
        for each in self._readers:
            self._exchange.stage = each.name
            each.watcher.last_edits()
        for each in self._watchers:
            self._exchange.stage, start = each.name, perf_counter()
            try:
                await each.watcher.finish()
            finally:
                each.seconds += perf_counter() - start

    def timings(self, attempt: int) -> list[Timing]:
        """A reply stage works in many slices; its span is as long as their sum."""
        return [(each.name, self._opened, each.seconds, attempt) for each in self._watchers]

    def add(self, frame: Frame) -> None:
        self._frames.append(frame)
        self.held_size += len(frame.raw) + _FRAME_SIZE
        if not self._has_content:
            for part, _, text, _, _, _ in frame.slots:
                if text or part.kind != "text":
                    self._has_content = True

    def take_cleared(self) -> bytes:
        """Nothing goes before the first content, so that another attempt can still take this one's place."""
        if self.holds_all or not self._has_content:
            return b""
        frames, cleared = self._frames, []
        while frames and not frames[0].final and self._is_cleared(frames[0]):
            frame = frames.popleft()
            self.held_size -= len(frame.raw) + _FRAME_SIZE
            cleared.append(self._render(frame))
        return b"".join(cleared)

    def take_all(self) -> bytes:
        return b"".join(map(self._render, self._frames))

    def take_error(self, frame: Frame) -> bytes | None:
        """A provider's own error event, unless it repeats something that is held."""
        if frame.slots and (self.holds_all or not self._is_cleared(frame)):
            return None
        return self._render(frame) if self._has_content else self.take_all() + self._render(frame)

    def _is_cleared(self, frame: Frame) -> bool:
        for part, offset, text, _, _, _ in frame.slots:
            if part.cleared < offset + len(text) or (self.holds_calls and part.kind == "call"):
                return False
            if part.is_held and self._enforcing:
                return False
            if offset == PREVIEW and not part.closed and self._holds_previews:
                return False
        return True

    def _render(self, frame: Frame) -> bytes:
        document = None
        for part, offset, text, path, encoded, spelled in frame.slots:
            if (
                offset == PREVIEW and not part.length and self._holds_previews
            ):  # the call never came, so nothing read it
                return b""
            if not part.replacements or not self._enforcing:
                continue
            if (edited := part.final_text if offset == PREVIEW else part.edited(text, offset)) == text:
                continue
            if not path:
                return b""
            document = document or Document(exact_json.loads_reply(frame.data or b""))
            document.set(path, _decode(edited) if encoded else edited)
            if spelled is not None:
                document.set(spelled, [] if isinstance(document.get(spelled), list) else None)
        if frame.pointers and self._enforcing and (moved := moved_offsets(frame.pointers)):
            document = document or Document(exact_json.loads_reply(frame.data or b""))
            document.set_all(moved)
        if document is None:
            return frame.raw
        return document.to_bytes() if frame.raw is frame.data else sse.encode(frame.event, document.to_bytes())


def _decode(arguments: str) -> Any:
    try:
        return exact_json.loads_reply(exact_json.encode(arguments))
    except ValueError:
        return {"arguments": arguments}
