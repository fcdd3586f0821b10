"""A worker's main loop, and what keeps several worker processes running."""

import asyncio
import contextlib
import logging
import os
import signal
from collections.abc import Callable
from functools import cached_property, partial
from multiprocessing.connection import wait
from types import FrameType

import uvicorn
from uvicorn.config import STARTUP_FAILURE
from uvicorn.supervisors.multiprocess import Multiprocess, Process

log = logging.getLogger(__name__)

TICK_SECONDS = 1


class Server(uvicorn.Server):
    """Sleeps until a signal comes. uvicorn looks for one ten times a second, which is half of an idle worker's CPU."""

    _wake: Callable[[], object] | None = None

    async def main_loop(self) -> None:
        signalled = asyncio.Event()
        self._wake = partial(asyncio.get_running_loop().call_soon_threadsafe, signalled.set)
        while not await self.on_tick(0):  # tick 0 renews the `date` header
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(TICK_SECONDS):
                    await signalled.wait()

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        super().handle_exit(sig, frame)
        if self._wake:
            self._wake()


class Worker(Process):
    @cached_property
    def server(self) -> Server:
        return Server(self.config)


class Supervisor(Multiprocess):
    has_served = False

    def init_processes(self) -> None:
        self.processes += (self._start_worker() for _ in range(self.processes_num))

    def keep_subprocess_alive(self) -> None:
        """uvicorn would stop every worker when a new one cannot start, as happens while the store is down."""
        for index, worker in enumerate(self.processes):
            if self.should_exit.is_set() or self._answers(worker):
                continue
            worker.kill()
            worker.join()
            log.warning("a worker ended", extra={"pid": worker.pid, "status": worker.exitcode})
            if worker.exitcode == STARTUP_FAILURE and not self.has_served:
                self.should_exit.set()
            else:
                self.processes[index] = self._start_worker()

    def handle_hup(self) -> None:
        """Each worker reloads in place. Restarting them, as uvicorn would, cannot keep the old config on a fault."""
        for process in self.processes:
            if process.pid:
                os.kill(process.pid, signal.SIGHUP)

    def terminate_all(self) -> None:
        """While this copy of the socket is open, new callers would wait in its queue for the whole drain."""
        for listener in self.sockets:
            listener.close()
        super().terminate_all()

    def _start_worker(self) -> Worker:
        worker = Worker(self.config, self.sockets)
        worker.start()
        return worker

    def _answers(self, worker: Process) -> bool:
        """uvicorn's own ping waits its whole timeout for a worker that dies meanwhile."""
        pipe = worker.parent_conn
        pipe.send(b"ping")
        if pipe not in wait([pipe, worker.process.sentinel], self.config.timeout_worker_healthcheck):
            return False
        self.has_served |= pipe.recv()
        return True
