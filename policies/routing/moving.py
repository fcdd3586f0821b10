"""Whether a conversation should leave the model that holds its prompt cache."""

from typing import NamedTuple

EXPECTED_STEPS = 3
EXPECTED_OUTPUT_TOKENS = 500
"""What a move is weighed over: a short run, since the next one may be routed back."""


class Tariff(NamedTuple):
    """The price of one token, in any unit."""

    input: float
    output: float
    cache_read: float
    cache_write: float


def should_stay(current: Tariff, proposed: Tariff, cached_tokens: int) -> bool:
    """True if `proposed` is the cheaper model, but would not earn back the cache that the move throws away.

    A move to a dearer model is made for quality, so its cost is no reason to stay.
    """
    if proposed.input + proposed.output > current.input + current.output:
        return False
    staying = EXPECTED_STEPS * _step(current, cached_tokens)
    rewriting = cached_tokens * (proposed.cache_write - proposed.cache_read)
    return staying < EXPECTED_STEPS * _step(proposed, cached_tokens) + rewriting


def _step(tariff: Tariff, cached_tokens: int) -> float:
    return cached_tokens * tariff.cache_read + EXPECTED_OUTPUT_TOKENS * tariff.output
