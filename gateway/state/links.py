"""The names under which a turn is stored, such that the next request of its branch can work them out again."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from gateway.dialects import exact_json
from gateway.dialects.reply import Reply
from gateway.dialects.segments import Segment, canonical_arguments, digest_of

_UNIQUE_ID_LENGTH = 16  # hosted providers' ids are longer; `call_1` and its like come back in every run
_DISTINCTIVE_TEXT_LENGTH = 200


@dataclass(slots=True)
class Signature:
    """Of a reply, blind to what clients change when they echo it."""

    digest: str
    unique: bool
    """No other reply has it."""
    distinctive: bool


class Echo(NamedTuple):
    """An assistant turn inside a request."""

    start: int
    signatures: list[Signature]


def digest_text(text: str) -> str:
    return digest_of(exact_json.encode(text)).hex()


def digest_arguments(arguments: str) -> str:
    return digest_of(exact_json.dumps(canonical_arguments(arguments), sort_keys=True)).hex()


def is_unique_id(call_id: str) -> bool:
    return len(call_id) >= _UNIQUE_ID_LENGTH and not call_id.startswith("functions.")  # Kimi counts from zero


def reply_signatures(reply: Reply) -> list[Signature]:
    """The last call's, then the first's: clients that put each result right after its call echo them apart."""
    if calls := reply.calls:
        ends = dict.fromkeys((calls[-1], calls[0]))
        return [_of_call(each, call.signature, call.name, call.final_text) for call in ends for each in call.ids]
    if reply.finish_reason in ("pause_turn", "server_timeout") and reply.hosted_call:
        return [_of_hosted_call(reply.hosted_call)]
    return [_of_text([part.final_text for part in reply.parts if part.kind == "text" and part.choice == 0])]


def echoes(messages: Sequence[Segment], limit: int) -> list[Echo]:
    """The last assistant turns, newest first. One at the very end is a prefill, unless the provider paused it."""
    found: list[Echo] = []
    end = len(messages)
    while end and messages[end - 1].role == "assistant" and not messages[end - 1].content.hosted_call:
        end -= 1
    while len(found) < limit:
        while end and messages[end - 1].role != "assistant":
            end -= 1
        start = end
        while start and messages[start - 1].role == "assistant":
            start -= 1
        if start == end:
            break
        found.append(Echo(start, _echo_signatures(messages[start:end], is_last=end == len(messages))))
        end = start
    return found


def _echo_signatures(turn: Sequence[Segment], is_last: bool) -> list[Signature]:
    if calls := [call for segment in turn for call in segment.calls]:
        ends = dict.fromkeys((calls[-1], calls[0]))
        return [_of_call(call.id, call.signature, call.name, call.arguments) for call in ends]
    paused = [_of_hosted_call(each.content.hosted_call) for each in turn if each.content.hosted_call][-1:]
    return paused if is_last else [_of_text([text.value for segment in turn for text in segment.texts]), *paused]


def _of_hosted_call(call_id: str) -> Signature:
    return _of_call(call_id, "", call_id, "")


def _of_call(call_id: str, thought_signature: str, name: str, arguments: str) -> Signature:
    if is_unique_id(call_id):
        return Signature(digest_text(f"id {call_id}"), True, True)
    # Clients invent ids where the provider gave none, so these play no part.
    digest = digest_text(f"call {name} {digest_arguments(arguments)} {thought_signature}")
    return Signature(digest, False, len(thought_signature) >= 4 * _UNIQUE_ID_LENGTH)


def _of_text(texts: list[str]) -> Signature:
    text = "".join(texts).strip()
    return Signature(digest_text(f"text {text}"), False, len(text) >= _DISTINCTIVE_TEXT_LENGTH)
