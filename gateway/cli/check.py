"""`tidegate check`."""

import argparse
import json
from pathlib import Path

from gateway.cli import check_requests, check_routes
from gateway.cli.options import CommandError, add_config_option, add_json_option, config_from
from gateway.config.root import Config


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", nargs="?", type=Path, metavar="FILE", help="the same as --config")
    add_config_option(parser)
    add_json_option(parser)
    check_requests.add_arguments(parser)
    check_routes.add_arguments(parser)


def run(arguments: argparse.Namespace) -> int:
    arguments.config = arguments.file or arguments.config
    try:
        config = config_from(arguments)
    except CommandError as error:
        if not arguments.json:
            raise
        print(json.dumps({"ok": False, "errors": str(error).splitlines()}))
        return 1
    for report in (check_requests, check_routes):
        status: int | None = report.run(arguments, config)
        if status is not None:
            return status
    names = {"providers": list(config.providers), "policies": list(config.policies), "keys": list(config.keys)}
    notes = _providers_without_a_key(config)
    if arguments.json:
        print(json.dumps({"ok": True, "errors": [], "notes": notes, "hash": config.origin.digest, **names}))
    else:
        print(f"{arguments.config or 'The built-in config'} is valid (hash {config.origin.digest}).")
        print("\n".join(f"  {kind}: {', '.join(each) or 'none'}" for kind, each in names.items()))
        for note in notes:
            print(f"Note: {note}")
    return 0


def _providers_without_a_key(config: Config) -> list[str]:
    """No error, since a local server needs none."""
    homes = config.home_providers
    keyless = {
        name: homes[dialect]
        for dialect, name in config.default_providers.items()
        if name != homes[dialect] and not config.providers[name].secrets
    }
    return [
        f"`{name}` gets unrouted requests with no key, since a caller's own can go only to `{home}`. "
        "If it needs one, give it an `api_key` or list it first."
        for name, home in keyless.items()
    ]
