"""The pairs of dialects that translate."""

from collections.abc import Callable, Collection
from typing import Any, NamedTuple

from gateway.dialects.chat import CHAT
from gateway.dialects.dialect import Dialect
from gateway.dialects.messages import MESSAGES
from gateway.dialects.translation import chat_to_messages, messages_to_chat, responses_to_chat
from gateway.dialects.translation.base import Translator
from gateway.dialects.translation.carrying import Carried, Untranslatable
from gateway.dialects.translation.chat_from_messages import ChatFromMessages
from gateway.dialects.translation.messages_from_chat import MessagesFromChat
from gateway.dialects.translation.responses_from_chat import ResponsesFromChat
from gateway.dialects.view import RequestView


class Bridge(NamedTuple):
    target: Dialect
    request: Callable[[dict[str, Any]], Carried]
    replies: Callable[[dict[str, Any]], Translator]


BRIDGES = {
    "messages": Bridge(CHAT, messages_to_chat.translate, MessagesFromChat),
    "responses": Bridge(CHAT, responses_to_chat.translate, ResponsesFromChat),
    "chat": Bridge(MESSAGES, chat_to_messages.translate, ChatFromMessages),
}


def reachable(client: str, spoken: Collection[str]) -> bool:
    """Whether a client of this dialect can be served by a provider that speaks those."""
    return client in spoken or (client in BRIDGES and BRIDGES[client].target.name in spoken)


def carry(client: Dialect, request: RequestView) -> Carried:
    """Raises `Untranslatable`."""
    try:
        return BRIDGES[client.name].request(request.body)
    except (TypeError, AttributeError, KeyError, ValueError) as error:
        if isinstance(error, Untranslatable):
            raise
        raise Untranslatable("a_field_of_the_wrong_type") from error


def can_carry(client: Dialect, request: RequestView) -> bool:
    try:
        carry(client, request)
    except Untranslatable:
        return False
    return True
