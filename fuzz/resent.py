"""A body that begins like an earlier one parses exactly as it would alone."""

from collections.abc import Callable
from typing import Any

from gateway.dialects import exact_json, resent

MAX_SIZE = 300
SEEDS = [b',{"a":"\\\\"},{"b":[{"c":"}\\"{"}]}],"tools":[{}]}\0,{"a":"\\\\"}, {"d":1}]}\0]}']
_OPENING = b'{"messages":[{"content":"%b"}' % (b"x" * 300)
resent.SMALLEST_BODY = 0


def check(data: bytes) -> None:
    bodies = resent.ResentBodies(exact_json.FAST_PARSER_DEPTH)
    for raw in [_OPENING + rest for rest in data.split(b"\0")] * 2:
        assert _outcome(lambda raw: bodies.parse(raw, "")[0], raw) == _outcome(exact_json.loads, raw), raw


def _outcome(parse: Callable[[bytes], Any], raw: bytes) -> bytes | str:
    try:
        return exact_json.dumps(parse(raw))
    except exact_json.JsonError as error:
        return str(error)
