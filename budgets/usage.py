"""The tokens that one model call used, counted the same way for every provider."""

from typing import NamedTuple


class Usage(NamedTuple):
    """Token counts. The first two are totals; the others are parts of them."""

    input_tokens: int = 0
    """Every prompt token, including those read from or written to the cache."""
    output_tokens: int = 0
    """Every generated token, including reasoning."""
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    cache_write_long_tokens: int = 0
    """The part of the writes that is kept for an hour or more, which costs more."""
    reasoning_tokens: int = 0
