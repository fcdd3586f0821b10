"""Each command is a module with `add_arguments(parser)` and `run(arguments) -> int`, imported only when it is used."""

import argparse
import os
import sys
from importlib import import_module
from io import TextIOWrapper
from typing import cast

from budgets.storage.errors import StateFormatError, StateUnavailable
from gateway import __version__
from gateway.cli.options import CommandError

COMMANDS = {
    "serve": "run the gateway",
    "demo": "play five incidents against a scripted provider, with no key and no network",
    "check": "check a config, or diagnose recorded requests",
    "scan": "run the injection or PII detector over a JSONL file",
    "runs": "list and export runs",
    "explain": "show a run's steps, and split its cost by cause",
    "approvals": "list, approve and deny held tool calls",
    "keys": "create, list, rotate and revoke virtual keys",
    "state": "export and restore the state store",
}


def main(argv: list[str] | None = None) -> int:
    words = sys.argv[1:] if argv is None else argv
    parser = argparse.ArgumentParser(prog="tidegate", description="An LLM gateway for agents.")
    parser.add_argument("--version", action="version", version=f"tidegate {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, summary in COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=summary)
        if words[:1] == [name]:
            module = import_module(f"gateway.cli.{name}")
            module.add_arguments(command)
    arguments = parser.parse_args(words)
    cast(TextIOWrapper, sys.stdout).reconfigure(errors="backslashreplace")
    try:
        status: int = module.run(arguments)
        sys.stdout.flush()
    except (CommandError, StateUnavailable, StateFormatError) as error:
        print(f"tidegate: {error}", file=sys.stderr)
        return 1
    except BrokenPipeError:
        # The reader, such as `head`, has had enough; without this Python complains again as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    except OSError as error:
        print(f"tidegate: {error.filename or 'error'}: {error.strerror or error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    return status
