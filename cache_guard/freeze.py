"""Keeps a system prompt's timestamps and ids at their first values, and words a note with the current ones."""

from typing import NamedTuple

from xxhash import xxh3_64_hexdigest

from cache_guard.traits import BILLING_LINE
from cache_guard.volatile import encode, find_volatile, mask, substitute


class Frozen(NamedTuple):
    """What a conversation carries from turn to turn. It holds the prompt's text, so store it encrypted."""

    template: str
    first: list[str]
    told: list[str]
    """The values that the model believes are current."""


class Freezing(NamedTuple):
    texts: list[str]
    note: str
    """To add at the end of the history; empty if the model already knows the current values."""
    frozen: Frozen


def freeze(texts: list[str], earlier: Frozen | None) -> Freezing:
    """A prompt that changed in any other way has lost its cache anyhow, so it starts afresh."""
    encoded = [encode(text) for text in texts]
    found = [[] if text.startswith(BILLING_LINE) else find_volatile(text) for text in encoded]
    pairs = list(zip(encoded, found, strict=True))
    masked = [mask(text, places) for text, places in pairs if not text.startswith(BILLING_LINE)]
    template = xxh3_64_hexdigest(b"\0".join(masked))
    current = [text[place.start : place.end].decode() for text, places in pairs for place in places]
    if earlier is None or earlier.template != template or len(earlier.first) != len(current):
        return Freezing(texts, "", Frozen(template, current, current))
    first = iter(earlier.first)
    kept = [substitute(text, places, [next(first).encode() for _ in places]) for text, places in pairs]
    note = "" if current == earlier.told else _note(earlier, current)
    return Freezing([text.decode("utf-8", "surrogatepass") for text in kept], note, earlier._replace(told=current))


def _note(earlier: Frozen, current: list[str]) -> str:
    values = zip(earlier.first, earlier.told, current, strict=True)
    updates = dict.fromkeys(f'"{first}" is now "{now}"' for first, told, now in values if now != first or now != told)
    return f"[System prompt update: {'; '.join(updates)}. Carry on; this needs no reply.]"
