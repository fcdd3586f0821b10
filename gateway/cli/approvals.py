"""`tidegate approvals`: see the tool calls that wait for a person, and decide on them."""

import argparse
import json
import sys
import textwrap
from typing import Any

from cache_guard.difference import printable
from gateway.cli.admin_client import add_admin_options, call_admin
from gateway.cli.options import CommandError
from gateway.cli.tables import print_table

_SHOWN_LENGTH = 80


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("action", nargs="?", choices=("list", "show", "approve", "deny"), default="list")
    parser.add_argument("id", nargs="?", help="the approval to show, approve or deny")
    parser.add_argument("--reason", default="", help="goes on record; a denial's goes to the agent too")
    parser.add_argument("--all", action="store_true", help="also list those that are no longer pending")
    parser.add_argument("--limit", type=int, default=100, metavar="N", help="how many to list (default: 100)")
    add_admin_options(parser)


def run(arguments: argparse.Namespace) -> int:
    action = arguments.action
    if bool(arguments.id) == (action == "list"):
        raise CommandError("`list` takes no id" if arguments.id else f"`{action}` needs an id from `approvals list`")
    if action == "list":
        query = {"status": "all" if arguments.all else "pending", "limit": arguments.limit}
        answer = call_admin(arguments, "GET", "approvals", query=query)
    elif action == "show":
        answer = call_admin(arguments, "GET", "approvals", arguments.id)
    else:
        answer = call_admin(arguments, "POST", "approvals", arguments.id, action, body={"reason": arguments.reason})
    if arguments.json:
        print(json.dumps(answer, indent=2))
    elif action == "list":
        _print_list(answer)
        if not (answer or arguments.config or arguments.url):
            print("That is the default state store; for a gateway with its own, pass its --config.", file=sys.stderr)
    else:
        _print_one(answer)
    return 0


def _print_list(approvals: list[dict[str, Any]]) -> None:
    if not approvals:
        print("No call is waiting.")
        return
    rows = [
        [each["id"], _status(each), each["key"], each["tool"], each["expires_at"], _beginning(each["arguments"])]
        for each in approvals
    ]
    print_table(["ID", "STATUS", "KEY", "TOOL", "UNTIL", "ARGUMENTS"], rows)


def _status(approval: dict[str, Any]) -> str:
    return f"{approval['status']}, client left" if approval["client"] == "left" else str(approval["status"])


def _beginning(arguments: str) -> str:
    hidden = len(arguments) - _SHOWN_LENGTH
    return arguments if hidden <= 0 else f"{arguments[:_SHOWN_LENGTH]}… ({hidden} more characters: use `show`)"


def _print_one(approval: dict[str, Any]) -> None:
    for name, value in (approval | {"rules": " ".join(approval["rules"])}).items():
        if value and name != "arguments":
            print(f"{name + ':':<12}{printable(str(value))}")
    lines = map(printable, approval["arguments"].split("\n"))
    print("arguments:\n" + textwrap.indent("\n".join(lines), "  "))
