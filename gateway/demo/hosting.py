"""A real gateway in front of the scripted provider, both on loopback and gone without a trace afterwards."""

import contextlib
import secrets
import socket
import tempfile
import threading
import time
from collections.abc import Iterator
from typing import NamedTuple

import httpx
import uvicorn

from gateway.cli.serve import server_settings
from gateway.config.root import Config
from gateway.demo.model import REPLY_SECONDS, demo_provider
from gateway.demo.traffic import connect, gateway_config
from gateway.server.app import create_app


class Hosted(NamedTuple):
    url: str
    admin_token: str
    admin: httpx.Client

    @property
    def console_url(self) -> str:
        """A browser sends no fragment to the server, so the token reaches no log."""
        return f"{self.url}/console/#token={self.admin_token}"


@contextlib.contextmanager
def hosted_gateway(listener: socket.socket, reply_seconds: float = REPLY_SECONDS) -> Iterator[Hosted]:
    url, token = f"http://127.0.0.1:{listener.getsockname()[1]}", secrets.token_urlsafe(24)
    with tempfile.TemporaryDirectory(prefix="tidegate-demo-") as folder, demo_provider(reply_seconds) as provider:
        own = {"data_dir": folder, "admin_token": token, "limits": {"drain_seconds": 2}}
        config = Config.model_validate(gateway_config(provider.url) | own)
        server = uvicorn.Server(server_settings(create_app(config), config))
        thread = threading.Thread(target=server.run, args=([listener],), name="gateway", daemon=True)
        thread.start()
        try:
            while not server.started:
                if not thread.is_alive():
                    raise RuntimeError("the gateway failed to start")
                time.sleep(0.02)
            with connect(url) as admin:
                admin.headers["authorization"] = f"Bearer {token}"
                yield Hosted(url, token, admin)
        finally:
            server.should_exit = True
            thread.join()
