"""Matches tool names against globs, in any letter case and under any namespace."""

import fnmatch
import functools
import re
import unicodedata
from collections.abc import Iterable

MAX_NAME_LENGTH = 512
"""Providers allow 128 characters at most."""

_SEPARATOR = re.compile(r"__|[./:]+")
_ODD = re.compile(r"[^\w.:/*?\[\]-]")


def plain_name(name: str) -> str:
    """One spelling for a name: `MCP__Billing__Refund` and `mcp/billing:refund` both give `mcp.billing.refund`."""
    return _SEPARATOR.sub(".", unicodedata.normalize("NFKC", name).strip().casefold())


def quoted(name: str) -> str:
    """A name for a message. The model chooses names, so a long or odd one is cut down."""
    return "`" + _ODD.sub("?", name[:80]) + "`"


def may_overlap(first: str, second: str) -> bool:
    """False only where no plausible name matches both globs."""
    wild = [plain_name(glob) for glob in (first, second) if has_wildcard(glob)]
    return first in Names([second]) or second in Names([first]) or len(wild) == 2 or any("." in glob for glob in wild)


def has_wildcard(glob: str) -> bool:
    return any(mark in glob for mark in "*?[")


class Names:
    """A set of globs. `refund` also matches `billing.refund`; `billing.refund` matches no other `refund`."""

    def __init__(self, globs: Iterable[str]) -> None:
        self.globs = tuple(globs)
        self._pattern = re.compile("|".join(fnmatch.translate(plain_name(glob)) for glob in self.globs) or "(?!)")

    def __contains__(self, name: str) -> bool:
        return _matches(self._pattern, name[-MAX_NAME_LENGTH:])

    def __bool__(self) -> bool:
        return bool(self.globs)

    def missing_from(self, names: Iterable[str]) -> list[str]:
        """The globs that match none of these names."""
        names = list(names)
        return [glob for glob in self.globs if not any(map(Names([glob]).__contains__, names))]


@functools.lru_cache(maxsize=1024)
def _matches(pattern: re.Pattern[str], name: str) -> bool:
    name = plain_name(name)
    starts = [0, *(index + 1 for index, letter in enumerate(name) if letter == ".")]
    return any(pattern.match(name, start) for start in starts)
