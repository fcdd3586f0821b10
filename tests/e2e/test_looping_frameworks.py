"""Real agent frameworks, changed only in their base URL, with a model that retries a failing tool for ever."""

import itertools

import pytest

from gateway.demo.provider import Call
from tests.support.waiting import eventually

MODEL, TASK = "gpt-5-mini", "Where is order 1042?"


def lookup(query: str) -> str:
    """Finds an order."""
    return "Error: the order service is down"


async def openai_agents():
    from agents import Agent, Runner, function_tool
    from agents.models.openai_responses import OpenAIResponsesModel
    from openai import AsyncOpenAI

    async with AsyncOpenAI() as client:
        agent = Agent("support", model=OpenAIResponsesModel(MODEL, client), tools=[function_tool(lookup)])
        await Runner.run(agent, TASK, max_turns=38)


async def langgraph():
    from langchain_openai import ChatOpenAI
    from langgraph.graph import START, MessagesState, StateGraph
    from langgraph.prebuilt import ToolNode, tools_condition

    model = ChatOpenAI(model=MODEL).bind_tools([lookup])
    graph = StateGraph(MessagesState)
    graph.add_node("model", lambda state: {"messages": [model.invoke(state["messages"])]})
    graph.add_node("tools", ToolNode([lookup]))
    graph.add_edge(START, "model").add_edge("tools", "model").add_conditional_edges("model", tools_condition)
    graph.compile().invoke({"messages": [("user", TASK)]}, {"recursion_limit": 76})


async def pydantic_ai():
    from pydantic_ai import Agent

    await Agent("anthropic:claude-sonnet-5-5", tools=[lookup]).run(TASK)


@pytest.mark.parametrize("framework", [openai_agents, langgraph, pydantic_ai])
async def test_a_looping_agent_stops_with_the_gateways_message(provider, gateway, monkeypatch, framework):
    spellings = itertools.cycle(["order 1042", "Order  1042", " ORDER 1042"])
    provider.always(lambda _: Call("lookup", {"query": next(spellings)}))
    started = gateway(policy={"budgets": {"run": {"max_repeats": 3}}})
    for api, path in (("OPENAI", "/v1"), ("ANTHROPIC", "")):
        monkeypatch.setenv(f"{api}_BASE_URL", started.url + path)
        monkeypatch.setenv(f"{api}_API_KEY", "sk-caller")
    monkeypatch.delenv("OPENAI_API_BASE", raising=False)

    with pytest.raises(Exception, match="the same `lookup` call got the same error 4 times"):
        await framework()

    assert len(provider.requests) == 4
    assert eventually(lambda: (count := started.metric("tidegate_requests_total")) >= 5 and count) == 5
