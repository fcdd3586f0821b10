"""Tells a tool's failure from its answer where the API has no flag for it."""

import re

from policies.schemas import UnreadableJson, read_json

_FAILURE = re.compile(
    r"""\W{0,3}(?:
        (?:tool[_ ](?:use[_ ]|call[_ ]|execution[_ ])?)?(?:error|failed|failure|exception|fatal)
            (?:['"]?\s*(?:[:>!.\]\n(-]|$|\d{3}\b)|\s(?:to|while|when|in|calling|executing|running|invoking|occurred|with)\b)
        | (?-i:[\w.]{1,80}(?:Error|Exception))\s*(?:[:(]|$)
        | an?\s(?:\w+\s)?error\s(?:has\s)?occurred | traceback\s\(most | something\swent\swrong
        | (?:request\s|connection\s)?timed\sout | timeout\s*(?:$|[.!]|after) | permission\sdenied
        | \d+\svalidation\serrors?\b | unknown\stool
        | (?:http\S{0,4}\s)?[45]\d\d:?\s(?:bad|unauth|forbid|not\sfound|too\smany|internal|service|gateway)
        | (?:internal\sserver\serror|service\sunavailable)
        | (?:process\s)?exit(?:ed\swith)?\scode:?\s[1-9]
        | (?:произошла\s)?ошибка\b | не\sудалось | сбой\b
    )""",
    re.I | re.X,
)
_FAILED_STATUSES = ("error", "failed", "failure", "timeout")


def reads_as_error(text: str) -> bool:
    """Whether a result opens like an error message, or is JSON that reports one at its top level."""
    text = text.strip()
    if text.startswith("{"):
        try:
            fields = {key.casefold(): value for key, value in read_json(text).items()}
        except UnreadableJson:
            pass
        else:
            return (
                any(fields.get(key) for key in ("error", "errors", "exception", "iserror", "is_error"))
                or any(fields.get(key) is False for key in ("ok", "success"))
                or str(fields.get("status")).casefold() in _FAILED_STATUSES
                or any(reads_as_error(value) for key in ("result", "output") if type(value := fields.get(key)) is str)
            )
    return _FAILURE.match(text[:300].removeprefix("{")) is not None
