"""Keeps a label that callers choose to a bounded set of values."""

import json
from pathlib import Path

MAX_LABEL_VALUES = 200
OTHER = "other"


class Bounded:
    """The first values of a label keep their names; later ones share one. Workers agree on them through a file."""

    def __init__(self, shared: Path | None = None) -> None:
        self._shared = shared
        self._names: dict[str, str] = {}

    def __call__(self, value: str) -> str:
        if value not in self._names and len(self._names) < MAX_LABEL_VALUES - 1:
            for each in self._first_with(value):
                if len(self._names) < MAX_LABEL_VALUES - 1:
                    self._names.setdefault(each, each.encode(errors="replace").decode())
        return self._names.get(value, OTHER)

    def _first_with(self, value: str) -> list[str]:
        if self._shared is None:
            return [value]
        # Appends are atomic, so every worker reads the same order.
        with self._shared.open("a+b", buffering=0) as file:
            file.write(json.dumps(value).encode() + b"\n")
            file.seek(0)
            return [json.loads(line) for line in file.readall().split(b"\n")[:-1]]
