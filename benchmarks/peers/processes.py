"""Starts, watches and ends the processes of a run."""

import asyncio
import contextlib
import os
import resource
import shutil
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

import psutil

from benchmarks.peers.install import ROOT
from benchmarks.peers.load import BenchmarkError

MIB = 2**20
_ISOLATE = ["unshare", "--map-root-user", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "-"]


def is_isolated() -> bool:
    return not any(stats.isup for name, stats in psutil.net_if_stats().items() if name != "lo")


def isolate() -> None:
    """Starts this program again in a network namespace that has only loopback, where the system allows one."""
    hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (8192 if hard_limit < 0 else min(8192, hard_limit), hard_limit))
    if is_isolated():
        return
    if shutil.which("unshare") and subprocess.run([*_ISOLATE, "true"], capture_output=True).returncode == 0:
        os.execvp("unshare", [*_ISOLATE, sys.executable, *sys.orig_argv[1:]])
    print("No network namespace is available: running on the host's own network.", file=sys.stderr)


def clean_up_on_sigterm() -> None:
    """As after Ctrl-C. The servers are in sessions of their own, and would outlive a `timeout` or a `kill`."""
    signal.signal(signal.SIGTERM, lambda *_: signal.raise_signal(signal.SIGINT))


class Server:
    def __init__(self, command: Sequence[object], port: int, log: Path, env: Mapping[str, str] | None = None) -> None:
        self.port = port
        self.url = f"http://127.0.0.1:{port}"
        self._command = [str(word) for word in command]
        self._log = log
        # Nothing else is inherited, so that no real key, proxy or collector is ever in reach.
        self._env = {"PATH": os.environ["PATH"], "HOME": str(log.parent), "LANG": "C.UTF-8", **(env or {})}
        self._process: psutil.Popen | None = None

    async def start(self) -> None:
        with self._log.open("ab") as log:
            self._process = psutil.Popen(
                self._command, cwd=ROOT, env=self._env, stdout=log, stderr=log, start_new_session=True
            )
        deadline = time.monotonic() + 300
        while self._process.poll() is None and time.monotonic() < deadline:
            with contextlib.suppress(ConnectionError), socket.create_connection(("127.0.0.1", self.port)):
                return
            await asyncio.sleep(0.01)
        raise BenchmarkError(f"{self._log.stem} did not start:\n{self._log.read_text()[-2000:]}")

    def stop(self) -> None:
        if self._process and self._process.poll() is None:
            os.killpg(self._process.pid, signal.SIGKILL)
            self._process.wait()

    @property
    def pid(self) -> int:
        return int(self._family()[0].pid)

    def cpu_seconds(self) -> float:
        """User and system time of every thread and child."""
        return float(sum(sum(process.cpu_times()[:4]) for process in self._family()))

    def memory_mib(self) -> float:
        return float(sum(process.memory_info().rss for process in self._family()) / MIB)

    def _family(self) -> list[psutil.Process]:
        assert self._process
        return [self._process, *self._process.children(recursive=True)]
