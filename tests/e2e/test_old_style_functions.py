"""Chat's `functions` and `function_call`, which older frameworks still send, under the same rules as tools."""

import itertools

from tests.support.agent import tool
from tests.support.raw_replies import raw

FUNCTIONS = {"functions": [tool("look", path="string"), tool("wipe")]}


def calling(name, arguments, stream=False):
    if not stream:
        message = {"role": "assistant", "content": None, "function_call": {"name": name, "arguments": arguments}}
        return raw({"choices": [{"index": 0, "message": message, "finish_reason": "function_call"}]}, stream)
    deltas = [{"function_call": {"name": name, "arguments": ""}}, {"function_call": {"arguments": arguments}}, {}]
    choices = [{"index": 0, "delta": each, "finish_reason": None if each else "function_call"} for each in deltas]
    return raw([{"choices": [choice]} for choice in choices], stream)


def answer(agent, result):
    agent.history[-1] = agent.steps[-1].events[0]["choices"][0]["message"]
    agent.history.append({"role": "function", "name": "look", "content": result})
    return agent.step()


def test_a_call_is_judged_by_its_name_and_its_schema(provider, shared_gateway, one_agent, stream):
    served, codes = shared_gateway(policy={"tools": {"deny": "wipe"}}), []
    for call in (("look", '{"path": "a"}'), ("look", '{"path": 1}'), ("wipe", "{}")):
        provider.script(calling(*call, stream))
        codes.append(one_agent(served, stream=stream, extra=FUNCTIONS).ask("Go").code)
    assert codes == [None, "tool_denied", "tool_denied"]


def test_a_correction_keeps_to_the_old_style(provider, gateway, one_agent, stream):
    provider.script(calling("wipe", "{}", stream), "I cannot.")
    served = gateway(policy={"tools": {"deny": "wipe", "retries": 1}})
    assert one_agent(served, stream=stream, extra=FUNCTIONS).ask("Go").text == "I cannot."
    _, call, result = provider.last.json["messages"]
    assert call == {"role": "assistant", "content": None, "function_call": {"name": "wipe", "arguments": "{}"}}
    assert (result["role"], result["name"], "Refused by policy" in result["content"]) == ("function", "wipe", True)


def test_a_loop_is_stopped(provider, gateway, one_agent):
    provider.always(calling("look", '{"path": "a"}'))
    agent = one_agent(gateway(policy={"budgets": {"run": {"max_repeats": 2}}}), extra=FUNCTIONS)
    agent.ask("Go")
    assert [answer(agent, "Error: gone").code for _ in range(3)] == [None, None, "loop_detected"]


def test_the_last_step_of_a_run_may_call_no_function(provider, gateway, one_agent):
    paths = itertools.count()
    provider.always(
        lambda request: (
            "Done." if request.json.get("function_call") else calling("look", f'{{"path": "{next(paths)}"}}')
        )
    )
    agent = one_agent(
        gateway(policy={"budgets": {"run": {"max_iterations": 1, "on_limit": "wrap_up"}}}), extra=FUNCTIONS
    )
    agent.ask("Go")
    assert (answer(agent, "ok").text, provider.last.json["function_call"]) == ("Done.", "none")
