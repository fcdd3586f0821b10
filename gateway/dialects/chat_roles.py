from typing import Any


def role_of(message: dict[str, Any]) -> str:
    """Ollama names the role in each chunk of a stream, and the OpenAI SDK's stream helper joins them all."""
    role: str = message["role"]
    return role if role.replace("assistant", "") or not role else "assistant"
