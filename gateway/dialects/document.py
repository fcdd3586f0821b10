"""A JSON body that is its original bytes until someone edits it."""

import re
from itertools import pairwise
from typing import Any

from gateway.dialects import exact_json

Path = tuple[str | int, ...]

_NEGATIVE_ZERO = re.compile(rb"-0[,\]}\s]")
_VERBATIM_DEPTH = 500


def format_path(path: Path) -> str:
    """Writes a path as `messages[3].content`."""
    return "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in path).lstrip(".")


def dig(value: Any, *path: str | int) -> Any:
    """The value at `path`, or None where the JSON has another shape."""
    try:
        for step in path:
            if isinstance(value, str):
                return None
            value = value[step]
    except (KeyError, IndexError, TypeError):
        return None
    return value


class Document:
    """Edits copy only the containers on their path, so a fork is free and parsed values never change."""

    __slots__ = ("_raw", "edited", "root")

    def __init__(self, root: Any, raw: bytes | None = None) -> None:
        self.root = root
        self.edited = False
        self._raw = raw

    def fork(self) -> "Document":
        fork = Document(self.root, self._raw)
        fork.edited = self.edited
        return fork

    def to_bytes(self) -> bytes:
        if self._raw is None:
            self._raw = exact_json.dumps(self.root)
        return self._raw

    def release_bytes(self) -> None:
        """Lets go of what `to_bytes` wrote, which would otherwise stay as long as a stream is open."""
        if self.edited:
            self._raw = None

    def get(self, path: Path) -> Any:
        return dig(self.root, *path)

    def set(self, path: Path, value: Any) -> None:
        """Sets `path`, making an object wherever there is none on the way. An existing key keeps its place."""
        self.set_all({path: value})

    def set_all(self, values: dict[Path, Any]) -> None:
        """A container on several of the paths is copied once."""
        copies: dict[Path, Any] = {}
        for path, value in values.items():
            self._own_parent(path, copies)[path[-1]] = value

    def delete(self, path: Path) -> None:
        parent = dig(self.root, *path[:-1])
        if isinstance(parent, list) if isinstance(path[-1], int) else isinstance(parent, dict) and path[-1] in parent:
            del self._own_parent(path, {})[path[-1]]

    def _own_parent(self, path: Path, copies: dict[Path, Any]) -> Any:
        if not self.edited and self._raw is not None and _NEGATIVE_ZERO.search(self._raw):
            self.root = exact_json.loads_verbatim(self._raw, _VERBATIM_DEPTH)
        if not copies:
            self.root = copies[()] = self.root.copy()
            self._raw, self.edited = None, True
        node = self.root
        for depth, (step, following) in enumerate(pairwise(path), 1):
            child = node.get(step) if isinstance(node, dict) else node[step]
            if child is None or child is not copies.get(path[:depth]):
                child = child.copy() if isinstance(child, dict if isinstance(following, str) else list) else {}
                node[step] = copies[path[:depth]] = child
            node = child
        return node
