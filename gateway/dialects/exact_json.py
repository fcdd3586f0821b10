"""JSON that survives an edit: number text, key order, huge integers and lone surrogates come back unchanged."""

import json
from typing import Any

import jiter
import orjson

FAST_PARSER_DEPTH = 200


class JsonError(ValueError):
    """The text is not JSON, or not JSON that the gateway and a provider would read alike."""


def loads(raw: bytes, max_depth: int = FAST_PARSER_DEPTH) -> Any:
    """Parses `raw`. Floats become `jiter.LosslessFloat`; duplicate keys are an error."""
    try:
        # The extra list makes the fast parser's depth limit, which lets one more empty level pass, exact.
        (value,) = jiter.from_json(
            b"[%b]" % raw,
            allow_inf_nan=False,
            cache_mode="keys",
            catch_duplicate_keys=True,
            float_mode="lossless-float",
        )
    except ValueError:
        # Providers accept lone surrogates, which the fast parser does not.
        return loads_verbatim(raw, max_depth)
    if max_depth < FAST_PARSER_DEPTH:
        _check_depth(value, max_depth)
    return value


def loads_reply(raw: bytes) -> Any:
    """Parses a provider's JSON as its SDKs would: `-Infinity` passes, and the last of two equal keys wins."""
    try:
        return jiter.from_json(raw, cache_mode="keys", float_mode="lossless-float")
    except ValueError:
        return json.loads(raw, parse_float=_number, parse_int=_integer)


def loads_plain(raw: bytes) -> Any:
    """Parses what `dumps` wrote, with ordinary floats."""
    try:
        return jiter.from_json(raw)
    except ValueError:
        return json.loads(raw)


def loads_verbatim(raw: bytes, max_depth: int = FAST_PARSER_DEPTH) -> Any:
    """The slower parser, which also keeps the sign of `-0`."""
    try:
        value = json.loads(
            raw.decode(),
            object_pairs_hook=_object,
            parse_float=_number,
            parse_int=_integer,
            parse_constant=_reject_constant,
        )
    except RecursionError:
        raise _too_deep(max_depth) from None
    except UnicodeDecodeError as error:
        raise JsonError(f"it is binary, or not UTF-8 (byte {error.start})") from None
    except json.JSONDecodeError as error:
        raise JsonError(f"it is not valid JSON ({error})") from None
    _check_depth(value, max_depth)
    return value


def dumps(value: Any, *, sort_keys: bool = False) -> bytes:
    """Serialises compactly. Sorting is for digests only: key order steers generation."""
    try:
        return orjson.dumps(value, _fragment, orjson.OPT_SORT_KEYS if sort_keys else 0)
    except TypeError:
        pieces: list[bytes] = []
        _write(value, sort_keys, pieces)
        return b"".join(pieces)


def encode(text: str) -> bytes:
    """UTF-8 for text from a client, which may hold lone surrogates."""
    return text.encode("utf-8", "surrogatepass")


def dumps_text(value: Any) -> str:
    return dumps(value).decode()


def _fragment(value: Any) -> orjson.Fragment:
    if isinstance(value, jiter.LosslessFloat):
        return orjson.Fragment(bytes(value))
    raise TypeError(f"{type(value).__name__} is not JSON")


def _write(value: Any, sort_keys: bool, pieces: list[bytes]) -> None:
    if isinstance(value, dict):
        pieces.append(b"{")
        for index, key in enumerate(sorted(value) if sort_keys else value):
            pieces.append((b"," if index else b"") + _scalar(key) + b":")
            _write(value[key], sort_keys, pieces)
        pieces.append(b"}")
    elif isinstance(value, list | tuple):
        pieces.append(b"[")
        for index, item in enumerate(value):
            if index:
                pieces.append(b",")
            _write(item, sort_keys, pieces)
        pieces.append(b"]")
    else:
        pieces.append(_scalar(value))


def _scalar(value: Any) -> bytes:
    try:
        return orjson.dumps(value, _fragment)
    except TypeError:
        return json.dumps(value, ensure_ascii=False).encode("utf-8", "backslashreplace")


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    result: dict[str, Any] = {}
    for key, value in pairs:
        if key in result:
            raise JsonError(f"it has the duplicate key {json.dumps(key[:100])}")
        result[key] = value
    return result


def _number(text: str) -> jiter.LosslessFloat:
    return jiter.LosslessFloat(text.encode())


def _integer(text: str) -> int | jiter.LosslessFloat:
    # Converting thousands of digits takes quadratic time, so those stay text.
    return _number(text) if text == "-0" or len(text) > 4000 else int(text)


def _reject_constant(name: str) -> None:
    raise JsonError(f"it is not valid JSON ({name} is not a JSON number)")


def _check_depth(value: Any, max_depth: int) -> None:
    level = [value]
    for _ in range(max_depth + 1):
        containers = [item for item in level if isinstance(item, dict | list)]
        if not containers:
            return
        level = [child for item in containers for child in (item.values() if isinstance(item, dict) else item)]
    raise _too_deep(max_depth)


def _too_deep(max_depth: int) -> JsonError:
    return JsonError(f"it is nested deeper than the limit of {max_depth} levels")
