"""A real redis-server on a free loopback port.

with RedisServer() as server:
    link = RedisLink(server.url)
    server.freeze(); server.thaw(); server.kill(); server.start()
"""

import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

import redis

from tests.support.programs import needs
from tests.support.waiting import eventually, free_port


class RedisServer:
    """`config` lines go to redis.conf, with `{port}` filled in. With `durable`, data survives `kill` and `start`."""

    def __init__(self, *config, durable=False, sentinel=False):
        needs("redis-server")
        self.port = free_port()
        self.url = f"redis://127.0.0.1:{self.port}/0"
        self.directory = Path(tempfile.mkdtemp(prefix="tidegate-redis-"))
        self._flags = ["--sentinel"] if sentinel else []
        self._process = None
        lines = ["bind 127.0.0.1", "port {port}", "logfile redis.log", *([] if sentinel else ['save ""']), *config]
        if durable:
            lines += ["appendonly yes", "appendfsync always"]
        (self.directory / "redis.conf").write_text("\n".join(lines).replace("{port}", str(self.port)) + "\n")

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.stop()

    def start(self):
        log = self.directory / "redis.log"
        log.write_text("")
        self._process = subprocess.Popen(["redis-server", "redis.conf", *self._flags], cwd=self.directory)

        def ready():
            assert self._process.poll() is None, f"redis-server ended:\n{log.read_text()}"
            return ("+monitor" if self._flags else "Ready to accept") in log.read_text()

        eventually(ready)
        return self

    def command(self, *command):
        """Runs one command and returns its raw reply."""
        connection = redis.Connection(host="127.0.0.1", port=self.port, protocol=2)
        try:
            connection.send_command(*command)
            return connection.read_response()
        finally:
            connection.disconnect()

    def flush(self):
        self.command("FLUSHALL")

    def freeze(self):
        self._process.send_signal(signal.SIGSTOP)

    def thaw(self):
        self._process.send_signal(signal.SIGCONT)

    def kill(self):
        """Ends the process at once; `start` brings it back on the same port."""
        if self._process:
            self._process.kill()
            self._process.wait()

    def stop(self):
        self.kill()
        shutil.rmtree(self.directory, ignore_errors=True)
