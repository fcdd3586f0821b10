import sys
from pathlib import Path

from langchain_openai import ChatOpenAI
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition


def read_note(name: str) -> str:
    """Reads one note."""
    return Path(name).read_text()


api, task = sys.argv[1:]
model = ChatOpenAI(use_responses_api=api == "responses", streaming=True).bind_tools([read_note])
graph = StateGraph(MessagesState)
graph.add_node("model", lambda state: {"messages": [model.invoke(state["messages"])]})
graph.add_node("tools", ToolNode([read_note]))
graph.add_edge(START, "model").add_edge("tools", "model").add_conditional_edges("model", tools_condition)
print(graph.compile().invoke({"messages": [("user", task)]}, {"recursion_limit": 80})["messages"][-1].text)
