"""Keeps a system prompt's timestamps and ids at their first values, and words a note with the current ones."""

import re
from typing import Any, NamedTuple

from xxhash import xxh3_64_hexdigest

from cache_guard.traits import BILLING_LINE, content_of
from cache_guard.volatile import encode, find_volatile, mask, substitute

NOTE_OPENING = "[System prompt update: "

_TIME_OF_DAY = re.compile(rb"\d\d?:\d\d(?::\d\d(?:[.,]\d{1,9})?)?(?: ?[AaPp][Mm]\b)?")


class Frozen(NamedTuple):
    """What a conversation carries from turn to turn. It holds the prompt's text, so store it encrypted."""

    template: str
    values: list[str]


class Freezing(NamedTuple):
    texts: list[str]
    updates: list[tuple[str, str]]
    """Each value that was kept, with its current one."""
    frozen: Frozen


def freeze(texts: list[str], earlier: Frozen | None) -> Freezing:
    """A prompt that changed in any other way has lost its cache anyhow, so it starts afresh."""
    encoded = [encode(text) for text in texts]
    found = [[] if text.startswith(BILLING_LINE) else find_volatile(text) for text in encoded]
    pairs = list(zip(encoded, found, strict=True))
    masked = [mask(text, places) for text, places in pairs if not text.startswith(BILLING_LINE)]
    template = xxh3_64_hexdigest(b"\0".join(masked))
    current = [text[place.start : place.end].decode() for text, places in pairs for place in places]
    if earlier is None or earlier.template != template or len(earlier.values) != len(current):
        return Freezing(texts, [], Frozen(template, current))
    first = iter(earlier.values)
    kept = [substitute(text, places, [next(first).encode() for _ in places]) for text, places in pairs]
    updates = dict.fromkeys(pair for pair in zip(earlier.values, current, strict=True) if pair[0] != pair[1])
    return Freezing([text.decode("utf-8", "surrogatepass") for text in kept], list(updates), earlier)


def timeless_name(blocks: list[Any]) -> str:
    """A digest of a system prompt that is blind to times of day alone. A date or an id may tell whom it is about."""
    return xxh3_64_hexdigest(_TIME_OF_DAY.sub(b"", b"\0".join(content_of(block)[0] for block in blocks)))


def note_for(updates: list[tuple[str, str]]) -> str:
    """What to tell the model at the end of the history. With no updates, it withdraws an earlier note."""
    changes = "; ".join(f'"{first}" is now "{current}"' for first, current in updates)
    return f"{NOTE_OPENING}{changes or 'its values are current as written'}. This needs no reply.]"
