"""Fingerprints: all that is kept of a prompt from one turn to the next. They hold digests and counts, never text."""

from collections import OrderedDict
from collections.abc import Sequence
from dataclasses import dataclass
from operator import attrgetter
from typing import Any, NamedTuple, Self

from xxhash import xxh3_64_hexdigest

from cache_guard.prompt import Piece, Prompt
from cache_guard.traits import RECORD, Reader, Traits

FORMAT = 1
MAX_RECORDS = 512
"""Pieces of one section that are known singly. A change after them is still noticed, but not placed."""
MAX_ORDER = 16_384
"""Keys of one section whose order is remembered."""

_SHORT_SECTION = 8
_KEPT_SECTIONS = 256
_spelling_of, _template_of = attrgetter("spelling"), attrgetter("template")
_record_of, _size_of, _order_of = attrgetter("record"), attrgetter("size"), attrgetter("order")


class Trace(NamedTuple):
    """What is kept of one section."""

    records: str = ""
    orders: str = ""
    """The pieces' key orders, each followed by a space."""
    length: int = 0
    overflow: str = ""
    """Past `MAX_RECORDS`: the last record, then a digest of all records."""

    def record_list(self) -> list[str]:
        return [self.records[start : start + RECORD] for start in range(0, len(self.records), RECORD)]

    def order_list(self) -> list[str]:
        return self.orders.split(" ")[:-1]

    def last_record(self) -> str:
        return self.overflow[:RECORD] or self.records[-RECORD:]


@dataclass(slots=True)
class Section:
    """The tools, system blocks, messages or settings of the prompt in hand."""

    pieces: Sequence[Piece]
    traits: list[Traits]
    order_list: list[str]
    records: str
    orders: str
    size: int

    @classmethod
    def of(cls, pieces: Sequence[Piece], traits: list[Traits], order_list: list[str]) -> Self:
        records, orders = "".join(map(_record_of, traits)), " ".join([*order_list, ""])
        return cls(pieces, traits, order_list, records, orders, sum(map(_size_of, traits)))

    def trace(self) -> Trace:
        if not (length := len(self.traits)):
            return _NO_TRACE
        overflow = self.records[-RECORD:] + xxh3_64_hexdigest(self.records.encode()) if length > MAX_RECORDS else ""
        return Trace(self.records[: MAX_RECORDS * RECORD], self.orders[:MAX_ORDER], length, overflow)

    def shared_with(self, earlier: Trace) -> int:
        """How many leading pieces are known to be as they were."""
        if self.records.startswith(earlier.records):
            if not earlier.overflow:
                return earlier.length
            same = xxh3_64_hexdigest(self.records[: earlier.length * RECORD].encode()) == earlier.overflow[RECORD:]
            return earlier.length if same else MAX_RECORDS
        pairs = enumerate(zip(self.traits, earlier.record_list(), strict=False))
        return next((index for index, (now, then) in pairs if now.record != then), len(self.traits))

    def equals(self, earlier: Trace) -> bool:
        return len(self.traits) == earlier.length == self.shared_with(earlier)

    def size_before(self, index: int) -> int:
        return sum([each.size for each in self.traits[:index]])


_EMPTY, _NO_TRACE = Section.of((), [], []), Trace()


class Sections:
    """Reads sections. A long one mostly extends one that came before, so only its new pieces are looked at."""

    def __init__(self, reader: Reader) -> None:
        self._reader = reader
        self._latest: OrderedDict[bytes, tuple[bytes, Section]] = OrderedDict()
        """By the first piece's spelling: all the spellings, and the section without its pieces."""

    def read(self, pieces: Sequence[Piece]) -> Section:
        if not _SHORT_SECTION < len(pieces) <= MAX_RECORDS:
            return self._read_all(pieces) if pieces else _EMPTY
        name, spellings = pieces[0].spelling, b"".join(map(_spelling_of, pieces))
        known_spellings, known = self._latest.pop(name, (b"", _EMPTY))
        if not spellings.startswith(known_spellings):
            known = _EMPTY
        if added := pieces[len(known.traits) :]:
            new = self._read_all(added)
            lists = known.traits + new.traits, known.order_list + new.order_list
            known = Section((), *lists, known.records + new.records, known.orders + new.orders, known.size + new.size)
        self._latest[name] = spellings, known
        if len(self._latest) > _KEPT_SECTIONS:
            self._latest.popitem(last=False)
        return Section(pieces, known.traits, known.order_list, known.records, known.orders, known.size)

    def _read_all(self, pieces: Sequence[Piece]) -> Section:
        traits = self._reader.read(pieces)
        return Section.of(pieces, traits, list(map(_order_of, traits)))


class Fingerprint(NamedTuple):
    model: str
    tools: Trace
    system: Trace
    messages: Trace
    settings: dict[str, tuple[str, str]]
    """Record and key order, by the setting's path."""
    size: int

    def dump(self) -> list[Any]:
        """A JSON-able form."""
        return [FORMAT, self.model, [*self.tools], [*self.system], [*self.messages], self.settings, self.size]

    @classmethod
    def load(cls, stored: list[Any]) -> Self | None:
        """None for another format: that costs one turn's diagnosis, and no request."""
        if stored[0] != FORMAT:
            return None
        _, model, tools, system, messages, settings, size = stored
        return cls(model, Trace(*tools), Trace(*system), Trace(*messages), settings, size)


@dataclass(slots=True)
class Reading:
    """A prompt with the traits of its pieces."""

    model: str
    tools: Section
    system: Section
    messages: Section
    settings: Section

    @classmethod
    def of(cls, prompt: Prompt, sections: Sections) -> Self:
        read = sections.read
        return cls(
            prompt.model[:200], read(prompt.tools), read(prompt.system), read(prompt.messages), read(prompt.settings)
        )

    @property
    def head_size(self) -> int:
        return self.tools.size + self.system.size

    @property
    def size(self) -> int:
        return self.tools.size + self.system.size + self.messages.size

    def named_settings(self) -> dict[str, tuple[str, str]]:
        settings = zip(self.settings.pieces, self.settings.traits, self.settings.order_list, strict=True)
        return {setting_name(piece): (traits.record, order) for piece, traits, order in settings}

    def fingerprint(self) -> Fingerprint:
        settings = self.named_settings() if self.settings.pieces else {}
        return Fingerprint(
            self.model, self.tools.trace(), self.system.trace(), self.messages.trace(), settings, self.size
        )

    def version(self) -> str:
        """A short id of the system prompt and tool set, blind to volatile values and to order among tools and keys."""
        system = "".join(map(_template_of, self.system.traits))
        tools = "".join(sorted(map(_template_of, self.tools.traits)))
        return xxh3_64_hexdigest(f"{system}/{tools}".encode())[:8]


def setting_name(setting: Piece) -> str:
    return ".".join(map(str, setting.path))
