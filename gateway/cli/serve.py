"""`tidegate serve`."""

import argparse
import asyncio
import contextlib
import gc
import logging
import os
import socket
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, cast

import uvicorn
from uvicorn.config import STARTUP_FAILURE

from gateway.cli.options import CommandError, add_config_option, config_from
from gateway.config.loader import ConfigError, load_config
from gateway.config.root import Config
from gateway.keys.exposure import check_start
from gateway.server.connections import BoundedConnection
from gateway.server.footing import Footing
from gateway.server.huge_pages import use_huge_pages
from gateway.server.workers import Server, Supervisor
from gateway.telemetry.logs import configure_logs

if TYPE_CHECKING:
    from gateway.server.app import App

log = logging.getLogger(__name__)

_BACKLOG = 4096
_RETRY_SECONDS = 3
_IDLE_CONNECTION_SECONDS = 75  # longer than the SDKs and load balancers keep one, so that they close it first


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_config_option(parser)
    parser.add_argument("--host", default="127.0.0.1", help="default: %(default)s")
    parser.add_argument("--port", type=int, default=4100, metavar="N", help="default: %(default)s")
    parser.add_argument("--workers", type=int, default=1, metavar="N", help="processes; default: %(default)s")
    parser.add_argument(
        "--log-level",
        type=str.lower,
        choices=("debug", "info", "warning", "error"),
        default="info",
        help="`info` logs a line for each request; default: %(default)s",
    )


def run(arguments: argparse.Namespace) -> int:
    config = config_from(arguments)
    if arguments.workers < 1 or not 0 <= arguments.port < 2**16:
        raise CommandError("--workers must be 1 or more, and --port from 0 to 65535")
    try:
        asyncio.run(check_start(config, arguments.host))
    except ConfigError as error:
        raise CommandError(str(error)) from None
    configure_logs(arguments.log_level)
    _allow_open_files(config.limits.max_requests)
    with listen(arguments.host, arguments.port) as listener:
        address = f"http://{arguments.host}:{listener.getsockname()[1]}"
        log.info("listening", extra={"url": address, "data_dir": config.data_dir, "config": config.origin.digest})
        if arguments.workers == 1:
            server = Server(server_settings(_create(config, arguments.host), config))
            server.run([listener])
            return 0 if server.started else 1
        with tempfile.TemporaryDirectory(prefix="tidegate-metrics-") as metrics:
            os.environ["PROMETHEUS_MULTIPROC_DIR"] = metrics
            create = partial(_create_worker, arguments.config, Footing.of(config), arguments.host, arguments.log_level)
            Supervisor(server_settings(create, config, arguments.workers), sockets=[listener]).run()
    return 0


def _create_worker(path: Path | None, footing: Footing, host: str, log_level: str) -> "App":
    configure_logs(log_level)
    try:
        footing.check(config := load_config(path), path)
    except ConfigError as error:
        log.error("a worker cannot start", extra={"cause": str(error)})
        time.sleep(_RETRY_SECONDS)  # The next one starts at once, and would take a core from those that serve.
        sys.exit(STARTUP_FAILURE)
    return _create(config, host)


def server_settings(app: "App | Callable[[], App]", config: Config, workers: int = 1) -> uvicorn.Config:
    connection = partial(BoundedConnection, timeout=config.limits.client_timeout_seconds)
    return uvicorn.Config(
        app,
        factory=workers > 1,
        workers=workers,
        http=cast(type[asyncio.Protocol], connection),
        ws="none",
        lifespan="on",
        log_config=None,
        access_log=False,
        proxy_headers=False,
        server_header=False,
        backlog=_BACKLOG,
        timeout_keep_alive=_IDLE_CONNECTION_SECONDS,
        timeout_graceful_shutdown=config.limits.drain_seconds,
        timeout_worker_healthcheck=60,
    )


def _create(config: Config, host: str) -> "App":
    from gateway.server.app import create_app

    app = create_app(config, host)
    # What start-up made lives for ever, so collections need not walk it; parsed JSON has no cycles to find.
    gc.freeze()
    gc.set_threshold(20_000, 20, 20)
    use_huge_pages()
    return app


def _allow_open_files(requests: int) -> None:
    """A request takes two sockets and leaves both idle, and a usual limit of 1,024 would end long before a 503."""
    if sys.platform != "win32":
        import resource

        allowed, most = resource.getrlimit(resource.RLIMIT_NOFILE)
        wanted = 4 * requests
        if 0 <= allowed < wanted:
            with contextlib.suppress(ValueError, OSError):  # macOS has a ceiling of its own
                resource.setrlimit(resource.RLIMIT_NOFILE, (wanted if most < 0 else min(wanted, most), most))


def listen(host: str, port: int) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family, backlog=_BACKLOG)
    except OSError as error:
        raise CommandError(f"cannot listen on {host}:{port}: {error.strerror}") from None
    listener.set_inheritable(True)
    return listener
