"""When two tool calls, results or replies count as the same."""

import re

import jiter
import orjson
from xxhash import xxh32_intdigest

_ASCII = bytes(range(128))
_FOLDED_ASCII = bytes.maketrans(b"\t\n\v\f\r\x1c\x1d\x1e\x1f", b" " * 9).lower()
_SPACES = re.compile(b"  +")  # splitting into words would take ten times the text's memory
_SEPARATOR = rb"""[\\"':= #]{1,8}"""
# Only labelled ids are noise: a page of bare ids is a new page. Each pattern starts with a literal or a digit, which
# `re` finds quickly, and every repeat is bounded or possessive, so that the time stays linear.
_ID_LABELS = (b"request", b"req", b"trace", b"span", b"correlation", b"chunk", b"invocation", b"ray")
_LABELLED_ID = re.compile(
    rb"id(?:%b)%b[\w.:-]++"
    % (b"|".join(rb"(?<=%b[ _-]id)|(?<=%bid)" % (label, label) for label in _ID_LABELS), _SEPARATOR)
)
_PREFIXED_ID = re.compile(rb"req[_-](?=[a-z-]{0,40}\d)[a-z0-9-]{4,}+")
_TIME_LABELS = (b"took", b"elapsed", b"duration", b"latency", b"wall", b"after", b"timestamp", b"_ms", b"_time")
_LABELLED_TIMES = [
    (label, re.compile(rb"%b(?:[ _]?(?:time|ms|s|secs?|seconds)){0,2}%b\d[\d.]*+(?:e-\d+)?" % (label, _SEPARATOR)))
    for label in _TIME_LABELS
]
_TIME = re.compile(
    rb"\d(?<!\d\d)(?:"
    rb"\d{3}-\d\d-\d\d[t ]\d\d:\d\d(?::\d\d)?(?:[.,]\d++)?"
    rb"|\d:\d\d:\d\d(?:[.,]\d++)?"
    rb"|\d*+(?:\.\d++)? ?(?:ms|milliseconds?)\b"
    rb"|\d*+\.\d++ ?(?:s|secs?|seconds?)\b)"
)
# Most results have no time, and with every digit a zero, a pattern that starts with a literal says so much sooner.
_ALL_ZEROS = bytes.maketrans(b"123456789", b"0" * 9)
_TIME_HINT = re.compile(rb"0(?::00| ?(?:m[si]|s(?:ec|\b)))")
# In other results these may be the news; an error with only a new id, Unix time or count of tries is the same error.
_ERROR_NOISE = re.compile(
    rb"\b(?:0x[0-9a-f]{6,}+|[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}|[0-9a-f]{16,}+"
    rb"|[12]\d{9}(?:\d{3}|\.\d++)?"
    rb"|(?:attempts?|retry|retries|try|(?:again|retry|retrying) in)%b\d++(?:s|ms)?)\b" % _SEPARATOR
)

_GLANCE = 300
_FAILURE = re.compile(
    r"""^\W{0,3}(?:\w{0,40}(?:error|exception)\b(?!"|s)|fail(?:ed|ure)\b(?!")|fatal\b|traceback\b|an error occurred)"""
    r"""|^\W{0,3}(?:http\S{0,4} )?[45]\d\d:? (?:bad|unauth|forbid|not found|too many|internal|service|gateway)"""
    r"""|["']error\\?["']: ?(?:true|\{\s*[^\s}]|\\?["'](?!none)\w)"""
    r"""|["'](?:status\\?["']: ?\\?["'](?:error|fail)|(?:ok|success)\\?["']: ?false)"""
    r"""|\bexit(?:ed with)?[ _](?:code|status)[\\"':= ]{1,4}-?[1-9]"""
)
_FAILURE_WORDS = ("error", "exception", "fail", "fatal", "traceback", "exit", "false")
_RETRY_PROMPT = "fix the errors and try again."  # how pydantic-ai ends a failed tool's result
_SENTENCE_WORDS = 4


def looks_failed(result: str) -> bool:
    """Most APIs have no error flag on a result, so this goes by how tools and frameworks word a failure."""
    start = result[:_GLANCE].lower().lstrip()
    if start.startswith(("4", "5", "http")) or any(word in start for word in _FAILURE_WORDS):
        return bool(_FAILURE.search(start)) or result[-_GLANCE:].lower().endswith(_RETRY_PROMPT)
    return result[-len(_RETRY_PROMPT) :].lower() == _RETRY_PROMPT


def of_call(name: str, arguments: str) -> int:
    return _fingerprint(_plain(name) + b"\0" + _plain(arguments))


def of_outcome(call: int, result: str, failed: bool) -> int:
    """A call together with its result, blind to the result's request ids and timings."""
    text = _LABELLED_ID.sub(b"", _plain(result))
    for label, pattern in _LABELLED_TIMES:
        if label in text:
            text = pattern.sub(b"", text)
    text = _PREFIXED_ID.sub(b"", text)
    if _TIME_HINT.search(text.translate(_ALL_ZEROS)):
        text = _TIME.sub(b"", text)
    return _fingerprint(_ERROR_NOISE.sub(b"", text) if failed else text, seed=call)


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
    """In lower case, with one space between words."""
    data = text.encode(errors="replace")
    # Most text has nothing beyond ASCII but quotes and dashes, which are no reason to fold it letter by letter.
    beyond = "" if text.isascii() else data.translate(None, _ASCII).decode()
    if beyond.isprintable() and beyond.casefold() == beyond:
        return _SPACES.sub(b" ", data.translate(_FOLDED_ASCII)).strip()
    return " ".join(text.casefold().split()).encode(errors="replace")


def _fingerprint(data: bytes, seed: int = 0) -> int:
    return xxh32_intdigest(data.translate(None, b" "), seed) or 1
