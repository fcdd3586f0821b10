from codecs import BOM_UTF8
from typing import TYPE_CHECKING

from gateway.config.root import Config
from gateway.dialects import exact_json
from gateway.dialects.document import Document, format_path
from gateway.dialects.resent import ResentBodies
from gateway.dialects.segments import Segment, Text
from gateway.dialects.view import ShapeError
from gateway.pipeline.exchange import Exchange
from gateway.pipeline.refusal import Refusal
from gateway.pipeline.request_body import read_decoded
from gateway.pipeline.stage import Stage

if TYPE_CHECKING:
    from gateway.services import Services

_SAMPLE = 4096
_NOT_TEXT = bytes(range(0x20)).translate(None, b"\a\b\t\n\v\f\r\x1b")  # terminals write those
_BINARY_SHARE = 0.1


class Validate(Stage):
    """Reads the body, and refuses what no provider could use or what the gateway could not police."""

    name = "validate"

    def __init__(self, services: "Services", config: Config) -> None:
        super().__init__(services, config)
        self._bodies = ResentBodies(config.limits.max_depth)

    async def on_request(self, exchange: Exchange) -> None:
        raw = (await read_decoded(exchange)).removeprefix(BOM_UTF8)
        if not raw or raw.isspace():
            raise Refusal("invalid_request", "The request body is empty. Send a JSON object.")
        try:
            body, loans = self._bodies.parse(raw, f"{exchange.dialect.name} {exchange.caller.tenant}")
            if not isinstance(body, dict):
                raise exact_json.JsonError("it is not a JSON object")
            request = exchange.dialect.view_of(Document(body, raw), exchange.inbound.path)
            request.loans = loans
            request.check_shape()
        except (exact_json.JsonError, ShapeError) as error:
            raise Refusal("invalid_request", f"The request body cannot be used: {error}.") from None
        exchange.request = request
        if request.in_background:
            message = "The gateway cannot police or bill a response made in the background. Leave `background` out."
            raise Refusal("unsupported_route", message)
        if exchange.dialect.conversational and (messages := request.messages) and messages[-1].role == "user":
            self._check_input(exchange, messages[-1])

    def _check_input(self, exchange: Exchange, message: Segment) -> None:
        rules = exchange.policy.validation
        if _is_empty(message):
            _act(exchange, rules.empty, "empty_input", message, "is empty. Send some text.")
        elif any(map(_is_binary, message.texts)):
            _act(exchange, rules.binary, "binary_input", message, "is binary data. Send text, or attach it as a file.")
        elif rules.language_rule and (allowed := rules.language_rule.breach(_words_of(message))):
            _act(exchange, rules.other_language, "other_language", message, f"must be in one of {allowed}.")


def _act(exchange: Exchange, action: str, flag: str, message: Segment, cause: str) -> None:
    if action != "off":
        exchange.flag(flag, message.path)
    if action == "block":
        exchange.refuse(Refusal("invalid_request", f"The user's message, `{format_path(message.path)}`, {cause}"))


def _words_of(message: Segment) -> str:
    return "\n".join(text.value for text in message.texts if text.channel == "user")


def _is_empty(message: Segment) -> bool:
    for text in message.texts:
        if text.value and not text.value.isspace():
            return False
    if message.texts:
        return not message.content.media
    # A block of a kind that the gateway does not know is still content.
    return not (message.value.get("content") or message.value.get("parts"))


def _is_binary(text: Text) -> bool:
    sample = text.value[:_SAMPLE] if text.channel == "user" else ""
    data = exact_json.encode(sample)
    odd = len(data) - len(data.translate(None, _NOT_TEXT)) + sample.count("\ufffd")
    return odd > max(_BINARY_SHARE * len(sample), 2)
