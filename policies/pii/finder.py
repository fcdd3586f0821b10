"""What one policy looks for, and what it leaves alone whoever asks."""

from collections.abc import Collection, Iterable, Mapping
from functools import lru_cache
from typing import TYPE_CHECKING

from policies.pii.custom import Pattern
from policies.pii.exemptions import AllowList, is_example
from policies.pii.scanner import scan
from policies.pii.spans import MODEL_TYPES, Span

if TYPE_CHECKING:
    from policies.pii.names import NameModel


class Finder:
    def __init__(
        self,
        types: Collection[str],
        patterns: Mapping[str, str],
        allow: Iterable[str] = (),
        exempt_examples: bool = True,
        model: str | None = None,
    ) -> None:
        self.patterns = [Pattern(kind, regex) for kind, regex in patterns.items() if kind in types]
        self.model = load_model(model) if model and any(kind in types for kind in MODEL_TYPES) else None
        self._types = types
        self._allowed = AllowList(allow)
        self._exempt_examples = exempt_examples

    def counts(self, span: Span) -> bool:
        return (
            span.type in self._types and not (self._exempt_examples and is_example(span)) and span not in self._allowed
        )

    def find(self, text: str) -> list[Span]:
        """The values that count, in order. With a model this blocks for a long time."""
        spans = scan(text, self.patterns)
        if self.model:
            # An allowed address keeps the name in it too.
            taken = bytearray(len(text))
            for span in spans:
                taken[span.start : span.end] = b"\1" * (span.end - span.start)
            spans = sorted(spans + [name for name in self.model.find(text) if not any(taken[name.start : name.end])])
        return list(filter(self.counts, spans))


@lru_cache(maxsize=4)
def load_model(source: str) -> "NameModel":
    from policies.pii.names import NameModel  # numpy and the runtime load only for those who use a model

    return NameModel(source)
