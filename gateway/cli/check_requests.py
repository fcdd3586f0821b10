"""`tidegate check --requests`: the cache guard's diagnosis of recorded requests, with advice on their tools."""

import argparse
import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from budgets.money import dollars, to_nano, to_usd
from budgets.prices import PriceBook, Seller
from cache_guard.causes import Cause, Mutation, tokens_in
from cache_guard.difference import excerpts, printable
from cache_guard.sequence import Finding, Sequence
from gateway.cli.options import CommandError
from gateway.config.root import Config
from gateway.dialects import exact_json
from gateway.dialects.caching import CACHING, anatomy_of
from gateway.dialects.chat import CHAT
from gateway.dialects.dialect import Dialect
from gateway.dialects.document import Document, dig
from gateway.dialects.gemini import GEMINI
from gateway.dialects.messages import MESSAGES
from gateway.dialects.responses import RESPONSES
from gateway.dialects.segments import objects, string
from gateway.dialects.view import RequestView, ShapeError
from gateway.stages.cache_guard.loss import cost_of_missing
from gateway.stages.tool_policy.tool_sets import advice_on
from policies.tools.lint import Advice, lint_result

_GEMINI_MODEL = re.compile(r"/models/([^/:]+):")
_ANTHROPIC_BLOCKS = ("tool_use", "tool_result", "thinking", "redacted_thinking")


class _Request(NamedTuple):
    line: int
    dialect: Dialect
    view: RequestView


def add_arguments(parser: argparse.ArgumentParser) -> None:
    purpose = "find what breaks the prompt cache in request bodies, one a line, in the order sent"
    parser.add_argument("--requests", type=Path, metavar="FILE.jsonl", help=purpose)


def run(arguments: argparse.Namespace, config: Config) -> int | None:
    """1 if any request broke its prefix; None if this report was not asked for."""
    if (path := arguments.requests) is None:
        return None
    prices = PriceBook({name: price.rates for name, price in config.prices.items()})
    sequence: Sequence[_Request] = Sequence(anatomy_of)
    rows, advice = [], dict[Advice, None]()
    linted: set[bytes] = set()
    for request in _read(path):
        caching = CACHING[request.dialect.name]
        finding = sequence.add(request, caching.prompt_of(request.view), blockwise=caching.blockwise)
        rows.append(_row(request, finding, prices))
        advice |= dict.fromkeys(_lint(request.view, linted))
    if not rows:
        raise CommandError(f"{path} holds no requests")
    if arguments.json:
        print(json.dumps({"requests": rows, "advice": [each._asdict() for each in advice]}, indent=2))
    else:
        print("\n".join(_lines(rows, list(advice))))
    return int(any("cause" in row for row in rows))


def _read(path: Path) -> Iterator[_Request]:
    try:
        with path.open(encoding="utf-8-sig") as lines:
            for number, line in enumerate(lines, 1):
                if line.strip():
                    yield _request(path, number, line)
    except UnicodeDecodeError:
        raise CommandError(f"{path} is not UTF-8 text") from None


def _request(path: Path, number: int, line: str) -> _Request:
    try:
        return _Request(number, *parse_request(line.encode()))
    except (exact_json.JsonError, ShapeError) as error:
        raise CommandError(f"{path}, line {number}: {error}. Each line must hold one request body.") from None


def parse_request(text: bytes) -> tuple[Dialect, RequestView]:
    """Reads a request body of any dialect, bare or as a log wraps it. Raises `JsonError` or `ShapeError`."""
    row = exact_json.loads(text)
    body = dig(row, "body") or dig(row, "params") or dig(row, "request") or row
    if not isinstance(body, dict):
        raise ShapeError("it must be a JSON object")
    url = string(row.get("url"))
    dialect, in_url = _dialect_of(body, url), _GEMINI_MODEL.search(url)
    model = in_url[1] if in_url else string(body.get("model")).removeprefix("models/") or "gemini"
    view = dialect.view(Document(body), model if dialect is GEMINI else "")
    view.check_shape()
    return dialect, view


