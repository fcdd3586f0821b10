"""Tells a tool's failure from its answer where the API has no flag for it."""

import json
import re
from typing import Any

from policies.tools.printed import read_printed

_FAILURE = re.compile(
    r"""\W{0,3}(?:
        (?:tool[_ ](?:use[_ ]|call[_ ]|execution[_ ])?)?(?:error|failed|failure|exception|fatal)
            (?:['"]?\s*(?:[:>!.\]\n(-]|$|\d{3}\b)|\s(?:to|while|when|in|calling|executing|running|invoking|occurred|with)\b)
        | (?-i:[\w.]{1,80}(?:Error|Exception))\s*(?:[:(]|$)
        | an?\s(?:\w+\s)?error\s(?:has\s)?occurred | traceback\s\(most | something\swent\swrong
        | (?:request\s|connection\s)?timed\sout | timeout\s*(?:$|[.!]|after) | permission\sdenied
        | (?:the\s)?(?:tool|command)(?:\s(?:call|execution|use|'[^']+'))?\s
            (?:timed\sout | not\sexecuted | deferred\s-\sthe\srun\sended
            | was\s(?:not\s(?:approved|executed)|denied|rejected|cancell?ed|interrupted))
        | (?:the\s)?user\s(?:rejected|denied|declined)\s(?:the|this)\stool
        | \d+\svalidation\serrors?\b | unknown\stool
        | (?:http\S{0,4}\s)?[45]\d\d:?\s(?:bad|unauth|forbid|not\sfound|too\smany|internal|service|gateway)
        | (?:internal\sserver\serror|service\sunavailable)
        | (?:process\s)?exit(?:ed\swith)?\scode:?\s[1-9]
        | (?:произошла\s)?ошибка\b | не\sудалось | сбой\b
    )""",
    re.I | re.X,
)
_FAILED = re.compile(r"error|failed|failure|timeout|[45]\d\d", re.I)
_WRAPPERS = ("result", "output")
_MAX_WRAPPING = 4


def reads_as_error(text: str) -> bool:
    """Whether a result opens like an error message, or is an object that reports one at its top level."""
    return _reports_error(text, _MAX_WRAPPING)


def _reports_error(value: Any, depth: int) -> bool:
    if isinstance(value, str):
        text = value.removeprefix("\ufeff").strip()
        value = _structure_in(text)
        # A printed object's class may be all that tells: `ToolError(message='down')`.
        if (value is None or text[0].isalpha()) and _FAILURE.match(text[:300].removeprefix("{")):
            return True
    if isinstance(value, list) and value and isinstance(value[0], dict) and value[0].get("type") == "text":
        value = value[0]  # content blocks, as an MCP server sends them
    if not isinstance(value, dict):
        return False
    fields = {str(key).casefold().replace("_", ""): item for key, item in value.items()}
    wrapped = ("text",) if fields.get("type") == "text" else _WRAPPERS
    return (
        any(fields.get(key) for key in ("error", "errors", "exception", "iserror"))
        or any(fields.get(key) is False for key in ("ok", "success"))
        or any(_is_a_failed_status(fields.get(key)) for key in ("status", "statuscode"))
        or (depth > 0 and any(_reports_error(fields.get(key), depth - 1) for key in wrapped))
    )


def _is_a_failed_status(status: Any) -> bool:
    if isinstance(status, str):
        return _FAILED.fullmatch(status) is not None
    return isinstance(status, int) and 400 <= status < 600


def _structure_in(text: str) -> Any:
    """Frameworks send a tool's return value as JSON, or as Python prints it."""
    try:
        return read_printed(text) or (json.loads(text) if text.startswith(("{", "[")) else None)
    except (ValueError, RecursionError):
        return None
