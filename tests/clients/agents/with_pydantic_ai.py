import sys
from pathlib import Path

from pydantic_ai import Agent

MODELS = {"responses": "openai-responses:gpt-5-mini", "messages": "anthropic:claude-sonnet-5-5"}


def read_note(name: str) -> str:
    """Reads one note."""
    return Path(name).read_text()


api, task = sys.argv[1:]
print(Agent(MODELS[api], tools=[read_note]).run_sync(task).output)
