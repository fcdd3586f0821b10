import re
from itertools import pairwise

import pytest

from gateway.demo.provider import Call, Failure, Reasoning, Reply

LIMIT, STEPS = 3000, 16
GO = {"role": "user", "content": "Go"}
WINDOW = {"max_tokens": LIMIT, "rebuild_to": 0.4}
SUMMARISING = {"context": {"window": {**WINDOW, "summary_model": "openai/cheap", "summary_tokens": 100}}}


def work(agent, provider, summary="SUMMARY of the early steps"):
    """Returns the steps, and the requests that the agent's own model got."""

    def answer(request):
        if request.model == "cheap":
            return summary
        done = sum(each.model != "cheap" for each in provider.requests)
        calls = (Call("read", {"part": f"{done}{half}"}, id=f"call_{done}{half}") for half in "ab")
        return Reply(Reasoning(f"Thought {done}."), *calls) if done < STEPS else "All read."

    provider.always(answer)
    steps = agent.run("Read the TASK files.", lambda call: f"Text of {call.arguments['part']}. " + "tide " * 130)
    assert steps[-1].text == "All read."
    return steps, [each for each in provider.requests if each.model != "cheap"]


def test_the_window_is_rebuilt_seldom_and_keeps_calls_with_their_results(shared_gateway, provider, raw_agent):
    served = shared_gateway(policy={"context": {"window": WINDOW}})
    steps, requests = work(raw_agent(served, system="Be brief.", tools=["read"]), provider)
    rebuilt = ["window_rebuilt" in step.flags for step in steps[1:]]
    assert 2 <= sum(rebuilt) <= 4
    assert [not later.prompt.startswith(earlier.prompt) for earlier, later in pairwise(requests)] == rebuilt
    assert [step.prefix for step in steps[1:]] == ["compacted" if each else "append" for each in rebuilt]
    assert len({step.run for step in steps}) == 1
    for request in requests:
        assert request.usage.input_tokens <= LIMIT * 1.1
        assert "TASK" in request.user_texts[0] and request.system == "Be brief."
        called = re.findall(r'part\\?": ?\\?"(\w+)', request.prompt)
        assert called == re.findall(r"Text of (\w+)", request.prompt)
    assert requests[-1].prompt.count("Earlier steps were left out") == 1


def test_a_cheap_model_summarises_what_leaves(shared_gateway, provider, raw_agent):
    steps, requests = work(raw_agent(shared_gateway(policy=SUMMARISING), tools=["read"]), provider)
    first, second, *_ = summaries = [each for each in provider.requests if each.model == "cheap"]
    assert len(summaries) == sum("window_rebuilt" in step.flags for step in steps)
    assert "Text of 1a" in first.prompt and "SUMMARY" in second.prompt
    assert requests[-1].prompt.count("SUMMARY") == 1 and "Text of 1a" not in requests[-1].prompt


@pytest.mark.parametrize("failure", [Failure(400), Reply(Reasoning("Hm."))])
def test_a_failed_summary_falls_back_to_dropping(shared_gateway, provider, one_agent, failure):
    steps, requests = work(one_agent(shared_gateway(policy=SUMMARISING), tools=["read"]), provider, failure)
    assert any("summary_failed" in step.flags for step in steps)
    assert "Text of 1a" not in requests[-1].prompt


@pytest.mark.parametrize("dialect", ["messages"])
def test_thinking_that_was_signed_over_the_old_history_is_left_out(shared_gateway, provider, raw_agent):
    served = shared_gateway(policy={"context": {"window": WINDOW}})
    steps, requests = work(raw_agent(served, tools=["read"]), provider)
    at = next(index for index, step in enumerate(steps) if "window_rebuilt" in step.flags)
    assert ["Thought" in request.prompt for request in requests[at - 1 : at + 2]] == [True, False, True]


def test_what_cannot_be_dropped_is_sent_and_flagged(shared_gateway, provider, one_agent):
    step = one_agent(shared_gateway(policy={"context": {"window": WINDOW}})).ask(text := "tide " * LIMIT)
    assert provider.last.user_texts == [text] and "window_exceeded" in step.flags


