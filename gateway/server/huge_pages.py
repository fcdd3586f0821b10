"""Moves the heap onto huge pages. A request reads from thousands of small ones, more than a CPU keeps track of."""

import ctypes
import re
from contextlib import suppress
from pathlib import Path

_SETTING = Path("/sys/kernel/mm/transparent_hugepage/enabled")
_MADV_COLLAPSE = 25  # from Linux 6.1 on; older kernels refuse it, which does no harm
_HEAP_REGION = re.compile(rb"^(\w+)-(\w+) rw-p 0+ 00:00 0 *(?:\[heap\])?\n(?:.*\n)*?Rss: +(\d+) kB", re.MULTILINE)


def use_huge_pages() -> None:
    """Only on Linux, and only where it is set to give them to programs that ask."""
    with suppress(OSError):
        if "[madvise]" not in _SETTING.read_text():
            return
        madvise = ctypes.CDLL(None).madvise
        for first, after, resident_kib in _HEAP_REGION.findall(Path("/proc/self/smaps").read_bytes()):
            start, size = int(first, 16), int(after, 16) - int(first, 16)
            if int(resident_kib) * 1024 > size / 2:  # a thread's stack is mostly unused, and would become resident
                madvise(ctypes.c_void_p(start), ctypes.c_size_t(size), _MADV_COLLAPSE)
