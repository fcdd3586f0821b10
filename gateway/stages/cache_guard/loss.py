"""What a miss costs."""

from budgets.rates import Price, nano_ceiling


def cost_of_missing(tokens: int, price: Price, input_tokens: int) -> int:
    """Nano-dollars between writing these tokens to the cache again and reading them from it."""
    rates = price.rates(input_tokens)
    return nano_ceiling(tokens * max(0, max(rates.input, rates.cache_write) - rates.cache_read))
