"""Keeps several worker processes running."""

import logging
import os
import signal
from multiprocessing.connection import wait

from uvicorn.config import STARTUP_FAILURE
from uvicorn.supervisors.multiprocess import Multiprocess, Process

log = logging.getLogger(__name__)


class Supervisor(Multiprocess):
    has_served = False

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
                self.processes[index] = Process(self.config, self.sockets)
                self.processes[index].start()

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

    def _answers(self, worker: Process) -> bool:
        """uvicorn's own ping waits its whole timeout for a worker that dies meanwhile."""
        pipe = worker.parent_conn
        pipe.send(b"ping")
        if pipe not in wait([pipe, worker.process.sentinel], self.config.timeout_worker_healthcheck):
            return False
        self.has_served |= pipe.recv()
        return True