def test_a_step_that_is_tried_again_pays_for_no_second_summary(shared_gateway, provider, one_agent):
    agent = one_agent(shared_gateway(policy=SUMMARISING))
    provider.always(
        lambda got: "SUMMARY" if got.model == "cheap" else Failure(429) if "SUMMARY" in got.prompt else "Yes."
    )
    while not agent.ask(f"Note {len(agent.steps)}. " + "tide " * 400).refusal:
        assert len(agent.steps) < 20
    assert [agent.step().status for _ in range(2)] == [429, 429]
    assert sum(each.model == "cheap" for each in provider.requests) == 1


def test_an_edited_message_gets_the_history_of_its_time_and_leaves_the_other_line_alone(gateway, provider, one_agent):
    agent = one_agent(gateway(policy={"context": {"window": WINDOW}}))
    provider.always(lambda got: f"On {got.user_texts[-1]} " + "tide " * 300)
    rebuilds = [turn for turn in range(16) if "window_rebuilt" in agent.ask(f"Question {turn}.").flags]
    whole, turn = list(agent.history), rebuilds[1] - 1
    agent.history = whole[: 2 * turn]
    agent.ask("Edited.")
    assert provider.last.history[:-1] == provider.requests[turn].history[:-1]
    agent.history = whole
    assert agent.ask("Back again.").prefix in ("append", "compacted")


def test_a_step_that_rebuilt_is_sent_again_as_it_was(gateway, provider, one_agent):
    agent = one_agent(gateway(policy={"context": {"window": WINDOW}}), dialect="messages", tools=["read"])
    steps, requests = work(agent, provider)
    second = [index for index, step in enumerate(steps) if "window_rebuilt" in step.flags][1]
    agent.post(steps[second].sent)
    assert provider.last.body == requests[second].body


def test_signatures_in_a_chat_history_are_left_out_too(gateway, provider, one_agent):
    policy = {"context": {"window": WINDOW}, "routes": [{"to": ["anthropic/claude-sonnet-4-5"]}]}
    agent = one_agent(gateway(policy=policy))
    signed = [{"format": "anthropic-claude-v1", "text": "Thought.", "signature": "S"}]
    turn = [{"role": "assistant", "content": "tide " * 300, "reasoning_details": signed}, GO]
    for turns, kept in ((2, True), (12, False)):
        agent.post({"model": agent.model, "messages": [GO, *turn * turns]})
        assert ("Thought" in provider.last.prompt) == kept


def step_of(number, *blocks, beside=()):
    call = {"type": "tool_use", "id": f"t{number}", "name": "read", "input": {}}
    result = {"type": "tool_result", "tool_use_id": call["id"], "content": "tide " * 300}
    return [{"role": "assistant", "content": [*blocks, call]}, {"role": "user", "content": [result, *beside]}]


@pytest.mark.parametrize(
    "early",
    [step_of(0, beside=[{"type": "text", "text": "KEEP off"}]), step_of(0, {"type": "compaction", "content": "KEEP"})],
    ids=["words beside a result", "compaction"],
)
def test_the_users_last_words_and_a_compaction_stay(shared_gateway, provider, one_agent, early):
    agent = one_agent(shared_gateway(policy={"context": {"window": WINDOW}}), dialect="messages")
    history = [GO, *early, *(each for number in range(1, 12) for each in step_of(number))]
    assert "window_rebuilt" in agent.post({"model": agent.model, "messages": history}).flags
    assert "KEEP" in provider.last.prompt


@pytest.mark.parametrize("place", range(6, 11))
def test_a_server_tools_result_is_not_parted_from_its_call(shared_gateway, provider, one_agent, place):
    blocks = {
        place: [{"type": "server_tool_use", "id": "srvtoolu_1", "name": "code_execution", "input": {}}],
        place + 1: [{"type": "code_execution_tool_result", "tool_use_id": "srvtoolu_1"}],
    }
    agent = one_agent(shared_gateway(policy={"context": {"window": WINDOW}}), dialect="messages")
    history = [GO, *(each for number in range(12) for each in step_of(number, *blocks.get(number, ())))]
    agent.post({"model": agent.model, "messages": history})
    assert provider.last.prompt.count("srvtoolu_1") in (0, 2)


