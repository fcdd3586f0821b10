import itertools
import json
import uuid

import pytest

from gateway.demo.provider import Call, Reply

STRICT = {"budgets": {"run": {"max_repeats": 3}}}


def calls(make):
    """A model that never stops calling tools."""
    numbers = itertools.count()
    return lambda _: make(next(numbers))


def respelled(n):
    query = " " * (n % 3) + ("Order 1042".upper() if n % 2 else "order  1042")
    return Call("lookup", {"query": query, "limit": 5} if n % 4 else {"limit": 5, "query": query})


def failure(_):
    return f"Error: upstream timed out after {uuid.uuid4().int % 900}ms (request id: {uuid.uuid4()})"


def test_a_failing_call_retried_in_other_spellings_stops_at_step_five(provider, shared_gateway, raw_agent):
    provider.always(calls(respelled))
    steps = raw_agent(shared_gateway(policy=STRICT), tools=["lookup"]).run("Find it", failure, max_steps=38)
    assert (len(steps), len(provider.requests), steps[-1].status, steps[-1].code) == (5, 4, 402, "loop_detected")
    for said in ("`lookup`", "4 times", "limit is 3", "It has spent $", "in 4 steps", "Do not retry"):
        assert said in steps[-1].refusal.message


def test_by_default_a_failing_call_stops_after_ten_and_other_repeats_are_flagged(provider, shared_gateway, one_agent):
    provider.always(Call("status"))
    failing = one_agent(shared_gateway(), tools=["status"]).run("Go", failure, max_steps=15)
    assert (len(failing), failing[-1].code) == (12, "loop_detected")
    polling = one_agent(shared_gateway(), tools=["status"]).run("Go", "pending", max_steps=15)
    assert [(step.status, "repeating" in step.flags) for step in polling] == [(200, False)] * 4 + [(200, True)] * 11


def test_a_cycle_of_two_calls_is_stopped(provider, shared_gateway, one_agent):
    provider.always(calls(lambda n: Call("ab"[n % 2])))
    steps = one_agent(shared_gateway(policy=STRICT), tools=["a", "b"]).run("Go", "no", max_steps=20)
    assert (len(steps), steps[-1].code) == (9, "loop_detected")


def test_a_listing_of_forty_pages_is_not_stopped(provider, shared_gateway, one_agent):
    provider.script(*(Call("list", {"page": page}) for page in range(40)), "That is all.")
    steps = one_agent(shared_gateway(policy=STRICT), tools=["list"]).run("List", "20 rows")
    assert (len(steps), steps[-1].text) == (41, "That is all.")


def test_a_coding_run_of_a_hundred_steps_is_not_stopped(provider, shared_gateway, one_agent):
    def work(n):
        return [Call("read", {"path": "app.py"}), Call("edit", {"line": n}), Call("test")][n % 3]

    provider.script(*map(work, range(100)), "Fixed.")
    results = {"read": "def main(): ...", "edit": "ok", "test": "Error: 1 failed in 0.31s"}
    agent = one_agent(shared_gateway(policy=STRICT), dialect="messages", tools=list(results))
    steps = agent.run("Fix it", lambda call: results[call.name])
    assert (len(steps), steps[-1].text) == (101, "Fixed.")
    assert not any("repeating" in step.flags for step in steps)


def test_a_loop_is_seen_when_the_provider_holds_the_history(provider, shared_gateway, one_agent):
    provider.always(calls(respelled))
    agent = one_agent(shared_gateway(policy=STRICT), dialect="responses", tools=["lookup"])
    step = agent.ask("Find it")
    while not step.refusal and len(agent.steps) < 10:
        agent.history, agent.extra = [], {"previous_response_id": json.loads(step.raw)["id"]}
        step = agent.send_results(failure(None))
    assert (len(agent.steps), step.code) == (5, "loop_detected")


def test_the_same_answer_to_the_same_nudge_is_stopped_until_the_user_says_more(provider, shared_gateway, one_agent):
    provider.always("I could not find that order.")
    agent = one_agent(shared_gateway(policy=STRICT))
    assert [agent.ask("Try again.").code for _ in range(5)] == [None] * 4 + ["loop_detected"]
    agent.history.pop()
    assert agent.ask("Look in the archive.").status == 200


@pytest.mark.parametrize(("answer", "served"), [("I could not find that order.", 4), ("positive", 6)])
def test_a_named_run_may_repeat_a_label_but_not_a_sentence(provider, shared_gateway, one_agent, answer, served):
    provider.always(answer)
    agent = one_agent(shared_gateway(policy=STRICT), headers={"x-tidegate-run": uuid.uuid4().hex})
    codes = [agent.post(agent.body(f"Item {n}")).code for n in range(6)]
    assert codes == [None] * served + ["loop_detected"] * (6 - served)


def test_a_tool_that_may_repeat_is_ignored(provider, shared_gateway, one_agent):
    provider.always(Call("Sleep"))
    gateway = shared_gateway(policy={"budgets": {"run": {"max_repeats": 1, "may_repeat": ["sl*"]}}})
    assert one_agent(gateway, tools=["Sleep"]).run("Wait", max_steps=4)[-1].status == 200


@pytest.mark.parametrize(
    ("names", "steps_served", "said"), [("aaaa", 3, "3 calls to `a`"), ("abcab", 5, "5 tool calls")]
)
def test_tool_calls_are_counted_over_the_run(provider, shared_gateway, one_agent, names, steps_served, said):
    provider.script(*(Call(name, {"n": n}) for n, name in enumerate(names)))
    gateway = shared_gateway(policy={"budgets": {"run": {"max_tool_calls": 4, "max_calls_per_tool": 2}}})
    *served, refused = one_agent(gateway, tools=["a", "b", "c"]).run("Go")
    assert (len(served), refused.code) == (steps_served, "tool_call_limit")
    assert said in refused.refusal.message


def test_parallel_calls_to_one_tool_are_told_apart(provider, shared_gateway, raw_agent):
    provider.script(Reply(*(Call("read", {"file": n}) for n in range(6))), "Done.")
    assert raw_agent(shared_gateway(policy=STRICT), tools=["read"]).run("Go", "empty")[-1].text == "Done."
