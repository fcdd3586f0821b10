import contextlib
import gc

import pytest

from gateway.demo.provider import Call, Failure, Hangup, Reply
from gateway.dialects.document import Document
from gateway.server.connections import BoundedConnection
from tests.support.waiting import eventually

ENDINGS = {
    "an answer": Reply("Ask marta.k@fastmail.com.", Call("read")),
    "a refusal": Call("delete"),
    "a provider's error": Failure(400, "No."),
    "a broken reply": Reply("The answer is ", Hangup()),
}


def in_memory(kind):
    return sum(type(each) is kind for each in gc.get_objects())


@contextlib.contextmanager
def none_left_of(kind):
    gc.collect()
    gc.disable()
    try:
        before = in_memory(kind)
        yield
        eventually(lambda: in_memory(kind) <= before, timeout=10)
    finally:
        gc.enable()


@pytest.mark.parametrize("ending", ENDINGS.values(), ids=ENDINGS)
def test_a_body_is_freed_without_the_garbage_collector(provider, shared_gateway, one_agent, stream, ending):
    provider.always(ending)
    client = one_agent(shared_gateway(policy={"tools": {"deny": ["delete"]}}), stream=stream, tools=["read", "delete"])
    with none_left_of(Document):
        client.ask("Hi")


def test_so_is_a_closed_connection_with_what_it_had_not_read(shared_gateway):
    served = shared_gateway()
    with none_left_of(BoundedConnection):
        refused = served.post("/v1/chat/completions", content=b" " * 50_000, headers={"origin": "https://example.com"})
        assert refused.status_code == 403
