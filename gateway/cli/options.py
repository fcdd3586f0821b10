"""What the commands share."""

import argparse
import os
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from gateway.config.root import Config

CONFIG_VARIABLE = "TIDEGATE_CONFIG"


class CommandError(Exception):
    """Printed as it is, with no traceback; the exit status is 1."""


def add_config_option(parser: argparse.ArgumentParser) -> argparse.Action:
    default = os.environ.get(CONFIG_VARIABLE) or None
    return parser.add_argument(
        "--config", type=Path, default=default, metavar="FILE", help=f"default: ${CONFIG_VARIABLE}"
    )


def add_json_option(parser: argparse.ArgumentParser) -> argparse.Action:
    return parser.add_argument("--json", action="store_true", help="print JSON")


def config_from(arguments: argparse.Namespace) -> "Config":
    from gateway.config.loader import ConfigError, load_config

    try:
        return load_config(arguments.config)
    except ConfigError as error:
        raise CommandError(str(error)) from None
