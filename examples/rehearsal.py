"""Runs a real gateway in front of a scripted model, so that the examples need no key and no network."""

import contextlib
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import yaml

from gateway.demo.provider import Provider

TIDEGATE = [sys.executable, "-m", "gateway"]


class Gateway(NamedTuple):
    url: str
    config: Path


@contextlib.contextmanager
def gateway_before(model: Provider, config_name: str | None) -> Iterator[Gateway]:
    """`tidegate serve` with one of the configs beside this file, or with the built-in policy."""
    settings = yaml.safe_load(Path(__file__).with_name(config_name).read_bytes()) if config_name else {}
    providers = {
        "openai": {"api": "openai", "base_url": f"{model.url}/v1"},
        "anthropic": {"api": "anthropic", "base_url": model.url},
        "gemini": {"api": "gemini", "base_url": model.url},
    }
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with tempfile.TemporaryDirectory() as folder:
        config, log = Path(folder, "tidegate.yaml"), Path(folder, "log")
        config.write_text(yaml.safe_dump(settings | {"providers": providers, "data_dir": folder}))
        command = [*TIDEGATE, "serve", "--config", str(config), "--port", str(port)]
        with log.open("wb") as output, subprocess.Popen(command, stdout=output, stderr=output) as process:
            try:
                while not _is_listening(port):
                    if process.poll() is not None:
                        sys.exit(log.read_text())
                    time.sleep(0.05)
                yield Gateway(f"http://127.0.0.1:{port}", config)
            finally:
                process.terminate()


def both_ways(model: Provider, config_name: str) -> Iterator[Gateway]:
    for title, name in (("Without the policy:", None), (f"With {config_name}:", config_name)):
        print(title)
        with gateway_before(model, name) as gateway:
            yield gateway


def _is_listening(port: int) -> bool:
    with socket.socket() as connection:
        return connection.connect_ex(("127.0.0.1", port)) == 0
