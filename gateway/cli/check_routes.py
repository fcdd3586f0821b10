"""The part of `tidegate check` that reports on routes."""

import argparse

from gateway.config.root import Config


def add_arguments(parser: argparse.ArgumentParser) -> None:
    pass


def run(arguments: argparse.Namespace, config: Config) -> int | None:
    """The exit status, or None if this report was not asked for."""
    return None
