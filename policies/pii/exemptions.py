"""Values that are found but left alone: examples, allowed ones, and those that the reader already knows."""

import ipaddress
import re
from collections.abc import Iterable
from fnmatch import translate
from functools import cached_property

from policies.pii.escapes import unescaped
from policies.pii.scanner import scan
from policies.pii.spans import Span

_EXAMPLE_MAILBOX = re.compile(
    r"no-?reply@.*|.*[@.](?:example\.(?:com|org|net|edu)|example|test|invalid|localhost)", re.IGNORECASE
)
_WELL_KNOWN_ADDRESSES = frozenset({"1.1.1.1", "1.0.0.1", "8.8.8.8", "8.8.4.4", "9.9.9.9", "1.2.3.4"})
_EXAMPLE_HARDWARE = frozenset({"000000000000", "ffffffffffff", "001122334455", "aabbccddeeff", "0123456789ab"})
_GROUPED = frozenset({"PHONE", "CREDIT_CARD", "IBAN", "SSN", "GOV_ID", "MAC"})
_SEPARATORS = " ()+./:-\u00a0\u2009\u202f\u2010\u2011\u2012\u2013"
_NATIONAL_DIGITS = 8
_MAX_SEARCHES = 64


def is_example(span: Span) -> bool:
    """Whether this is an address that belongs to nobody: reserved for examples, private, or known to all."""
    match span.type:
        case "EMAIL":
            return bool(_EXAMPLE_MAILBOX.fullmatch(span.value))
        case "IP" if address := _address(span.value):
            return not address.is_global or address.is_multicast or span.value in _WELL_KNOWN_ADDRESSES
        case "MAC":
            return _compact(span.value) in _EXAMPLE_HARDWARE
    return False


class AllowList:
    """Entries are values, globs such as `*@acme.com`, or networks such as `81.2.69.0/24`."""

    def __init__(self, entries: Iterable[str] = ()) -> None:
        entries = list(entries)
        self._glob = re.compile("|".join(map(translate, entries)) or "(?!)", re.IGNORECASE)
        self._literal = set(entries)
        self._compact = set(map(_compact, entries))
        # A phone listed with its country code is the same phone without it.
        self._phones = {_compact(entry)[-_NATIONAL_DIGITS:] for entry in entries if entry.startswith("+")}
        self._networks = [
            ipaddress.ip_network(entry, strict=False) for entry in entries if _address(entry.partition("/")[0])
        ]

    def __contains__(self, span: Span) -> bool:
        if span.value in self._literal or self._glob.match(span.value):
            return True
        if span.type == "IP" and self._networks and (address := _address(span.value)):
            return any(address in network for network in self._networks)
        if span.type == "PHONE" and "+" not in span.value and _key(span) in self._phones:
            return True
        return span.type in _GROUPED and _compact(span.value) in self._compact


class KnownValues:
    """The values that stand in some texts, in any grouping or letter case. The texts are read at the first question."""

    def __init__(self, texts: Iterable[str]) -> None:
        self._texts = texts
        self._answers: dict[str, bool] = {}
        self._searches = 0

    def __contains__(self, span: Span) -> bool:
        key = _key(span)
        if key not in self._answers:
            # A search is cheap and needs no label beside the value, but one for each of many values is quadratic.
            self._answers[key] = self._search(span, key) if self._searches < _MAX_SEARCHES else key in self._scanned
        return self._answers[key]

    def _search(self, span: Span, key: str) -> bool:
        self._searches += 1
        if span.type in _GROUPED:
            return key in self._compact
        # Checked behind the literal, so that the search keeps its speed.
        literal = re.escape(key)
        return bool(re.search(rf"{literal}(?<!\w{literal})(?<!\w[.+-]{literal})(?![.-]?\w)", self._text))

    @cached_property
    def _text(self) -> str:
        return "\n".join(map(unescaped, self._texts)).lower()

    @cached_property
    def _compact(self) -> str:
        return _compact(self._text)

    @cached_property
    def _scanned(self) -> set[str]:
        return set(map(_key, scan(self._text)))


def _key(span: Span) -> str:
    if span.type == "PHONE":  # the same number may be written with or without its country
        return _compact(span.value)[-_NATIONAL_DIGITS:]
    return _compact(span.value) if span.type in _GROUPED else span.value.lower()


def _compact(text: str) -> str:
    for separator in _SEPARATORS:
        text = text.replace(separator, "")
    return text.lower()


def _address(written: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(written)
    except ValueError:
        return None
