import random
from concurrent.futures import ThreadPoolExecutor

from gateway.journal.records import pack, unpack


def test_threads_can_pack_at_once():
    chunks = [[random.Random(seed).randbytes(100_000).hex().encode(), b"{}"] for seed in range(8)] * 25
    with ThreadPoolExecutor(8) as pool:
        assert list(map(unpack, pool.map(pack, chunks))) == chunks
