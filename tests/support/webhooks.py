"""A webhook endpoint on loopback that checks signatures with the Standard Webhooks library."""

import base64
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

import standardwebhooks

from tests.support.waiting import eventually

SECRET = "whsec_" + base64.b64encode(b"a signing secret for the tests").decode()


class Delivery(NamedTuple):
    headers: dict
    body: bytes
    status: int

    def verified(self):
        standardwebhooks.Webhook(SECRET).verify(self.body, self.headers)
        return json.loads(self.body)


class Receiver:
    """Answers with `status`, once `answering` is set. Both may change at any time."""

    def __init__(self, status=204):
        self.status = status
        self.answering = threading.Event()
        self.answering.set()
        self.deliveries = []
        receiver = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body, status = self.rfile.read(int(self.headers["content-length"])), receiver.status
                receiver.deliveries.append(Delivery({k.lower(): v for k, v in self.headers.items()}, body, status))
                receiver.answering.wait()
                self.send_response(status)
                self.send_header("location", "/elsewhere")
                self.end_headers()

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}/hook"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.answering.set()
        self._server.shutdown()
        self._server.server_close()

    def config(self, **options):
        """An entry for `webhooks`."""
        return {"url": self.url, "secret": SECRET, **options}

    @property
    def events(self):
        """The bodies that were accepted."""
        return [delivery.verified() for delivery in self.deliveries if delivery.status < 300]

    def wait(self, type):
        return eventually(lambda: next((event for event in self.events if event["type"] == type), None))
