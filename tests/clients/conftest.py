import pytest

from benchmarks.peers.processes import is_isolated


@pytest.fixture(autouse=True)
def _only_loopback():
    if not is_isolated():
        pytest.fail("These tests need a network with only loopback: run `make clients`.")
