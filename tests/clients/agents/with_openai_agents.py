import sys
from pathlib import Path

from agents import Agent, Runner, function_tool, set_default_openai_api


@function_tool
def read_note(name: str) -> str:
    """Reads one note."""
    return Path(name).read_text()


api, task = sys.argv[1:]
set_default_openai_api("chat_completions" if api == "chat" else "responses")
print(Runner.run_sync(Agent("reader", tools=[read_note]), task, max_turns=40).final_output)
