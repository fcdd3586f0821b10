"""Stable placeholders for values on their way to a provider, and the way back."""

import json
import re
from collections.abc import Callable, Iterable, Mapping

from blake3 import blake3

from policies.output.contracts import OPENING_FENCE, repeats
from policies.pii.rewriting import JsonPlace
from policies.pii.spans import Span

# A plain identifier comes through Markdown, URLs and JSON as it is, where brackets get dropped or escaped.
PLACEHOLDER = re.compile(r"PII_[A-Z][A-Z0-9_]{0,39}?_[0-9a-f]{12}")
_BEGINNING = re.compile(r"P(?:I(?:I(?:_[A-Z0-9_]{0,41}[0-9a-f]{0,11})?)?)?\Z")
_LONGEST = 57
_LEAST_KNOWN = 4


def with_known(text: str, spans: list[Span], known: Mapping[str, str]) -> list[Span]:
    """Drops spans that are masked already, and adds the places of known values, given by their placeholders."""
    found = [span for span in spans if not PLACEHOLDER.fullmatch(span.value)]
    has_escapes = "\\" in text
    for placeholder, value in known.items():
        for written in {value, _escaped(value)} if has_escapes else (value,):
            if len(value) >= _LEAST_KNOWN and written in text:
                kind = placeholder.removeprefix("PII_").rpartition("_")[0]
                places = re.finditer(rf"(?:(?<!\w)|(?<=\\[nrt])){re.escape(written)}(?!\w)", text)
                found += [Span(*place.span(), kind, value) for place in places]
    apart: list[Span] = []
    for span in sorted(found, key=lambda span: (span.start, -span.end)):
        if not apart or span.start >= apart[-1].end:
            apart.append(span)
    return apart


def _escaped(value: str) -> str:
    return json.dumps(value, ensure_ascii=False)[1:-1]


class Masker:
    """A placeholder is a keyed digest, so it is the same on every turn and replica, and tells a provider nothing."""

    def __init__(self, secret: str, scope: str) -> None:
        material = json.dumps([secret, scope]).encode()
        self._key = blake3(material, derive_key_context="tidegate pii placeholders 1").digest()

    def mask(self, text: str, spans: Iterable[Span], values: dict[str, str], is_json: bool = False) -> str:
        """Replaces the spans, and adds what each placeholder stands for to `values`."""
        place, pieces, position = JsonPlace(is_json), [], 0
        place.append(text)
        for span in spans:
            # Outside a string, a backslash is the value's own.
            value = span.value if place.in_string(span.start) else text[span.start : span.end]
            digest = blake3(value.encode(errors="surrogatepass"), key=self._key).hexdigest(6)
            placeholder = f"PII_{span.type}_{digest}"
            values[placeholder] = value
            pieces += [text[position : span.start], place.fit(span, placeholder)]
            position = span.end
        return "".join(pieces) + text[position:]


class Restorer:
    """Finds placeholders in a text that arrives in pieces."""

    __slots__ = ("_held", "_pieces", "_place", "_prefill", "_start", "_value_of", "settled")

    def __init__(self, value_of: Callable[[str], str | None], is_json: bool, prefill: str = "") -> None:
        self.settled = 0
        """No placeholder that is still to come starts before this offset."""
        self._value_of = value_of
        self._place, self._prefill, self._start = JsonPlace(is_json), prefill, 0
        self._pieces: list[str] = []
        self._held = ""

    def feed(self, piece: str) -> list[tuple[int, int, str]]:
        """The start, end and value of each placeholder that is now whole."""
        text, offset = self._held + piece, self.settled
        edits, position = [], 0
        self._pieces.append(piece)
        if "P" not in text:
            self.settled += len(text)
            return []
        for found in PLACEHOLDER.finditer(text):
            position = found.end()
            if (value := self._value_of(found[0])) is not None:
                start = offset + found.start()
                edits.append((start, offset + position, _escaped(value) if self._in_json(start) else value))
        beginning = _BEGINNING.search(text, max(position, len(text) - _LONGEST))
        self._held = beginning[0] if beginning else ""
        self.settled += len(text) - len(self._held)
        return edits

    def _in_json(self, offset: int) -> bool:
        text = "".join(self._pieces)
        if self._prefill and not _starts_afresh(self._prefill, text, offset):
            text, self._start = self._prefill + text, len(self._prefill)
        self._place.append(text)
        self._prefill, self._pieces = "", []
        return self._place.in_json_string(self._start + offset)


def _starts_afresh(prefill: str, text: str, placeholder_at: int) -> bool:
    """Whether the text repeats a prefill that ends in a string. After any other, such as `[`, it may be going on."""
    place = JsonPlace()
    place.append(prefill)
    fence = OPENING_FENCE.search(text, 0, placeholder_at)
    beginnings = (text, text[fence.end() :]) if fence else (text,)
    return place.in_string(len(prefill)) and any(repeats(prefill, each) is not False for each in beginnings)
