"""`tidegate scan`: the server's own detectors, over a file of JSON lines."""

import argparse
import json
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from gateway.cli.options import CommandError, add_config_option, config_from
from gateway.config.policy import DEFAULT, Policy
from gateway.config.section import nearest
from policies.pii import MODEL_TYPES, PATTERN_TYPES
from policies.pii.finder import Finder

Row = dict[str, Any]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("detector", choices=list(_DETECTORS))
    parser.add_argument("file", type=Path, help='UTF-8 lines of {"text": ..., "channel": "user" or "tool"}; - is stdin')
    add_config_option(parser)
    parser.add_argument("--policy", default=DEFAULT, metavar="NAME", help="whose settings to use")
    parser.add_argument("--explain", action="store_true", help="add the signals and the most suspect sentence")
    parser.add_argument("--json", action="store_true", help="changes nothing: the output is always JSON lines")


def run(arguments: argparse.Namespace) -> int:
    policies = config_from(arguments).policies
    if arguments.policy not in policies:
        raise CommandError(f"unknown policy `{arguments.policy}`; {nearest(arguments.policy, policies)}")
    scan = _DETECTORS[arguments.detector](policies[arguments.policy], arguments.explain)
    with sys.stdin.buffer if str(arguments.file) == "-" else arguments.file.open("rb") as lines:
        for number, line in enumerate(lines, start=1):
            try:
                if row := _parse(line):
                    print(json.dumps(scan(row)))
            except CommandError as error:
                raise CommandError(f"{arguments.file}, line {number}: {error}") from None
    return 0


def _parse(line: bytes) -> Row | None:
    try:
        text = line.decode("utf-8-sig")
        if not text.strip():
            return None
        row = json.loads(text, strict=False)
    except UnicodeDecodeError:
        raise CommandError("this is not UTF-8; save the file in that encoding") from None
    except (ValueError, RecursionError) as error:
        cause = getattr(error, "msg", "too deep or too long")
        raise CommandError(f"this is not JSON ({cause}); write one object a line") from None
    if isinstance(row, dict):
        row = {key.strip().lower(): value for key, value in row.items()} | row
        if isinstance(row.get("text"), str):
            return dict(row)
    raise CommandError('a row must be an object with a string "text"')


def _injection(policy: Policy, explain: bool) -> Callable[[Row], Row]:
    detector = policy.injection.detector()

    def scan(row: Row) -> Row:
        named = str(row.get("channel") or "user").strip().lower()
        channel = next((channel for channel in detector.thresholds if channel == named), None)
        if channel is None:
            raise CommandError(f'"channel" must be "user" or "tool", not {json.dumps(named[:40])}')
        verdict = detector.inspect(row["text"], channel)
        result: Row = {"flagged": verdict.flagged, "score": round(verdict.score, 6)}
        if explain:
            result |= {"signals": verdict.signals, "sentence": detector.passage(row["text"], channel, verdict)}
        return result

    return scan


def _pii(policy: Policy, explain: bool) -> Callable[[Row], Row]:
    rules = policy.pii
    finder = Finder(
        [*PATTERN_TYPES, *MODEL_TYPES, *rules.patterns], rules.patterns, exempt_examples=False, model=rules.model
    )
    return lambda row: {"spans": [{"start": s.start, "end": s.end, "type": s.type} for s in finder.find(row["text"])]}


_DETECTORS = {"injection": _injection, "pii": _pii}
