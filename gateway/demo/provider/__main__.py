"""Runs the scripted provider as a process that gives every model call the same answer."""

import argparse
import contextlib
import re

from gateway.demo.provider import Provider, Reply


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m gateway.demo.provider", description=__doc__)
    parser.add_argument("--port", type=int, default=9000, help="on 127.0.0.1; 0 picks a free one")
    parser.add_argument("--text", default="Hello from the scripted provider.", help="streamed a word at a time")
    parser.add_argument("--pace", type=float, default=0, help="seconds between a stream's chunks")
    options = parser.parse_args()
    provider = Provider(options.port, record=False)
    provider.always(Reply(*re.findall(r"\s*\S+", options.text), pace=options.pace))
    print(provider.url, flush=True)
    with contextlib.suppress(KeyboardInterrupt):
        provider.serve()


if __name__ == "__main__":
    main()
