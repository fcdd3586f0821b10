"""What the reply stages share: telling the model what was wrong, and asking it again."""

from collections.abc import Mapping
from contextlib import suppress
from operator import attrgetter

from gateway.dialects.dialect import UNREADABLE
from gateway.dialects.echo import echo
from gateway.dialects.reply import Part, Reply
from gateway.dialects.translation.chat_quirks import with_reasoning
from gateway.pipeline.attempt import Attempt
from gateway.pipeline.exchange import Exchange
from gateway.pipeline.stage import AskAgain
from gateway.stages.mask import without_restored

_TO_BE_CONTINUED = ("pause_turn", "compaction", "CONTINUATION")  # not `server_timeout`: agents take that for the end
_choice_of = attrgetter("choice")


def final_choices(reply: Reply) -> list[int]:
    """Those of a reply's choices that are a final answer. Nearly every reply has one choice."""
    if reply.finish_reason in _TO_BE_CONTINUED:
        return []
    if not reply.calls and not any(map(_choice_of, reply.parts)):
        return [0]
    return sorted({0, *map(_choice_of, reply.parts)}.difference(map(_choice_of, reply.standing_calls)))


def ask_again(exchange: Exchange, attempt: Attempt, retries: int, errors: Mapping[Part, str], note: str) -> str:
    """Raises `AskAgain` while the running stage has retries left. Then it returns words for the refusal."""
    request, details = exchange.request, exchange.details.setdefault(exchange.stage, {})
    used = details.get("corrections", 0)
    # Several choices have no one turn to answer, and a stored conversation would get the request's input twice.
    if used < retries and not exchange.observing and request.choices == 1 and not request.stored_conversation:
        details["corrections"] = used + 1
        errors = {call: without_restored(exchange, error) for call, error in errors.items()}
        with suppress(*UNREADABLE):  # a reply that cannot be written back is refused as it is
            messages = echo(exchange.dialect, request, attempt.reply, errors, without_restored(exchange, note))
            if "missing_reasoning" in attempt.target.refused and exchange.dialect.name == "chat":
                messages = list(map(with_reasoning, messages))
            raise AskAgain(messages)
    return f", after {used + 1} attempts" if used else ""
