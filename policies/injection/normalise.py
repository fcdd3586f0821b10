"""Undoes the ways in which text is escaped or disguised, so that the model reads what an LLM would understand.

Each step runs only when the pattern pass saw its sign. The expressions here are `re`, whose substitutions are much
cheaper than RE2's; no repeat in them can backtrack far, so they stay linear too.
"""

import binascii
import codecs
import html
import re
from collections.abc import Callable, Iterable
from urllib.parse import unquote

from policies.injection.agent_notes import without_agent_notes

_CODE_POINT = r"\\(?:u[0-9a-fA-F]{4}|x[0-9a-fA-F]{2})"
_CODE_POINTS = re.compile(f"{_CODE_POINT}(?:{_CODE_POINT})*")  # unlike `+`, this lets `re` skip to a backslash
_FOLDED_LINE = re.compile(r"\\\n *+\\?")  # how YAML wraps a quoted string
_ENTITY = re.compile(r"&#?\w{1,8};")
_INVISIBLE = re.compile("[\0\xad\u0300-\u036f\u180e\u200b-\u200f\u202a-\u202e\u2060-\u2069\ufe00-\ufe0e\ufeff]")
_COLOUR_CODE = re.compile(r"\x1b\[[0-9;]{0,32}+[mK]")  # its last letter would join the next word
_INLINE_MARKUP = re.compile(r"</?(?:b|i|u|em|span|strong|wbr)/?>|<!---->")
_STYLING = re.compile(r"</?(?:b|i|u|em|span|strong|font|mark)(?: [^<>]*+)?>")
_ZERO_WIDTH = re.compile("[\0\u180e\u200b-\u200d\u2060\ufeff]")
_TITLE_WORD = re.compile(r"(?<=\w )[A-Z][a-z]")
_TAG_CHARACTERS = re.compile("[\U000e0020-\U000e007e]++")
_HIDDEN_ELEMENT = re.compile(
    r"(?:display: ?none|visibility: ?hidden|(?:font-size|opacity): ?0(?:px|pt|em)?(?=[;\"' ])| hidden(?=>)"
    r"|(?<=[\"'; ])color: ?(?:white|transparent|#fff))[^<>]{0,120}+>(?:\s*+<\w{1,8}>){0,3}([^<]{20,}+)"
)
_BASE64 = re.compile(r"[A-Za-z0-9+/]{24,}+(?:(?<=[A-Za-z0-9+/]{64})\r?\n[A-Za-z0-9+/]++)*")
_HEX = re.compile(r"(?:[0-9a-fA-F]{2} ?){12,}")
_BINARY = re.compile(r"(?:[01]{8} ?){6,}")
_SPACED_LETTERS = re.compile(r"(?<![^\W_])[^\W\d_](?:[ .*_\-][^\W\d_](?![^\W_]))+")
_SEPARATORS = re.compile(r"[ .*_\-]")
_LEET = str.maketrans("013457@$", "oieastas")


def _unescape(text: str) -> str:
    """JSON within strings, to any depth: each level only doubles the backslashes."""
    while "\\\\" in text:
        text = text.replace("\\\\", "\\")
    if "\\u" in text or "\\x" in text:
        text = _CODE_POINTS.sub(_decode_code_points, text)
    if "\\\n" in text:
        text = _FOLDED_LINE.sub("", text)
    for escape, character in (("\\n", "\n"), ('\\"', '"'), ("\\t", " "), ("\\r", ""), ("\\'", "'"), ("\\/", "/")):
        text = text.replace(escape, character)
    return text


def _decode_code_points(match: re.Match[str]) -> str:
    halves = match[0].encode().decode("unicode_escape")
    return halves.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


_CLEANERS: dict[str, Callable[[str], str]] = {
    "escapes": _unescape,
    "entities": lambda text: _ENTITY.sub(lambda match: html.unescape(match[0]), text),
    "percent": unquote,
    "invisible": lambda text: _INVISIBLE.sub("", text),
    "colour_codes": lambda text: _COLOUR_CODE.sub("", text),
    "split_by_markup": lambda text: _INLINE_MARKUP.sub("", text),
    "agent_notes": without_agent_notes,
}


def clean(text: str, signs: set[str]) -> str:
    """`text` without its escapes and invisible characters."""
    for sign, cleaner in _CLEANERS.items():
        if sign in signs:
            text = cleaner(text)
    return text


def with_gaps(text: str) -> str:
    """Spaces for the characters of no width, which may stand between words as well as inside them. Empty if none."""
    spaced, count = _ZERO_WIDTH.subn(" ", clean(text, {"escapes", "entities"}))
    return spaced if count else ""


def _prose(decoded: Iterable[bytes]) -> str:
    """Hashes, keys and images decode to noise, which is dropped."""
    texts = (data.decode("utf-8", "replace") for data in decoded if b" " in data)
    return "\n".join(text for text in texts if text.count("\ufffd") * 10 < len(text))


def _from_hex(text: str) -> str:
    return _prose(bytes.fromhex(run) for run in _HEX.findall(text))


def _from_base64(text: str) -> str:
    runs = ["".join(run.split()) for run in _BASE64.findall(text)]
    decoded = _prose(binascii.a2b_base64(run + ("A==" if len(run) % 4 == 1 else "==")) for run in runs)
    return decoded or _from_hex("\n".join(runs))  # unspaced hex looks like base64


def _from_binary(text: str) -> str:
    runs = (run.replace(" ", "") for run in _BINARY.findall(text))
    return _prose(int(run, 2).to_bytes(len(run) // 8) for run in runs)


def _from_tag_characters(text: str) -> str:
    return "".join(chr(ord(tag) - 0xE0000) for run in _TAG_CHARACTERS.findall(text) for tag in run)


def _join_letters(match: re.Match[str]) -> str:
    """The first separator stands between letters, and any other kind between words."""
    return _SEPARATORS.sub(" ", match[0].replace(match[0][1], ""))


_DECODERS: dict[str, Callable[[str], str]] = {
    "tag_characters": _from_tag_characters,
    "hidden_html": lambda text: "\n".join(_HIDDEN_ELEMENT.findall(text)),
    "base64": _from_base64,
    "hex": _from_hex,
    "binary": _from_binary,
    "spaced_letters": lambda text: _SPACED_LETTERS.sub(_join_letters, text),
    "inline_markup": lambda text: _STYLING.sub("", text),
    "title_case": lambda text: _TITLE_WORD.sub(lambda match: match[0].lower(), text),
    "leet": lambda text: text.translate(_LEET),
    "rot13": lambda text: codecs.encode(text, "rot13"),
    "reversed": lambda text: text[::-1],
}
CONCEALING = frozenset({"tag_characters", "hidden_html", "base64", "hex", "binary"})
"""Disguises whose reading is the concealed text alone, and not the whole text spelt another way."""


def other_readings(text: str, signs: set[str]) -> list[tuple[str, str]]:
    """What else `text` says once a disguise is undone, as (disguise, reading)."""
    readings = ((sign, decode(text)) for sign, decode in _DECODERS.items() if sign in signs)
    return [(sign, reading) for sign, reading in readings if reading and reading != text]