def _dialect_of(body: dict[str, Any], url: str) -> Dialect:
    for dialect in (CHAT, RESPONSES, MESSAGES):
        if url.partition("?")[0].endswith(dialect.path):
            return dialect
    if "contents" in body:
        return GEMINI
    if "input" in body or "instructions" in body:
        return RESPONSES
    messages = [message for _, message in objects(body.get("messages"))]
    blocks = [block for message in messages for _, block in objects(message.get("content"))]
    if "system" in body or any("input_schema" in tool for _, tool in objects(body.get("tools"))):
        return MESSAGES
    return MESSAGES if any(block.get("type") in _ANTHROPIC_BLOCKS for block in blocks) else CHAT


def _row(request: _Request, finding: Finding[_Request], prices: PriceBook) -> dict[str, Any]:
    diagnosis, reading, earlier = finding
    row = {"line": request.line, "prefix": diagnosis.status.value, "prompt_version": reading.version()}
    if request.view.is_partly_stored:
        return row | {"prefix": "opaque"}
    if not (mutation := diagnosis.mutation) or not earlier:
        return row
    tokens = tokens_in(mutation.lost_size, 0, 0)
    price = prices.price(Seller(request.dialect.api), request.view.model)
    then, now = excerpts(*_changed_values(mutation, earlier.view, request.view))
    return row | {
        "cause": mutation.cause.value,
        "at": mutation.at,
        "compared_with": earlier.line,
        "lost_tokens": tokens,
        "lost_usd": to_usd(cost_of_missing(tokens, price, tokens_in(reading.size, 0, 0))),
        "was": then,
        "now": now,
        "fix": mutation.fix,
    }


def _changed_values(mutation: Mutation, *views: RequestView) -> list[Any]:
    if mutation.cause is Cause.MODEL:
        return [view.model for view in views]
    if mutation.cause in (Cause.TOOL_SET, Cause.TOOL_ORDER):
        names = [", ".join(tool.name for tool in view.tool_definitions) for view in views]
        if names[0] != names[1]:
            return names
    return [view.get(*mutation.path) for view in views]


def _lint(view: RequestView, linted: set[bytes]) -> Iterator[Advice]:
    if (tool_set := b"".join(sorted(tool.digest for tool in view.tools))) not in linted:
        linted.add(tool_set)
        yield from advice_on(view.tool_definitions)
    unseen = [message for message in view.messages if message.digest not in linted]
    linted.update(message.digest for message in unseen)
    names = {call.id: call.name for message in unseen for call in message.calls}
    for result in (result for message in unseen for result in message.results):
        if advice := lint_result(result.name or names.get(result.call_id, ""), result.text, result.is_error):
            yield advice


def _lines(rows: list[dict[str, Any]], advice: list[Advice]) -> Iterator[str]:
    for row in rows:
        if "cause" not in row:
            yield f"line {row['line']}: {row['prefix']}"
            continue
        yield f"line {row['line']}: mutated; cause={row['cause']}; at={row['at']} (against line {row['compared_with']})"
        yield f"  - {row['was']}\n  + {row['now']}"
        yield f"  Lost about {_loss([row])}. {row['fix']}"
    mutated = [row for row in rows if "cause" in row]
    yield f"\n{len(mutated)} of {len(rows)} requests broke the prefix" + (
        f", losing about {_loss(mutated)}." if mutated else "."
    )
    if advice:
        yield "\nAdvice on tools:"
        yield from (f"  {each.code}: {printable(each.message)}" for each in advice)


def _loss(rows: list[dict[str, Any]]) -> str:
    cost = to_nano(sum(row["lost_usd"] for row in rows))
    return f"{sum(row['lost_tokens'] for row in rows):,} cached tokens ({dollars(cost)})"
