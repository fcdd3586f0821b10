"""What one worker is serving, and how busy that keeps it."""

import asyncio
from collections.abc import Callable
from time import monotonic, thread_time

TICK_SECONDS = 0.1
_CROWD, _BUSY_SHARE = 4, 0.6


class Load:
    def __init__(self) -> None:
        self.requests: set[asyncio.Task[object]] = set()
        self.buffered = 0
        self.is_crowded = False
        """Requests are queueing for the CPU."""
        self._new: dict[object, Callable[[], None]] = {}
        self._older: dict[object, Callable[[], None]] = {}
        self._ticking = False

    def is_only_request(self) -> bool:
        """Whether the running task serves a request, and no other does."""
        if len(self.requests) != 1:
            return False
        (task,) = self.requests
        return asyncio.current_task(task.get_loop()) is task  # without a loop, it would ask the kernel for the pid

    def if_it_lasts(self, request: object, then: Callable[[], None]) -> None:
        """Calls `then` in one to two ticks. One timer for all requests costs less than one for each."""
        self._new[request] = then
        if not self._ticking:
            self._wait_a_tick()

    def forget(self, request: object) -> None:
        self._new.pop(request, None)
        self._older.pop(request, None)

    def _wait_a_tick(self) -> None:
        self._ticking = True
        asyncio.get_running_loop().call_later(TICK_SECONDS, self._tick, monotonic(), thread_time())

    def _tick(self, since: float, used: float) -> None:
        due, self._older, self._new, self._ticking = self._older, self._new, {}, False
        self.is_crowded = len(self._older) >= _CROWD and thread_time() - used > _BUSY_SHARE * (monotonic() - since)
        for then in due.values():
            then()
        if self._older:
            self._wait_a_tick()
