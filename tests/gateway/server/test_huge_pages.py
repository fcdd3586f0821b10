import mmap
import platform
import re
from pathlib import Path

import pytest

from gateway.server import huge_pages

MIB = 2**20
RELEASE = tuple(map(int, re.findall(r"\d+", platform.release())[:2]))
on_request = pytest.mark.skipif(
    not huge_pages._SETTING.exists() or "[madvise]" not in huge_pages._SETTING.read_text() or RELEASE < (6, 1),
    reason="this kernel gives no huge pages on request",
)


def held(kind):
    return int(re.search(rf"{kind}: +(\d+)", Path("/proc/self/smaps_rollup").read_text())[1]) * 1024


@on_request
def test_memory_in_use_moves_and_unused_memory_stays_unused():
    huge_pages.use_huge_pages()
    with mmap.mmap(-1, 512 * MIB, mmap.MAP_PRIVATE) as memory:
        memory.madvise(mmap.MADV_DONTFORK, 0, 32 * MIB)  # makes the first part a region of its own
        memory[: 32 * MIB] = b"x" * 32 * MIB
        memory[:: 2 * MIB] = b"x" * 256
        huge, anonymous = held("AnonHugePages"), held("Anonymous")
        huge_pages.use_huge_pages()
        assert held("AnonHugePages") > huge
        assert held("Anonymous") - anonymous < 64 * MIB


@pytest.mark.parametrize("setting", ["always madvise [never]", None])
def test_nothing_is_asked_of_a_kernel_that_offers_none(setting, tmp_path, monkeypatch):
    monkeypatch.setattr(huge_pages, "_SETTING", tmp_path / "enabled")
    monkeypatch.setattr(huge_pages.ctypes, "CDLL", lambda _: pytest.fail("it asked"))
    if setting:
        huge_pages._SETTING.write_text(setting)
    huge_pages.use_huge_pages()
