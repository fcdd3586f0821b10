"""Makes every turn of an event loop slow, as a burst of other requests would."""

import contextlib
import time


@contextlib.contextmanager
def backlog(loop, seconds_a_turn):
    def take_a_turn():
        if busy:
            time.sleep(seconds_a_turn)
            loop.call_soon(take_a_turn)

    busy = True
    loop.call_soon_threadsafe(take_a_turn)
    try:
        yield
    finally:
        busy = False
