"""`tidegate keys`."""

import argparse
import json
import sys
from datetime import UTC, datetime
from typing import Any

from gateway.cli.admin_client import add_admin_options, call_admin
from gateway.cli.tables import print_table
from gateway.cli.times import duration, future_time

_SWITCHES = {
    "revoke": "end a key for good",
    "pause": "refuse a key's calls until it is resumed",
    "resume": "end a pause",
}
_SETTINGS = ("policy", "team", "attributes", "expires_at")
_WHEN = "a duration from now (30d), a UTC date or time (2031-01-31), or `never`"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_admin_options(parser)
    actions = parser.add_subparsers(dest="action", metavar="ACTION", help="default: list")
    parser.set_defaults(action="list")

    def add(name: str, summary: str) -> argparse.ArgumentParser:
        action = actions.add_parser(name, help=summary, description=summary)
        if name != "list":
            action.add_argument("name", metavar="NAME")
        for option in add_admin_options(action):
            option.default = argparse.SUPPRESS  # a default would undo the same option before the action
        return action

    _add_settings(add("create", "make a key, and print its secret this once"))
    add("list", "list configured and virtual keys")
    _add_settings(add("update", "change a key's policy, team, attributes or expiry"))
    add("rotate", "give a key a new secret").add_argument(
        "--overlap", type=duration, default="1h", metavar="DURATION", help="how long the old one works; default: 1h"
    )
    add("expire", "set when a key stops working").add_argument(
        "expires_at", nargs="?", type=_expiry, default="0s", metavar="WHEN", help=f"{_WHEN}; default: now"
    )
    for name, summary in _SWITCHES.items():
        add(name, summary)


def run(arguments: argparse.Namespace) -> int:
    answer = _call(arguments)
    if arguments.json:
        print(json.dumps(answer))
    elif arguments.action in ("create", "rotate"):
        # Only the secret goes to standard output, so that a script can capture it.
        print(answer["secret"])
        note = f"This is the secret of `{answer['name']}`. It is not shown again."
        if answer["status"] != "active":
            note += f" The key is {answer['status']}, so no secret works for now."
        elif answer["overlap_until"]:
            note += f" The old one works until {_minute(answer['overlap_until'])} UTC."
        if not (arguments.config or arguments.url):
            note += " It is in the default state store; for a gateway with a `state` of its own, pass its --config."
        print(note, file=sys.stderr)
    else:
        keys = answer if arguments.action == "list" else [answer]
        print_table(("NAME", "STATUS", "POLICY", "TEAM", "SECRET", "EXPIRES (UTC)"), map(_row, keys))
    return 0


def _call(arguments: argparse.Namespace) -> Any:
    settings = {name: value for name, value in vars(arguments).items() if name in _SETTINGS}
    if "attributes" in settings:
        settings["attributes"] = dict(settings["attributes"])
    match arguments.action:
        case "list":
            return call_admin(arguments, "GET", "keys")
        case "create":
            return call_admin(arguments, "POST", "keys", body={"name": arguments.name, **settings})
        case "update" | "expire":
            return call_admin(arguments, "PATCH", "keys", arguments.name, body=settings)
        case "rotate":
            body = {"overlap_seconds": arguments.overlap.total_seconds()}
            return call_admin(arguments, "POST", "keys", arguments.name, "rotate", body=body)
        case switch:
            return call_admin(arguments, "POST", "keys", arguments.name, switch)


def _add_settings(parser: argparse.ArgumentParser) -> None:
    settings = parser.add_argument_group("settings", argument_default=argparse.SUPPRESS)
    settings.add_argument("--policy", metavar="NAME")
    settings.add_argument("--team", type=lambda name: name or None, metavar="NAME", help="empty for none")
    settings.add_argument(
        "--attribute",
        dest="attributes",
        action="append",
        type=_attribute,
        metavar="NAME=TEXT",
        help="or NAME:=JSON; may be repeated, and together they replace the old ones",
    )
    settings.add_argument("--expires", dest="expires_at", type=_expiry, metavar="WHEN", help=_WHEN)


def _attribute(text: str) -> tuple[str, Any]:
    name, equals, value = text.partition("=")
    if not equals or not name.removesuffix(":"):
        raise argparse.ArgumentTypeError("write NAME=TEXT, or NAME:=JSON for a number, a list or true")
    if not name.endswith(":"):
        return name, value
    try:
        parsed = json.loads(value)
        json.dumps(parsed, allow_nan=False)
    except (ValueError, RecursionError):
        raise argparse.ArgumentTypeError("what follows := is not JSON") from None
    return name[:-1], parsed


def _expiry(text: str) -> str | None:
    return None if text.lower() == "never" else future_time(text).isoformat()


def _row(key: dict[str, Any]) -> tuple[object, ...]:
    secret = f"...{key['hint']}" if key["hint"] else "in the config"
    expires = key["expires_at"] and _minute(key["expires_at"])
    return key["name"], key["status"], key["policy"], key["team"], secret, expires


def _minute(moment: str) -> str:
    return f"{datetime.fromisoformat(moment).astimezone(UTC):%Y-%m-%d %H:%M}"