def test_a_new_message_is_sent_although_an_equal_one_was_dropped(gateway, provider, one_agent):
    agent = one_agent(gateway(policy={"context": {"window": WINDOW}}), headers={"x-tidegate-run": "chat"})
    provider.always(lambda _: f"Answer {len(provider.requests)}. " + "tide " * 300)
    for text in ("Start", "Go on", *(f"Question {number}" for number in range(10))):
        agent.ask(text)
    assert "Go on" not in provider.last.prompt
    agent.history = agent.history[-2:]
    for text in ("Go on", "More"):
        agent.ask(text)
        assert "Go on" in provider.last.user_texts


def test_a_dropped_result_that_the_client_clears_stays_dropped(gateway, provider, one_agent):
    agent = one_agent(gateway(policy={"context": {"window": WINDOW}}), tools=["read"])
    work(agent, provider)
    next(each for each in agent.history if each["role"] == "tool")["content"] = "[cleared]"
    agent.ask("And now?")
    assert "[cleared]" not in provider.last.prompt


def test_a_compaction_beside_thinking_outlasts_every_rebuild(gateway, provider, one_agent):
    agent = one_agent(gateway(policy={"context": {"window": WINDOW}}), dialect="messages")
    thinking = {"type": "thinking", "thinking": "Hm.", "signature": "S"}
    agent.history = [GO, *step_of(0), *step_of(1, {"type": "compaction", "content": "KEEP"}, thinking)]
    provider.always(lambda _: f"Answer {len(provider.requests)}. " + "tide " * 300)
    assert sum("window_rebuilt" in agent.ask(f"Question {number}").flags for number in range(16)) > 1
    assert "KEEP" in provider.last.prompt


def test_a_new_result_stays_although_the_user_speaks_after_it(shared_gateway, provider, one_agent):
    agent = one_agent(shared_gateway(policy={"context": {"window": WINDOW}}), dialect="messages")
    history = [GO, *(each for number in range(12) for each in step_of(number))]
    agent.post({"model": agent.model, "messages": [*history, {"role": "user", "content": "tide " * 1000}]})
    assert re.findall(r'"(t\d+)"', provider.last.prompt) == ["t11", "t11"]


def test_a_dropped_call_that_the_client_clears_stays_dropped(gateway, provider, one_agent):
    agent = one_agent(gateway(policy={"context": {"window": WINDOW}}), tools=["read"])
    work(agent, provider)
    agent.history[1]["tool_calls"][0]["function"]["arguments"] = "{}"
    agent.ask("And now?")
    assert "call_1a" not in provider.last.prompt


def until_a_rebuild(agent, provider):
    def answer(got):
        number = len(provider.requests)
        return f"SUMMARY {number}" if got.model == "cheap" else Call("read", {"n": number}, id=f"call_{number:020}")

    provider.always(answer)
    agent.ask("Go")
    while "window_rebuilt" not in agent.send_results(f"{len(agent.steps)} " + "tide " * 300).flags:
        assert len(agent.steps) < 20
    return provider.last


def test_a_summary_outlasts_the_clearing_of_old_results(gateway, provider, one_agent):
    agent = one_agent(gateway(policy=SUMMARISING), tools=["read"])
    rebuilt = until_a_rebuild(agent, provider)
    for message in agent.history:
        if message["role"] == "tool" and message["tool_call_id"] not in rebuilt.prompt:
            message["content"] = "[cleared]"
    assert agent.send_results("ok").prefix == "append" and "SUMMARY" in provider.last.prompt


def test_a_sub_agents_rebuild_leaves_its_parents_alone(gateway, provider, one_agent):
    served = gateway(policy=SUMMARISING)
    parent, helper = one_agent(served, tools=["read"]), one_agent(served, tools=["read"], system="Review. " * 300)
    rebuilt = until_a_rebuild(parent, provider)
    helper.history = parent.history[:-1]
    assert "window_rebuilt" in helper.step().flags
    parent.send_results("ok")
    assert provider.last.prompt.startswith(rebuilt.prompt)


def test_a_summary_outlasts_the_clearing_of_results_that_have_no_ids(gateway, provider, one_agent):
    agent = one_agent(gateway(policy=SUMMARISING), tools=["read"])
    work(agent, provider)
    for message in agent.history:
        if message["role"] == "tool" and message["tool_call_id"] not in provider.last.prompt:
            message["content"] = "[cleared]"
    agent.ask("And now?")
    assert "SUMMARY" in provider.last.prompt and "[cleared]" not in provider.last.prompt
