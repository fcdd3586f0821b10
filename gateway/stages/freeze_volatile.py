from cache_guard.freeze import NOTE_OPENING, Frozen, freeze, note_for, timeless_name
from gateway.config.policy import Policy
from gateway.dialects import exact_json
from gateway.pipeline.attempt import Attempt
from gateway.pipeline.exchange import Exchange
from gateway.pipeline.stage import Stage


class FreezeVolatile(Stage):
    """Keeps the system prompt's first timestamps and ids. It precedes translation, as its note does on later turns."""

    name = "freeze_volatile"

    def applies(self, policy: Policy) -> bool:
        return policy.cache.freeze_volatile and policy.mode != "observe"

    async def on_attempt(self, exchange: Exchange, attempt: Attempt) -> None:
        request, identity = attempt.request, exchange.identity
        if exchange.observing or (request.messages and request.messages[-1].role == "assistant"):
            return  # no note could be added; it would cut a prefill off from the answer
        texts = [text for segment in request.system for text in segment.texts]
        # Other values than the time of day may be those of another person, whose conversation went alike.
        prompt = exchange.recall(self.name) if identity.is_proven else None
        prompt = prompt or timeless_name([segment.value for segment in exchange.request.system])
        kept = exchange.edits.recall(name := f"frozen {identity.branch} {prompt}")
        freezing = freeze([text.value for text in texts], Frozen(*kept) if kept else None)
        exchange.remember(self.name, prompt if freezing.frozen.values else None)
        if freezing.frozen.values and [*freezing.frozen] != kept:
            exchange.edits.keep(name, [*freezing.frozen])
        request.set_texts({text: new for text, new in zip(texts, freezing.texts, strict=True) if new != text.value})
        if freezing.updates:
            attempt.scratch[self.name] = True
            attempt.details[self.name] = {"frozen_values": len(freezing.updates)}
        if kept:
            note, last = note_for(freezing.updates), _last_note(exchange)
            if (freezing.updates or last) and last != request.note(note):
                exchange.edits.note(note, attempt)


def _last_note(exchange: Exchange) -> object:
    """Read from the history itself, so that a regenerated or compacted turn is told again."""
    edits = exchange.edits
    added = (each for message in reversed(exchange.request.messages) for each in edits.inserted_after(message)[::-1])
    return next((message for message in added if NOTE_OPENING in exact_json.dumps_text(message)), None)
