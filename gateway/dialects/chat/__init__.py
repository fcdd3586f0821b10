"""OpenAI Chat Completions."""

from gateway.dialects.chat.reader import ChatReader
from gateway.dialects.chat.view import ChatView
from gateway.dialects.dialect import OpenAIDialect


class Chat(OpenAIDialect):
    name = "chat"
    path = "/v1/chat/completions"
    view = ChatView
    reader = ChatReader


CHAT = Chat()
