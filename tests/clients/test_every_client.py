"""Each client, unchanged but for its base URL: a healthy run is left alone, and a budget ends an endless one."""

import itertools
import json
from functools import partial

import pytest

from budgets.usage import Usage
from gateway.demo.provider import Reasoning, Reply
from tests.clients.journal import UNPRICED, each, flags, runs_of
from tests.clients.programs import NOTES, ClaudeCode, Codex, Script

SCRIPTS = {
    "with_openai_agents.py": ("responses", "chat"),
    "with_langgraph.py": ("responses", "chat"),
    "with_pydantic_ai.py": ("responses", "messages"),
    "with_openai.mjs": ("responses", "chat"),
}
CLIENTS = {"claude-code": ClaudeCode, "codex": Codex} | {
    f"{name}-{api}": partial(Script, name=name, api=api) for name, apis in SCRIPTS.items() for api in apis
}
pytestmark = pytest.mark.parametrize("make", CLIENTS.values(), ids=CLIENTS)


def echoed_calls(request):
    for item in request.history:
        if item.get("type") == "custom_tool_call":
            yield item["name"], item["input"]
        elif item.get("type") == "function_call":
            yield item["name"], json.loads(item["arguments"])
        elif isinstance(blocks := item.get("content"), list):
            yield from ((block["name"], block["input"]) for block in blocks if block["type"] == "tool_use")
        for call in item.get("tool_calls", ()):
            yield call["function"]["name"], json.loads(call["function"]["arguments"])


def test_twenty_steps_pass_untouched_under_the_built_in_policy(provider, gateway, tmp_path, make):
    started = gateway()
    client = make(tmp_path, started.url)
    calls = [client.read(number) for number in range(NOTES)]
    provider.script(*(Reply(Reasoning("One more."), "Reading.", call) for call in calls), "All tides are at six.")

    ended = client.run()

    assert ended.status == 0 and "All tides are at six." in ended.output, ended.output
    assert list(echoed_calls(provider.last)) == [(call.name, call.arguments) for call in calls]
    for number, result in zip(range(NOTES), provider.last.tool_results, strict=True):
        assert f"High tide {number} is at six." in result
    [steps] = runs_of(started)
    assert each("status", steps) == [200] * 20
    assert each("prefix", steps) == ["new"] + ["append"] * 19
    assert flags(steps) <= UNPRICED


def test_a_dollar_budget_lets_it_work_and_then_stops_it(provider, gateway, tmp_path, make):
    budget = 1 if make in (ClaudeCode, Codex) else 0.2
    started = gateway(policy={"budgets": {"run": {"max_usd": budget}}})
    client = make(tmp_path, started.url)
    numbers = itertools.count()

    def endless(request):
        # Small models must write a lot to spend the budget, but LangChain's default cannot write more than 4,096.
        is_brief = make is Codex or request.model.startswith(("claude", "gpt-3.5"))
        tokens = min(4000 if is_brief else 30_000, request.output_limit or 30_000)
        return Reply(client.read(next(numbers) % NOTES), usage=Usage(output_tokens=tokens))

    provider.always(endless)

    ended = client.run()

    assert ended.status != 0 and "budgets.run.max_usd" in ended.output, ended.output
    [steps] = runs_of(started)
    assert len(provider.requests) >= 3
    assert each("error", steps) == [None] * len(provider.requests) + ["cost_budget"]
    assert budget / 2 < sum(each("cost_usd", steps)) <= budget
