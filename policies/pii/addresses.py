"""E-mail, IPv6 and hardware addresses."""

import ipaddress
import re

from policies.pii.spans import LETTERS, WORD, Detector, Hit, undecided, word_set

MAILBOX = rf"[{WORD}.%+'-]"
MAILBOX_LENGTH = 64

_MAILBOX_BACKWARDS = re.compile(rf"{MAILBOX}{{0,{MAILBOX_LENGTH - 1}}}[0-9{LETTERS}]")
_DOMAIN_IN_VIEW = re.compile(rf"[{WORD}.-]{{0,253}}")
_DOMAIN = re.compile(rf"(?:[0-9{LETTERS}][0-9{LETTERS}-]*+\.)+(xn--[a-z0-9-]+|[{LETTERS}]{{2,24}})(?![0-9{LETTERS}])")
_FILE_ENDINGS = word_set("png jpg jpeg gif svg webp avif ico css js mjs ts tsx json html yaml yml txt service")
_URL_USER = re.compile(r"://[^\s/@\"]*\Z")
_SSH_REMOTE_USER = "git"
_QUOTED_PREFIX = re.compile(r"(?:.{3,}|[bfru]|.*[^A-Za-z])'")  # but O'Brien is a name


def _read_email(text: str, lower: str, anchor: re.Match[str]) -> Hit | None:
    at = anchor.start()
    before = text[max(0, at - MAILBOX_LENGTH) : at]
    mailbox = _MAILBOX_BACKWARDS.match(before[::-1])
    if not mailbox:
        return None
    start = at - mailbox.end()
    view = _DOMAIN_IN_VIEW.match(lower, at + 1)
    assert view
    if view.end() >= len(text):
        return undecided(start)
    domain = _DOMAIN.match(view[0])
    if not domain or domain[1] in _FILE_ENDINGS or _URL_USER.search(before):
        return None
    name = text[start:at].rpartition("..")[2]
    if "'" in name and (prefix := _QUOTED_PREFIX.match(name)) and not re.search(r"[._][A-Za-z]'", prefix[0]):
        name = name[prefix.end() :]
    return (at - len(name), at + 1 + domain.end(), "EMAIL") if name and name != _SSH_REMOTE_USER else None


_FIRST_GROUP = re.compile(rf"(?<![{WORD}])(?:(?<![0-9a-f:]:)|(?<=v6:))[0-9a-f]{{0,4}}\Z")
_CLOCK = re.compile(r":[0-9]{2}:[0-9]{2}[^0-9a-f:]")
_HEX_IN_VIEW = re.compile(r"[0-9a-f:.-]{0,48}")
_IPV6 = re.compile(rf"[0-9a-f:]+(?:(?:\.[0-9]{{1,3}}){{3}})?(?<![^:]:)(?![{WORD}]|:[0-9a-f:])")
_MAC = re.compile(rf"[0-9a-f]{{2}}([:-])(?:[0-9a-f]{{2}}\1){{4}}[0-9a-f]{{2}}(?![{WORD}]|[:-][0-9a-f])")


def _read_hex_address(text: str, lower: str, anchor: re.Match[str]) -> Hit | None:
    at = anchor.start()
    if _CLOCK.match(lower, at):
        return None
    first = _FIRST_GROUP.search(lower, max(0, at - 4), at)
    if not first:
        return None
    start = first.start()
    view = _HEX_IN_VIEW.match(lower, start)
    assert view
    if view.end() >= len(text):
        return undecided(start)
    written = lower[start : view.end() + 1]
    if mac := _MAC.match(written):
        in_longer_row = lower[start - 1 : start] == "-" or (mac[1] == "-" and mac[0].replace("-", "").isdigit())
        return None if in_longer_row else (start, start + mac.end(), "MAC")
    if ("::" in written or written.count(":") >= 7) and (address := _IPV6.match(written)):
        groups = address[0].split(":")
        # Slices such as a[1::2], names such as Face::add and fingerprints are valid addresses too.
        if max(map(len, groups)) >= 4 and any(map(str.isdigit, address[0])) and _is_ipv6(address[0]):
            is_slice = lower[start - 1 : start] == "[" and len(groups) == 3 and "".join(groups).isdigit()
            return None if is_slice else (start, start + address.end(), "IP")
    return None


def _is_ipv6(written: str) -> bool:
    try:
        ipaddress.IPv6Address(written)
    except ValueError:
        return False
    return True


_AT = re.compile("@")
EMAILS = Detector(_AT, {"@": _AT.finditer}, _read_email)
HEX_ADDRESSES = Detector(
    re.compile(":|-[0-9a-f]{2}-"),
    {
        ":[0-9a-f]{0,4}(?::|$)": re.compile(r":(?=[0-9a-f]{0,4}(?::|\Z))(?<![g-z]:)").finditer,
        "(?:[0-9a-f]{2}-){3}": re.compile(r"-(?<=[0-9a-f]{2}-)(?=[0-9a-f]{2}-[0-9a-f]{2}-)").finditer,
    },
    _read_hex_address,
)
