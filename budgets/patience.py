"""Timeouts that do not blame a server for the time in which this process was too busy to listen to it."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Callable

_SLICES = 50  # more than the turns of the loop that a tunnel and a TLS handshake take


class Patience:
    """A timer that waits in slices. In a burst one turn of the loop can take seconds, and uses up only one slice."""

    def __init__(self, seconds: float, run_out: Callable[[], None]) -> None:
        self._loop = asyncio.get_running_loop()
        self._slice, self._slices_left, self._due = seconds / _SLICES, _SLICES, self._loop.time() + seconds
        self._run_out = run_out
        self._timer = self._loop.call_later(self._slice, self._look)

    def cancel(self) -> None:
        self._timer.cancel()

    def _look(self) -> None:
        self._slices_left -= 1
        if self._slices_left > 0 or self._loop.time() < self._due:  # uvloop rounds a slice to whole milliseconds
            self._timer = self._loop.call_later(self._slice, self._look)
        else:
            self._run_out()


@contextlib.asynccontextmanager
async def patient_timeout(seconds: float) -> AsyncIterator[None]:
    """Like `asyncio.timeout`."""
    async with asyncio.timeout(None) as limit:
        patience = Patience(seconds, lambda: limit.reschedule(0))
        try:
            yield
        finally:
            patience.cancel()
