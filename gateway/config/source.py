"""Reads a config file into plain values, and remembers the line of each."""

import contextlib
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import yaml
from blake3 import blake3

Place = tuple[str | int, ...]

MAX_VALUES = 1_000_000
MAX_DEPTH = 100

_REFERENCE = re.compile(r"\$(\$)\{|\$\{(?:file:([^}]+)|(\w+))\}|\$\{|\A\$[A-Z]+_[A-Z\d_]+\Z")
_FORMS = "write ${VAR} or ${file:PATH}, or $${ for a literal ${"
_STANDARD = "tag:yaml.org,2002:"
_MERGE = f"{_STANDARD}merge"
_TYPED = tuple(f"{_STANDARD}{name}" for name in ("int", "float", "null"))


class ConfigError(Exception):
    """Each line of the message names a file, a line and a cause."""

    files: Sequence[Path] = ()
    """Those that were read, or looked for."""


class Source:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.files = [path]
        """The config file, and the files that it reads."""
        self._lines: dict[Place, int] = {}
        self._count = 0
        self._digest = blake3()

    @property
    def digest(self) -> str:
        """Of the values, and of what `read_beside` gave."""
        return self._digest.hexdigest(6)

    def read_beside(self, name: str) -> bytes:
        """For a file that a setting names. A change to it then counts as a change to the config."""
        self.files.append(path := self.path.parent / name)
        self._digest.update(content := path.read_bytes())
        return content

    def read(self) -> Any:
        path = self.path
        try:
            self._loader = yaml.SafeLoader(path.read_bytes())
            self._loader.check_node()  # steps over the start of the stream
            documents = [node for node in iter(self._loader.get_node, None) if node.value != ""]
            if documents[1:]:
                raise self._error(documents[1], "this follows a `---`, which ends the config; take that line out")
            values = self._read(documents[0], ()) if documents else None
        except OSError as error:
            raise ConfigError(f"{path}: {error.strerror}") from None
        except yaml.MarkedYAMLError as error:
            line = error.problem_mark.line + 1 if error.problem_mark else 1
            hint = '; inside braces, quote "${VAR}"' if "but got '{'" in str(error.problem) else ""
            raise ConfigError(f"{path}:{line}: not valid YAML: {error.problem}{hint}") from None
        except yaml.YAMLError:
            raise ConfigError(f"{path}: not valid YAML: it is binary, or not UTF-8") from None
        except RecursionError:
            raise ConfigError(f"{path}: nested deeper than {MAX_DEPTH} levels") from None
        self._digest.update(repr(values).encode())
        return values

    def find(self, place: Place) -> tuple[int, int]:
        """How many steps of `place` stand in the file, and the line of the last of them."""
        found: Place = ()
        for step in place:
            # A validation path also holds the names of a union's members.
            if (deeper := (*found, step.lower() if isinstance(step, str) else step)) in self._lines:
                found = deeper
        return len(found), self._lines.get(found, 1)

    def _read(self, node: yaml.Node, place: Place) -> Any:
        self._count += 1
        if self._count > MAX_VALUES or len(place) > MAX_DEPTH:
            raise self._error(node, f"more than {MAX_VALUES} values, or nested deeper than {MAX_DEPTH} levels")
        if not node.tag.startswith(_STANDARD):
            raise self._error(node, f"the tag `{node.tag}` is not known; {_FORMS}")
        if isinstance(node, yaml.MappingNode):
            return self._read_mapping(node, place)
        if isinstance(node, yaml.SequenceNode):
            self._lines.update({(*place, index): item.start_mark.line + 1 for index, item in enumerate(node.value)})
            return [self._read(item, (*place, index)) for index, item in enumerate(node.value)]
        if (mark := node.start_mark).buffer and mark.buffer.startswith("! ", mark.pointer):
            raise self._error(node, "YAML drops a `!` that starts a value; put the whole value in quotes")
        if "\b" in node.value:
            raise self._error(node, "in double quotes, `\\b` is a backspace; use single quotes")
        # As in YAML 1.2, `off`, `no`, dates, `12:30` and `007` are text; a field that wants another type converts it.
        if node.tag.endswith(":bool") and node.value.lower() in ("true", "false"):
            return node.value.lower() == "true"
        if node.tag in _TYPED and not re.match(r"0[\dxob]|.*:", node.value):
            with contextlib.suppress(ValueError):
                return self._loader.construct_object(node)
        return _REFERENCE.sub(lambda match: self._resolve(match, node), node.value)

    def _read_mapping(self, node: yaml.MappingNode, place: Place) -> dict[str, Any]:
        merged: dict[str, Any] = {}
        own: dict[str, Any] = {}
        for key, value in node.value:
            if key.tag == _MERGE:
                for base in value.value if isinstance(value, yaml.SequenceNode) else [value]:
                    if not isinstance(base, yaml.MappingNode):
                        raise self._error(key, "`<<` merges only maps")
                    merged = self._read(base, (*place, "<<")) | merged
                continue
            if not isinstance(key, yaml.ScalarNode):
                raise self._error(key, 'a key must be a name; inside braces, quote "${VAR}"')
            if key.value in own:
                raise self._error(key, f"`{key.value}` is given twice")
            self._lines[(*place, key.value.lower())] = key.start_mark.line + 1
            own[key.value] = self._read(value, (*place, key.value.lower()))
        return merged | own

    def _resolve(self, match: re.Match[str], node: yaml.Node) -> str:
        escape, file, variable = match.groups()
        if escape:
            return "${"
        if variable:
            if not os.environ.get(variable):
                raise self._error(node, f"the environment variable {variable} is not set, or is empty")
            return os.environ[variable]
        if not file:
            # Taken as text, another tool's way to name a variable would be a secret that anyone can guess.
            raise self._error(node, f"this looks like a variable, in a form that is not known; {_FORMS}")
        path = self.path.parent / file
        self.files.append(path)
        try:
            return path.read_text(encoding="utf-8-sig").strip()
        except (OSError, UnicodeDecodeError) as error:
            raise self._error(node, f"cannot read {path}: {getattr(error, 'strerror', 'not UTF-8')}") from None

    def _error(self, node: yaml.Node, message: str) -> ConfigError:
        return ConfigError(f"{self.path}:{node.start_mark.line + 1}: {message}")
