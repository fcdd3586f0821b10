"""`tidegate explain`."""

import argparse
import json
from typing import Any

from cache_guard.difference import printable
from gateway.cli.admin_client import add_admin_options, call_admin
from gateway.cli.tables import print_table, usd


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN", help="as in `x-tidegate-run` or `tidegate runs`")
    parser.add_argument("--key", help="needed only if several keys have a run of this name")
    parser.add_argument("--offset", type=int, default=0, metavar="N", help="steps to skip in the list of steps")
    parser.add_argument("--limit", type=int, default=500, metavar="N", help="steps to list; default: %(default)s")
    add_admin_options(parser)


def run(arguments: argparse.Namespace) -> int:
    query = {name: getattr(arguments, name) for name in ("key", "offset", "limit")}
    found = call_admin(arguments, "GET", "runs", arguments.run, query=query)
    if arguments.json:
        print(json.dumps(found, indent=2))
        return 0
    print(printable(f"Run {found['run']} of key {found['key']}, started {found['started_at'][:19]} UTC"))
    print(printable(found["summary"]), end="\n\n")
    _print_steps(found, arguments.offset)
    _print_cost(found)
    _print_time(found)
    return 0


def _print_steps(found: dict[str, Any], offset: int) -> None:
    rows = [
        (
            number,
            step["model"],
            *(f"{step[name]:,}" for name in ("input_tokens", "cached_tokens", "output_tokens")),
            usd(step["cost_usd"]),
            _seconds(step["seconds"]),
            step["prefix"],
            ",".join(step["tools_called"]),
            step["error"] or step["status"],
            ",".join(step["flags"]),
        )
        for number, step in enumerate(found["timeline"], offset + 1)
    ]
    print_table(
        ("STEP", "MODEL", "INPUT", "CACHED", "OUTPUT", "COST", "TIME", "PREFIX", "CALLS", "ENDED", "FLAGS"), rows
    )
    if (more := found["steps"] - offset - len(rows)) > 0:
        print(f"… and {more} more: see --offset and --limit.")
    for number, step in enumerate(found["timeline"], offset + 1):
        for finding in step["findings"]:
            place = f" at {finding['at']}" if finding["at"] else ""
            detail = "".join(f", {name}={_plain(value)}" for name, value in finding["detail"].items())
            print(printable(f"Step {number}: {finding['name']}{place}{detail}"))


def _print_cost(found: dict[str, Any]) -> None:
    parts, usual = found["cost_split"], found["usual"] or {}
    rows = [(part["cause"], _exact(part["usd"]), _exact(part["usual_usd"])) for part in parts]
    total = "total" if found["ledger_usd"] != found["cost_usd"] else "total, as in the ledger"
    print()
    print_table(
        ("COST BY CAUSE", "THIS RUN", "USUAL"),
        [*rows, (total, _exact(found["cost_usd"]), _exact(usual.get("cost_usd")))],
    )
    for part in parts:
        if lines := [*part["evidence"], *([f"Fix: {part['fix']}"] if part["fix"] else [])]:
            print(f"\n{part['cause']}", *map(printable, lines), sep="\n  ")


def _print_time(found: dict[str, Any]) -> None:
    rows = [(part["cause"], _seconds(part["seconds"]), _seconds(part["usual_seconds"])) for part in found["time_split"]]
    total = "total", _seconds(found["seconds"]), _seconds((found["usual"] or {}).get("seconds"))
    print()
    print_table(("TIME BY CAUSE", "THIS RUN", "USUAL"), [*rows, total])


def _exact(amount: float | None) -> str | None:
    return None if amount is None else f"${amount:.9f}"


def _seconds(seconds: float | None) -> str | None:
    return None if seconds is None else f"{seconds:.3f} s"


def _plain(value: Any) -> str:
    return "+".join(map(str, value)) if isinstance(value, list) else str(value)
