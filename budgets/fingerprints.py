"""When two tool calls, results or replies count as the same."""

import re

import jiter
import orjson
from xxhash import xxh32_intdigest

from budgets.noise import without_noise

_ASCII = bytes(range(128))
_FOLDED_ASCII = bytes.maketrans(b"\t\n\v\f\r\x1c\x1d\x1e\x1f", b" " * 9).lower()

_GLANCE = 300
_OPENS_WITH_FAILURE = re.compile(
    r"""\W{0,3}(?:\w{0,40}(?:error|exception)\b(?!"|s)|fail(?:ed|ure)\b(?!")|fatal\b|traceback\b|an error occurred"""
    r"""|(?:http\S{0,4} )?[45]\d\d:? (?:bad|unauth|forbid|not found|too many|internal|service|gateway))"""
)
_FAILURE_FIELD = re.compile(
    r"""["'](?:error\\?["']: ?(?:true|\{\s*[^\s}]|\\?["'](?!none)\w)"""
    r"""|status\\?["']: ?\\?["'](?:error|fail)|(?:ok|success)\\?["']: ?false)"""
)
_BAD_EXIT = re.compile(r"""exit(?<!\wexit)(?:ed with)?[ _](?:code|status)[\\"':= ]{1,4}-?[1-9]""")
_RETRY_PROMPT = "fix the errors and try again."  # how pydantic-ai ends a failed tool's result
_SENTENCE_WORDS = 4


def looks_failed(result: str) -> bool:
    """Most APIs have no error flag on a result, so this goes by how tools and frameworks word a failure."""
    start = result[:_GLANCE].lower().lstrip()
    says_so = _OPENS_WITH_FAILURE.match(start) or _FAILURE_FIELD.search(start) or _BAD_EXIT.search(start)
    return bool(says_so) or result[-len(_RETRY_PROMPT) :].lower() == _RETRY_PROMPT


def of_call(name: str, arguments: str) -> int:
    return _fingerprint(_plain(name) + b"\0" + _plain(arguments))


def of_outcome(call: int, result: str, failed: bool) -> int:
    """A call together with its result, blind to the result's request ids and timings."""
    return _fingerprint(without_noise(_plain(result), failed), seed=call)


def of_answer(answer: str, prompt: str) -> int:
    """An answer together with the message that came next. After a sentence, a counter in that message is not news."""
    follow_up = _plain(prompt)
    return _fingerprint(follow_up.translate(None, b"0123456789") if is_sentence(answer) else follow_up, of_text(answer))


def of_text(text: str) -> int:
    return _fingerprint(_plain(text))


def is_sentence(answer: str) -> bool:
    """Labels and JSON verdicts repeat in healthy work; sentences do not."""
    return len(answer.split(maxsplit=_SENTENCE_WORDS)) >= _SENTENCE_WORDS and answer.lstrip()[0] not in "{["


def _plain(text: str) -> bytes:
    """Without letter case and, if it is JSON, without key order and escapes."""
    data = _folded(text)
    if data[:1] not in (b"{", b"["):
        return data
    try:
        ordered = orjson.dumps(jiter.from_json(data), option=orjson.OPT_SORT_KEYS)
    except (ValueError, TypeError):
        return data
    return _folded(ordered.decode()).replace(b"\\n", b" ").replace(b"\\t", b" ").replace(b"\\r", b" ")


def _folded(text: str) -> bytes:
    """In lower case, with only spaces between words."""
    data = text.encode(errors="replace")
    # Most text has nothing beyond ASCII but quotes and dashes, which are no reason to fold it letter by letter.
    beyond = "" if text.isascii() else data.translate(None, _ASCII).decode()
    if beyond.isprintable() and beyond.casefold() == beyond:
        return data.translate(_FOLDED_ASCII).strip()
    return " ".join(text.casefold().split()).encode(errors="replace")


def _fingerprint(data: bytes, seed: int = 0) -> int:
    return xxh32_intdigest(data.translate(None, b" "), seed) or 1
