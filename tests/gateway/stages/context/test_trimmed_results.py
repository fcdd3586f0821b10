import json
from itertools import pairwise

import pytest

from gateway.demo.provider import Call

TRIM = {"context": {"trim": {"exempt": "read_file"}}}
TOOLS = ["fetch", "read_file"]


def page(number):
    """About 50 KB, half of it prose."""
    menu = "".join(f'<li class="menu-item"><a href="/section/{n}">Section {n}</a></li>' for n in range(180))
    script = "".join(f"window.config_{n} = {{enabled: true, weight: {n}}};" for n in range(280))
    prose = "".join(f"<p>On day {n} the tide at harbour {number} rose by {n % 9} metres.</p>" for n in range(450))
    head = f"<!doctype html><html><head><title>Harbour {number}</title><script>{script}</script></head>"
    return f"{head}<body><nav><ul>{menu}</ul></nav><main>{prose}</main></body></html>"


def browse(agent, provider):
    provider.script(*(Call("fetch", {"page": n}) for n in range(9)), "That is all.")
    return agent.run("Read the harbour reports.", lambda call: page(call.arguments["page"]))


def test_ten_steps_over_html_send_far_fewer_tokens_and_only_append(shared_gateway, provider, new_provider, raw_agent):
    assert len(page(0)) > 50_000
    steps = browse(raw_agent(shared_gateway(policy=TRIM), tools=TOOLS), provider)
    assert [step.prefix for step in steps] == ["new"] + ["append"] * 9
    assert all(later.prompt.startswith(earlier.prompt) for earlier, later in pairwise(provider.requests))
    for number, result in enumerate(provider.last.tool_results):
        assert f"harbour {number} rose" in result and "HTML was reduced to its text" in result and "<p>" not in result
    direct = new_provider()
    browse(raw_agent(direct, tools=TOOLS), direct)
    assert provider.billed.input_tokens <= 0.3 * direct.billed.input_tokens


@pytest.fixture
def as_seen(shared_gateway, provider, raw_agent):
    def send(result, tool="fetch"):
        provider.script(Call(tool), "Done.")
        assert raw_agent(shared_gateway(policy=TRIM), tools=TOOLS).run("Go.", lambda _: result)[-1].text == "Done."
        return provider.last.tool_results[0]

    return send


def test_long_json_and_stack_traces_keep_their_ends(as_seen):
    rows = as_seen(json.dumps([{"id": f"row-{n}"} for n in range(5000)]))
    frames = "".join(f'  File "app.py", line {n}, in step_{n}\n    step_{n + 1}()\n' for n in range(400))
    trace = as_seen(f"Traceback (most recent call last):\n{frames}KeyError: 'tide'")
    assert all(text in rows for text in ("row-0", "row-4999", "Trimmed from"))
    assert all(text in trace for text in ("step_0", "KeyError: 'tide'", "Trimmed from"))
    assert max(len(rows), len(trace)) <= 8000


def test_an_empty_result_says_so_and_short_or_exempt_ones_stay(as_seen):
    assert "empty result" in as_seen("")
    assert as_seen("<p>short</p>") == "<p>short</p>"
    assert as_seen(page(1), "read_file") == page(1)


def test_a_trimmed_result_stays_as_it_was_when_the_policy_changes(gateway, provider, one_agent):
    served = gateway(policy=TRIM)
    agent = one_agent(served, tools=TOOLS)
    provider.script(Call("fetch"), "Done.", "Yes.")
    agent.run("Go.", page(1))
    served.write_config(policy={"context": {"trim": {"max_tokens": 200}}})
    served.restart()
    assert agent.ask("Sure?").prefix == "append"
    assert provider.last.prompt.startswith(provider.requests[1].prompt)


def test_observe_mode_only_flags(gateway, provider, one_agent):
    provider.script(Call("fetch"), "Done.")
    steps = one_agent(gateway(policy={**TRIM, "mode": "observe"}), tools=TOOLS).run("Go.", page(1))
    assert provider.last.tool_results == [page(1)] and "result_trimmed" in steps[1].flags
