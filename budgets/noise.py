"""Takes out of a tool's result what differs from call to call and is no news: request ids and timings."""

import re
from typing import NamedTuple

import re2

_SPACES = re.compile(b"  +")  # splitting into words would take ten times the text's memory
_SEPARATOR = rb"""[\\"':= #]"""
_ID_LABELS = (b"request", b"trace", b"correlation", b"chunk", b"invocation")
_SHORT_ID_LABELS = (b"req", b"span", b"ray")  # only as whole words: `array_id` is news
_NO_PULL = rb"(?<!pull)(?<!pull.)(?<!merge)(?<!merge.)"  # the id of a pull request is news too
_TIME_LABELS = (b"took", b"elapsed", b"duration", b"latency", b"timestamp", b"_ms", b"_time", b"wall ?time")
_RETRY_AFTER = b"retry[ _-]?after"
_UNIT = b"(?:time|ms|s|secs?|seconds)"


class Kind(NamedTuple):
    clue: bytes
    """For RE2, which looks for all clues in one pass. It is found wherever the pattern would be, under any spacing."""
    pattern: re.Pattern[bytes]
    """It starts with a literal or a digit, and every repeat is bounded or possessive, so that the time stays linear."""


def _labelled_id() -> Kind:
    """Only labelled ids are noise: a page of bare ids is a new page."""
    labels = [_NO_PULL + label for label in _ID_LABELS] + [rb"(?<![a-z])" + label for label in _SHORT_ID_LABELS]
    after_a_label = b"|".join(rb"(?<=%b[ _-]id)|(?<=%bid)" % (label, label) for label in labels)
    pattern = rb"id(?:%b)%b{1,8}[\w.:-]++" % (after_a_label, _SEPARATOR)
    return Kind(rb"(?:%b)[ _-]*id" % b"|".join(_ID_LABELS + _SHORT_ID_LABELS), re.compile(pattern))


def _labelled_time(label: bytes, unit_after: bytes = b"") -> Kind:
    pattern = rb"%b(?:[ _]?%b){0,2}%b{1,8}\d[\d.:]*+(?:e-\d+|(?:[hm]\d[\d.]*+){1,2})?%b" % (
        label,
        _UNIT,
        _SEPARATOR,
        unit_after,
    )
    return Kind(rb"%b(?:[ _]*%b)*%b+\d" % (label.replace(b"?", b"*"), _UNIT, _SEPARATOR), re.compile(pattern))


_AFTER = _labelled_time(b"after", rb"(?= ?(?:ms|s|secs?|seconds?|attempts?|retries|tries)\b)")  # not a balance after
_PREFIXED_ID = Kind(rb"req[_-]", re.compile(rb"req(?<![a-z]req)[_-](?=[a-z-]{0,40}\d)[a-z0-9-]{4,}+"))
_TIME = Kind(
    rb"\d(?::\d\d| *(?:m[si]|s(?:ec|\b)))",
    re.compile(
        rb"\d(?<!\d\d)(?:"
        rb"\d{3}-\d\d-\d\d[t ]\d\d:\d\d(?::\d\d)?(?:[.,]\d++)?"
        rb"|\d:\d\d:\d\d(?:[.,]\d++)?"
        rb"|\d*+(?:\.\d++)? ?(?:ms|milliseconds?)\b"
        rb"|\d*+\.\d++ ?(?:s|secs?|seconds?)\b)"
    ),
)
KINDS = (_labelled_id(), *map(_labelled_time, (*_TIME_LABELS, _RETRY_AFTER)), _AFTER, _PREFIXED_ID, _TIME)
# In other results these may be the news; an error with only a new id, Unix time or count of tries is the same error.
_IN_ERRORS = re.compile(
    rb"\b(?:0x[0-9a-f]{6,}+|[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}|[0-9a-f]{16,}+"
    rb"|[12]\d{9}(?:\d{3}|\.\d++)?"
    rb"|(?:after|attempts?|retry|retries|try|(?:again|retry|retrying) in|[a-z]{0,20}time)%b{1,8}\d++(?:s|ms)?)\b"
    % _SEPARATOR
)


def _compile_clues() -> "re2.Set":
    clues = re2.Set.SearchSet()
    for kind in KINDS:
        clues.Add(kind.clue)
    clues.Compile()
    return clues


_CLUES = _compile_clues()


def without_noise(text: bytes, failed: bool) -> bytes:
    """`text` is UTF-8 in lower case, with only spaces between its words. Their number may change."""
    found = _CLUES.Match(text) or ()
    if not (found or failed):
        return text
    text = _SPACES.sub(b" ", text)
    for index in sorted(found):
        text = KINDS[index].pattern.sub(b"", text)
    return _IN_ERRORS.sub(b"", text) if failed else text
