"""Secrets that show what they are: provider keys, tokens, private keys and passwords in URLs."""

import re
from collections.abc import Iterator

from policies.pii.anchors import marker
from policies.pii.spans import END, Detector, Hit, undecided
from policies.pii.values import is_stand_in, looks_random

MAX_TOKEN = 4096
MAX_PRIVATE_KEY = 16384

_SHAPES = (
    r"sk-[\w-]{20,}",  # OpenAI, Anthropic, OpenRouter, DeepSeek
    r"[sr]k_(?:live|test|prod)_\w{10,}|whsec_[\w+/]{20,}=*",  # Stripe
    r"(?:AKIA|ASIA|ABIA|ACCA)[A-Z0-9]{16}(?!\w)",
    r"AIza[\w-]{30,}|ya29\.[\w.-]{20,}[\w-]|GOCSPX-[\w-]{20,}",  # Google
    r"gh[pousr]_[A-Za-z0-9]{20,}|github_pat_\w{22,}|gl(?:pat|rt|dt|ptt)-[\w-]{20,}",
    r"(?:xox[abeoprs]|xapp)-[A-Za-z0-9-]{10,}",  # Slack
    r"eyJ[\w-]{8,}\.[\w-]{2,}\.[\w-]*(?:\.[\w-]+\.[\w-]+)?",  # JSON web tokens
    r"SG\.[\w-]{16,}\.[\w-]{16,}|(?:SK|key-)[0-9a-f]{32}(?!\w)|[0-9a-f]{32}-us[0-9]{1,2}(?!\w)",  # mail and SMS
    r"(?:hf|gsk|r8|npm|shp(?:at|ss|ca|pa)|lin_api|sbp|ntn|secret|do[opr]_v1|pplx|xai|tvly|fw)[_-][A-Za-z0-9]{28,}",
    r"(?:pypi-Ag|nvapi-|dckr_pat_|glsa_|glc_|lsv2_|pcsk_|sb_secret_|sq0(?:atp|csp)-|PMAK-|ATATT|xkeysib-)[\w=-]{20,}",
    r"(?:hv[sb]\.|sl\.(?:u\.)?|dp\.(?:pt|st)\.|AGE-SECRET-KEY-1|y[0-3]_[A_]|AQVN)[\w-]{24,}|dapi[0-9a-f]{32}",
    r"[MNO][\w-]{23,25}\.[\w-]{6}\.[\w-]{27,38}(?![\w-])",  # Discord
)
_KEY = re.compile("|".join(_SHAPES), re.ASCII)
_TOKEN_IN_VIEW = re.compile(rf"[\w.+/=-]{{0,{MAX_TOKEN}}}", re.ASCII)
_TOKEN_START = re.compile(r"[\w.-]{0,128}", re.ASCII)
_BOT_NUMBER = re.compile(r"(?<![0-9])[0-9]{8,10}:\Z")
_BOT_TOKEN = re.compile(r"AA[\w-]{32,34}(?![\w-])", re.ASCII)
_WEBHOOK = re.compile(r"(?:hooks\.slack\.com/services/\w+/\w+|discord(?:app)?\.com/api/webhooks/[0-9]+)/\Z")
_LONG_KEY_HEAD = re.compile(r"whsec_|eyJ[\w-]{8}|SG\.[\w-]{16}|[MNO][\w-]{23,25}\.")
_SHORT_HEAD = re.compile(r"[\w.-]{0,47}", re.ASCII)


def _read_key(text: str, lower: str, anchor: re.Match[str]) -> Hit | None:
    at = anchor.start()
    head = _SHORT_HEAD.match(text, at)
    assert head
    if head.end() >= len(text):
        return undecided(at)
    if _KEY.match(text, at, head.end() + 1) or _LONG_KEY_HEAD.match(head[0]):
        view = _TOKEN_IN_VIEW.match(text, at)
        assert view
        if view.end() >= len(text):
            return undecided(at)
        key = _KEY.match(text, at, view.end())
        if key and not _is_words(key[0]):
            return at, key.end(), "SECRET"
    if text[at - 1 : at] == ":" and _BOT_NUMBER.search(text, max(0, at - 11), at):
        token = _BOT_TOKEN.match(head[0])
        return (at, at + token.end(), "SECRET") if token else None
    if text[at - 1 : at] == "/" and _WEBHOOK.search(lower, max(0, at - 64), at) and looks_random(head[0]):
        token = _TOKEN_START.match(text, at)
        assert token
        return at, at + len(token[0].rstrip(".")), "SECRET"
    return None


