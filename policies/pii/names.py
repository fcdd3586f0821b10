"""Names and addresses, found by a token-classification model in ONNX form. Needs `tidegate[models]`."""

import re
from collections.abc import Iterator
from itertools import chain

import numpy as np

from policies.onnx_model import OnnxModel
from policies.pii.custom import encodable
from policies.pii.escapes import NEWLINE, QUOTE, Unescaper
from policies.pii.spans import Span

_WINDOW, _MARGIN, _MAX_WORD_TOKENS = 224, 16, 8
_WORD = re.compile(r"[\u3400-\u9fff]|[^\W_\u3400-\u9fff]{1,64}|\S")
_LEAST_CONFIDENCE = 0.6
_TYPES = {
    label: kind
    for kind, labels in {
        "PERSON": "PER PERSON NAME FIRSTNAME LASTNAME GIVENNAME SURNAME",
        "ADDRESS": "ADDRESS STREET STREETADDRESS BUILDINGNUM ZIPCODE POSTCODE",
        "LOCATION": "LOC LOCATION GPE CITY",
        "ORG": "ORG ORGANIZATION COMPANYNAME",
    }.items()
    for label in labels.split()
}

# Most models know places but not addresses. A place with a house number is one.
_NUMBER_BEFORE = re.compile(r"(?<![\w.,-])[0-9]{1,5}[A-Za-z]?,? \Z")
_NUMBER_AFTER = re.compile(r",? (?:д\. ?)?[0-9]{1,4}[A-Za-zа-я]?(?![\w-]|[.,:][0-9])")
_STREET = re.compile(
    r"(?i)\b(?:street|st|road|rd|avenue|ave|lane|drive|boulevard|blvd|way|court|place|square|terrace|rue|via|calle|rua"
    r"|ул|улица|проспект|переулок)\b|(?:stra(?:ss|ß)e|weg|platz|straat|gatan|vej)\b"
)
_FLAT = re.compile(r"(?i),? (?:apt|apartment|suite|unit|flat|кв)\.? ?[0-9]{1,5}[a-z]?\b")


class NameModel:
    def __init__(self, source: str) -> None:
        """`source` is a folder or a hub name. Raises ValueError if no model can be loaded from it."""
        self._model = OnnxModel(source)
        names = [label.upper() for label in self._model.labels]
        self._types = [_TYPES.get(re.sub("^[BIESLU]-|_", "", name), "") for name in names]
        self.types = set(self._types) - {""} | ({"ADDRESS"} if "LOCATION" in self._types else set())
        if not self.types:
            raise ValueError(f"the PII model {source!r} has no label for names or places, only {names}")
        self._tokenizer = self._model.tokenizer
        self._opening, self._closing = self._tokenizer.encode("").ids

    def find(self, text: str) -> list[Span]:
        """Blocks for a long time: call it from a thread. No span takes in a quote or a line break."""
        escapes = Unescaper()
        resolved = encodable(escapes.resolve(text, 0, final=True))
        readable = resolved.replace(NEWLINE, "\n").replace(QUOTE, '"')
        spans: list[Span] = []
        taken = 0
        for start, end, kind in self._entities(readable):
            if kind != "PERSON":
                start, end, kind = _widen_to_address(readable, start, end, kind)
            if start >= taken and end - start > 1:
                taken = end
                spans.append(
                    Span(escapes.written_offset(start), escapes.written_offset(end), kind, readable[start:end])
                )
        return spans

    def _entities(self, text: str) -> list[tuple[int, int, str]]:
        words = list(_WORD.finditer(text))
        entities: list[tuple[int, int, str]] = []
        for word, kind in zip(words, self._label([word[0] for word in words]), strict=True):
            if kind and word[0].isalnum():
                start = word.start()
                if entities and entities[-1][2] == kind and _joins(text, entities[-1][1], start):
                    start = entities.pop()[0]
                entities.append((start, word.end(), kind))
        return entities

    def _label(self, words: list[str]) -> Iterator[str]:
        """The type of each word, or nothing. Long text goes in windows, each with a margin of context."""
        tokens = {word: self._tokenizer.encode(f" {word}", add_special_tokens=False).ids for word in set(words)}
        pieces = [tokens[word][:_MAX_WORD_TOKENS] for word in words]
        ids = list(chain.from_iterable(pieces))
        types: list[str] = []
        for start in range(0, len(ids), _WINDOW):
            margin = min(start, _MARGIN)
            types += self._classify(ids[start - margin : start + _WINDOW + _MARGIN])[margin : margin + _WINDOW]
        position = 0
        for piece in pieces:
            yield types[position] if piece else ""
            position += len(piece)

    def _classify(self, ids: list[int]) -> list[str]:
        logits = self._model.run([self._opening, *ids, self._closing])[1:-1]
        confidence = 1 / np.exp(logits - logits.max(axis=1, keepdims=True)).sum(axis=1)
        best = zip(logits.argmax(axis=1), confidence, strict=True)
        return [self._types[label] if sure >= _LEAST_CONFIDENCE else "" for label, sure in best]


def _joins(text: str, end: int, start: int) -> bool:
    after_initial = text[end:start] == ". " and text[end - 1].isupper()
    return after_initial or text[end:start] in ("", " ", "-", "'", "’")


def _widen_to_address(text: str, start: int, end: int, kind: str) -> tuple[int, int, str]:
    if kind == "ORG" and not _STREET.search(text, start, end):
        return start, end, kind
    if number := _NUMBER_BEFORE.search(text, max(0, start - 8), start):
        if not _STREET.search(text, start, end) and re.match("(?:19|20)[0-9]{2}", number[0]):
            return start, end, kind  # "the 2012 London games"
        start = number.start()
    elif _STREET.search(text, max(0, start - 10), end) and (number := _NUMBER_AFTER.match(text, end)):
        end = number.end()
    else:
        return start, end, kind
    flat = _FLAT.match(text, end)
    return start, flat.end() if flat else end, "ADDRESS"
