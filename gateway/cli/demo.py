"""`tidegate demo`."""

import argparse
import contextlib
import json
import signal
import sys
import threading
import time
from collections.abc import Iterator
from typing import Any

import httpx

from gateway.cli.options import CommandError, add_json_option
from gateway.cli.serve import listen
from gateway.demo.comparison import compare
from gateway.demo.hosting import Hosted, hosted_gateway
from gateway.demo.shop import PRICES
from gateway.demo.traffic import HEALTHY_RUNS, ask_for_a_large_refund, play
from gateway.telemetry.logs import configure_logs

_SIDES = {"without": "Without Tidegate", "with": "With Tidegate", "with_freeze_volatile": "With freeze_volatile"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--port", type=int, default=0, metavar="N", help="on 127.0.0.1; default: a free one")
    parser.add_argument("--exit", action="store_true", help="exit when done, and do not keep the console up")
    add_json_option(parser)


def run(arguments: argparse.Namespace) -> int:
    if not 0 <= arguments.port < 2**16:
        raise CommandError("--port must be from 0 to 65535")
    configure_logs("error")
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the data directory is removed
    with listen("127.0.0.1", arguments.port) as listener, hosted_gateway(listener) as gateway:
        if not arguments.json:
            print(f"A shop's support agent does {HEALTHY_RUNS} healthy runs, and then five things go wrong.")
            print(f"The model is scripted, at ${PRICES['input']:g} in and ${PRICES['output']:g} out a million tokens.")
            print("Each incident is played twice: straight to the provider, and through the gateway.", flush=True)
        incidents = compare(gateway.admin, play(gateway.url))
        if arguments.exit:
            _report(incidents, None, arguments.json)
            return 0
        with contextlib.suppress(KeyboardInterrupt), _refund_waiting(gateway):
            _report(incidents, gateway, arguments.json)
            while True:
                time.sleep(3600)
    return 0


def _report(incidents: list[dict[str, Any]], kept_up: Hosted | None, as_json: bool) -> None:
    if as_json:
        access = {name: getattr(kept_up, name) for name in ("url", "admin_token", "console_url") if kept_up}
        print(json.dumps({"incidents": incidents, **access}))
    else:
        _print_incidents(incidents)
        if kept_up:
            print(f"\nSee each run in the console, where a large refund waits for you:\n\n   {kept_up.console_url}\n")
            print("Ctrl-C ends the demo and removes its data.")
    sys.stdout.flush()


def _print_incidents(incidents: list[dict[str, Any]]) -> None:
    for number, incident in enumerate(incidents, 1):
        print(f"\n{number}. {incident['name'].replace('-', ' ').capitalize()}. {incident['story']}")
        for name, label in _SIDES.items():
            if side := incident.get(name):
                opening = f"   {label:<21} ${side['cost_usd']:.4f}  "
                print(opening + f"\n{' ' * len(opening)}".join([*side.get("gateway_did", []), side["outcome"]]))


@contextlib.contextmanager
def _refund_waiting(gateway: Hosted) -> Iterator[None]:
    def wait_for_a_person() -> None:
        with contextlib.suppress(httpx.HTTPError):  # the demo may end first
            ask_for_a_large_refund(gateway.url)

    agent = threading.Thread(target=wait_for_a_person, daemon=True)
    agent.start()
    try:
        while agent.is_alive() and not gateway.admin.get("/admin/approvals").json():
            time.sleep(0.02)
        yield
    finally:
        for held in gateway.admin.get("/admin/approvals").json():
            gateway.admin.post(f"/admin/approvals/{held['id']}/deny", json={"reason": "The demo has ended."})