_HYPHENATED_WORDS = re.compile(r"[a-z]{1,14}(?:[_-](?:[a-z]{1,14}|[0-9]{1,4}|[a-z]{1,5}[0-9]{1,3}))+")
_TO_FILL_IN = re.compile(r"(?i)x{10}|[_-]your[_-]|[_-]here\Z")


def _is_words(key: str) -> bool:
    return bool(_HYPHENATED_WORDS.fullmatch(key) or _TO_FILL_IN.search(key))


_TITLE_IN_VIEW = re.compile(r"[A-Z0-9 ]{0,40}-{0,5}")
_TITLE = re.compile(r" [A-Z0-9 ]*PRIVATE KEY(?: BLOCK)?-----")
_BODY_IN_VIEW = re.compile(r"(?>(?:[A-Za-z0-9+/=:,.()\s]++|-(?!-))*)(?:-{1,5}(?:[A-Z0-9 ]{1,44}-{0,5})?)?")
_FOOTER = re.compile(r"-----END [A-Z0-9 ]+-----\Z")
_LINES = re.compile(r"(?:\s*+(?:[A-Za-z-]+: [^\n\x85]*|[A-Za-z0-9+/=]{16,}))+")
_ENCODED = re.compile(r"[A-Za-z0-9+/]{16}")


def _read_private_key(text: str, lower: str, anchor: re.Match[str]) -> Hit | None:
    at = anchor.start()
    title = _TITLE_IN_VIEW.match(text, anchor.end())
    assert title
    if title.end() >= len(text):
        return undecided(at)
    if not _TITLE.fullmatch(title[0]):
        return None
    body = _BODY_IN_VIEW.match(text, title.end(), at + MAX_PRIVATE_KEY)
    assert body
    if body.end() >= len(text):
        return undecided(at)
    if _FOOTER.search(body[0][-60:]):
        return (at, body.end(), "SECRET") if _ENCODED.search(body[0]) else None
    lines = _LINES.match(body[0])  # a key that is cut short
    return (at, title.end() + lines.end(), "SECRET") if lines and _ENCODED.search(lines[0]) else None


_AUTHORITY_IN_VIEW = re.compile(rf"[^\s/\"＂<>`{END}]{{0,320}}")
_USER_AND_PASSWORD = re.compile(r"[^:,']*:([^,']+)@[\w\[]")


def _read_url_password(text: str, lower: str, anchor: re.Match[str]) -> Hit | None:
    view = _AUTHORITY_IN_VIEW.match(text, anchor.end())
    assert view
    if view.end() >= len(text):
        return undecided(anchor.start())
    found = _USER_AND_PASSWORD.match(text, anchor.end(), view.end())
    return (*found.span(1), "SECRET") if found and not is_stand_in(found[1]) else None


_WORD_START = re.compile(r"(?<![a-z0-9_-])[a-z0-9]")
_MARKS = marker({"x": "[a-z0-9_.-]"})
_LONG_RUN = b"x" * 18


def _long_words(lower: str, start: int) -> Iterator[re.Match[str]]:
    marks = _MARKS(lower) + b" "
    while (at := marks.find(_LONG_RUN, start)) >= 0:
        start = marks.index(b" ", at)
        yield from _WORD_START.finditer(lower, at, start - len(_LONG_RUN) + 1)


# Searched in every text: as a clue, the long run would multiply RE2's states and double its time.
KEYS = Detector(re.compile("[a-z0-9_.-]{18}"), {"^": _long_words}, _read_key)
_BEGIN = re.compile("-----begin")
PRIVATE_KEYS = Detector(_BEGIN, {_BEGIN.pattern: _BEGIN.finditer}, _read_private_key)
URL_PASSWORDS = Detector(re.compile(":"), {":(?://|/?$)": re.compile(r":(?://|/?\Z)").finditer}, _read_url_password)
