"""Compares the cached tokens that a prefix should give with those that the provider reports."""

from collections.abc import Callable
from enum import StrEnum
from functools import lru_cache
from typing import NamedTuple

from cache_guard.causes import Diagnosis, tokens_in

_ENOUGH = 0.7
"""The share of the expected tokens that counts as a hit: they are an estimate, and caches keep whole blocks."""

_ANTHROPIC_MINIMUMS = (
    (("opus-4-5", "opus-4-6", "haiku-4-5"), 4096),
    (("opus-4-7", "3-5-haiku", "3-haiku"), 2048),
    (("opus-5", "fable", "mythos", "sonnet-5-", "haiku-5"), 512),
)


class Outcome(StrEnum):
    HIT = "hit"
    COLD = "cold"
    """Nothing was sent before, so nothing could be cached."""
    MUTATION = "mutation"
    EXPIRED = "expired"
    BELOW_MINIMUM = "below_minimum"
    NO_BREAKPOINT = "no_breakpoint"
    PROVIDER_MISS = "provider_miss"


ADVICE = {
    Outcome.EXPIRED: "The cache expired between the two turns; ask for a longer lifetime if such pauses are common.",
    Outcome.BELOW_MINIMUM: "The repeated part of the prompt is shorter than the least that this model caches.",
    Outcome.NO_BREAKPOINT: "Only what precedes a marker is cached; send cache_control, or set cache.breakpoints: auto.",
    Outcome.PROVIDER_MISS: "The prefix was intact and fresh, so the miss is on the provider's side.",
}


class Terms(NamedTuple):
    """How a provider caches one request."""

    minimum_tokens: int = 1024
    lifetime_seconds: int = 300
    marked_share: float = 1.0
    """Where caching needs a marker: how much of the prompt comes before the last one."""


class Comparison(NamedTuple):
    outcome: Outcome
    expected_tokens: int
    reported_tokens: int
    lost_tokens: int = 0


@lru_cache(maxsize=256)
def minimum_tokens(model: str) -> int:
    """The shortest prefix that a hosted model caches."""
    name = model.lower().replace(".", "-")
    if "gemini" in name:
        return 2048 if "gemini-2" in name else 4096
    return next((least for names, least in _ANTHROPIC_MINIMUMS if any(part in name for part in names)), 1024)


def compare(
    diagnosis: Diagnosis,
    find_terms: Callable[[], Terms],
    *,
    size: int,
    input_tokens: int,
    cached_tokens: int,
    idle_seconds: float,
) -> Comparison:
    """`size` and `input_tokens` measure the whole prompt; `idle_seconds` is the time since the turn before."""
    kept = min(input_tokens, tokens_in(diagnosis.kept_size, size, input_tokens))
    if diagnosis.mutation:
        # The provider may still hold the changed prompt, from another conversation or an earlier turn.
        lost = min(tokens_in(diagnosis.mutation.lost_size, size, input_tokens), max(0, input_tokens - cached_tokens))
        return Comparison(Outcome.MUTATION, kept if kept >= find_terms().minimum_tokens else 0, cached_tokens, lost)
    if cached_tokens and cached_tokens >= kept * _ENOUGH:
        return Comparison(Outcome.HIT, kept, cached_tokens)
    if not kept:
        return Comparison(Outcome.COLD, 0, 0)
    terms = find_terms()
    if kept < terms.minimum_tokens:
        return Comparison(Outcome.BELOW_MINIMUM, 0, cached_tokens)
    outcome = Outcome.EXPIRED if idle_seconds > terms.lifetime_seconds else Outcome.PROVIDER_MISS
    if terms.marked_share * input_tokens < kept * _ENOUGH:
        outcome = Outcome.NO_BREAKPOINT
    return Comparison(outcome, kept, cached_tokens, kept - cached_tokens)
