"""A gateway that is behind with its work blames nobody else: each turn of its loop here outlasts the timeout."""

import pytest

from gateway.demo.provider import Opening, Pause, Raw, Reply
from tests.support.backlog import backlog
from tests.support.routing import deployment

TIMEOUT, TURN = 0.04, 0.05


@pytest.mark.parametrize("timeout", ["connect", "first_byte", "first_content", "silence"])
def test_a_providers_timeouts_stretch(gateway, provider, one_agent, timeout):
    served = gateway({"providers": {"main": deployment(provider, timeouts={f"{timeout}_seconds": TIMEOUT})}})
    provider.script(Reply(Opening(), Pause(8 * TURN), "The tide turns."))
    with backlog(served.loop, TURN):
        step = one_agent(served, stream=True).ask("Hi")
    assert (step.refusal, step.text) == (None, "The tide turns.")


def test_a_prompt_context_source_is_not_timed_out(gateway, provider, new_provider, one_agent):
    source = new_provider()
    source.side_calls["/notes"] = Raw(b"Prefers metric units.", headers={"content-type": "text/plain"})
    served = gateway(
        policy={"context": {"sources": {"notes": {"url": f"{source.url}/notes", "timeout_seconds": TIMEOUT}}}}
    )
    with backlog(served.loop, TURN):
        one_agent(served).ask("Hi")
    assert "Prefers metric units." in provider.last.prompt
