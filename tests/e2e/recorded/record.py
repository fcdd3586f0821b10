"""Records healthy runs of real agent frameworks against the scripted provider.

    pip install openai-agents langchain langchain-openai langchain-anthropic pydantic-ai-slim
    python -m tests.e2e.recorded.record

Each run has two tool steps (one parallel), a sub-agent with its own prompt and tools, an answer, and a second question.
"""

import asyncio
import json
import os
from pathlib import Path

from gateway.demo.provider import Call, Provider, Reasoning, Reply

INSTRUCTIONS = "You plan boat trips. Check the tides before you answer."
HELPER = "You look up one harbour."
QUESTIONS = ["When can we leave Brest?", "And the day after?"]


def tides(harbour: str, days: float) -> str:
    """Gives the high tides of a harbour."""
    return f"High tide at {harbour} is at 06:{int(days * 10):02}."


def depth(harbour: str) -> str:
    """Gives the depth of a harbour."""
    return f"{harbour} is 12 m deep."


def script():
    return [
        Reply(Reasoning("Tides first."), "Checking.", Call("tides", '{"harbour":"L\\u00fcbeck",  "days":1.50}')),
        Reply(Call("tides", {"days": 2, "harbour": "Brest"}), Call("tides", {"harbour": "Roscoff", "days": 3})),
        Call("delegate", {"task": "How deep is Brest?"}),
        Call("depth", {"harbour": "Brest"}),
        "Twelve metres.",
        Reply(Reasoning("That is enough."), "Leave at six."),
        Call("tides", {"harbour": "Brest", "days": 4}),
        "Leave at seven.",
    ]


async def openai_agents(url, api):
    import agents
    from openai import AsyncOpenAI

    kind = agents.OpenAIResponsesModel if api == "responses" else agents.OpenAIChatCompletionsModel
    model = kind("gpt-5-mini", AsyncOpenAI(base_url=f"{url}/v1"))
    helper = agents.Agent("helper", instructions=HELPER, model=model, tools=[agents.function_tool(depth)])

    async def delegate(task: str) -> str:
        """Hands a task to a helper."""
        return (await agents.Runner.run(helper, task)).final_output

    tools = [agents.function_tool(tides), agents.function_tool(delegate)]
    planner, history = agents.Agent("planner", instructions=INSTRUCTIONS, model=model, tools=tools), []
    for question in QUESTIONS:
        history = (await agents.Runner.run(planner, [*history, {"role": "user", "content": question}])).to_input_list()


async def langgraph(url, api):
    from langchain.agents import create_agent
    from langchain_anthropic import ChatAnthropic
    from langchain_anthropic.middleware import AnthropicPromptCachingMiddleware
    from langchain_openai import ChatOpenAI

    if api == "messages":
        model, middleware = ChatAnthropic(model="claude-sonnet-4-5", base_url=url), [AnthropicPromptCachingMiddleware()]
    else:
        model = ChatOpenAI(model="gpt-5-mini", base_url=f"{url}/v1", use_responses_api=api == "responses")
        middleware = []
    helper = create_agent(model, [depth], system_prompt=HELPER)

    async def delegate(task: str) -> str:
        """Hands a task to a helper."""
        return (await helper.ainvoke({"messages": [("user", task)]}))["messages"][-1].text

    planner, history = create_agent(model, [tides, delegate], system_prompt=INSTRUCTIONS, middleware=middleware), []
    for question in QUESTIONS:
        history = (await planner.ainvoke({"messages": [*history, ("user", question)]}))["messages"]


async def pydantic_ai(url, api):
    from pydantic_ai import Agent
    from pydantic_ai.models.anthropic import AnthropicModel
    from pydantic_ai.models.google import GoogleModel
    from pydantic_ai.models.openai import OpenAIChatModel, OpenAIResponsesModel
    from pydantic_ai.providers.anthropic import AnthropicProvider
    from pydantic_ai.providers.google import GoogleProvider
    from pydantic_ai.providers.openai import OpenAIProvider

    if api == "messages":
        caching = {f"anthropic_cache_{part}": True for part in ("instructions", "tool_definitions", "messages")}
        model = AnthropicModel("claude-sonnet-4-5", provider=AnthropicProvider(base_url=url), settings=caching)
    elif api == "gemini":
        model = GoogleModel("gemini-2.5-flash", provider=GoogleProvider(api_key="made-up", base_url=url))
    else:
        kind = OpenAIResponsesModel if api == "responses" else OpenAIChatModel
        model = kind("gpt-5-mini", provider=OpenAIProvider(base_url=f"{url}/v1"))
    helper = Agent(model, instructions=HELPER, tools=[depth])

    async def delegate(task: str) -> str:
        """Hands a task to a helper."""
        return (await helper.run(task)).output

    planner, history = Agent(model, instructions=INSTRUCTIONS, tools=[tides, delegate]), []
    for question in QUESTIONS:
        history = (await planner.run(question, message_history=history)).all_messages()


async def record(framework, api):
    with Provider() as provider:
        provider.script(*script())
        await framework(provider.url, api)
        rows = [
            {"url": each.path + (each.query and f"?{each.query}"), "body": each.json, "reply": each.sent.decode()}
            for each in provider.requests
        ]
    assert len(rows) == len(script()), f"{framework.__name__} on {api} made {len(rows)} calls"
    lines = "".join(json.dumps(row, separators=(",", ":")) + "\n" for row in rows)
    Path(__file__).with_name(f"{framework.__name__}-{api}.jsonl").write_text(lines)


async def main():
    os.environ.update(OPENAI_AGENTS_DISABLE_TRACING="1", LANGSMITH_TRACING="false")
    os.environ.update(OPENAI_API_KEY="made-up", ANTHROPIC_API_KEY="made-up")
    for api in ("chat", "responses"):
        await record(openai_agents, api)
    for api in ("chat", "responses", "messages"):
        await record(langgraph, api)
    for api in ("chat", "responses", "messages", "gemini"):
        await record(pydantic_ai, api)


if __name__ == "__main__":
    asyncio.run(main())
