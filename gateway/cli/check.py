"""`tidegate check`."""

import argparse
import json
from pathlib import Path

from gateway.cli import check_requests, check_routes
from gateway.cli.options import CommandError, add_config_option, add_json_option, config_from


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
    if arguments.json:
        print(json.dumps({"ok": True, "errors": [], "hash": config.origin.digest, **names}))
    else:
        print(f"{arguments.config or 'The built-in config'} is valid (hash {config.origin.digest}).")
        print("\n".join(f"  {kind}: {', '.join(each) or 'none'}" for kind, each in names.items()))
    return 0
