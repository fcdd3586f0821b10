"""The request for a stage's own model call."""

from typing import Any

from gateway.dialects.chat import CHAT
from gateway.dialects.dialect import Api, Dialect
from gateway.dialects.document import Document
from gateway.dialects.gemini import GEMINI
from gateway.dialects.messages import MESSAGES
from gateway.dialects.view import RequestView


def question(api: Api, model: str, instructions: str, text: str, max_tokens: int) -> tuple[Dialect, RequestView]:
    dialect: Dialect
    body: dict[str, Any]
    if api == "gemini":
        dialect, body = GEMINI, {"systemInstruction": {"parts": [{"text": instructions}]}}
    elif api == "anthropic":
        dialect, body = MESSAGES, {"model": model, "system": instructions}
    else:
        dialect, body = CHAT, {"model": model, "messages": [{"role": "system", "content": instructions}]}
    request = dialect.view(Document(body), model if api == "gemini" else "")
    request.append_messages([request.note(text)])
    request.set_max_output_tokens(max_tokens, old_name=True)  # `thinking` renames it where the model needs that
    return dialect, request
