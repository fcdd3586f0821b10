import gc

import pytest

from gateway.demo.provider import Call, Failure, Hangup, Reply
from gateway.dialects.document import Document
from tests.support.waiting import eventually

ENDINGS = {
    "an answer": Reply("Ask marta.k@fastmail.com.", Call("read")),
    "a refusal": Call("delete"),
    "a provider's error": Failure(400, "No."),
    "a broken reply": Reply("The answer is ", Hangup()),
}


def bodies_in_memory():
    return sum(type(each) is Document for each in gc.get_objects())


@pytest.mark.parametrize("ending", ENDINGS.values(), ids=ENDINGS)
def test_a_body_is_freed_without_the_garbage_collector(provider, shared_gateway, one_agent, stream, ending):
    provider.always(ending)
    client = one_agent(shared_gateway(policy={"tools": {"deny": ["delete"]}}), stream=stream, tools=["read", "delete"])
    gc.collect()
    gc.disable()
    try:
        before = bodies_in_memory()
        client.ask("Hi")
        eventually(lambda: bodies_in_memory() <= before, timeout=10)
    finally:
        gc.enable()
