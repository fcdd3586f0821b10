"""A Chat reply's token counts, under the names that different servers give them."""

from typing import Any

from budgets.usage import Usage
from gateway.dialects.dialect import count, reconciled
from gateway.dialects.document import dig

_OTHER_READS = ("prompt_cache_hit_tokens", "cached_tokens", "cache_read_input_tokens")  # DeepSeek, Kimi, Databricks
_OTHER_WRITES = "cache_creation_input_tokens"  # Databricks, and in the details DashScope
_OTHER_NAMES = frozenset((*_OTHER_READS, _OTHER_WRITES))


def usage_in(body: dict[str, Any]) -> Any:
    """Kimi ends a stream with the usage inside the choice."""
    return body.get("usage") or dig(body, "choices", 0, "usage")


def read_usage(usage: Any) -> Usage:
    if type(usage) is not dict:
        return Usage()
    details = usage.get("prompt_tokens_details")
    read, written = count(details, "cached_tokens"), count(details, "cache_write_tokens")
    if not _OTHER_NAMES.isdisjoint(usage):
        for name in _OTHER_READS:
            read = read or count(usage, name)
        written = written or count(usage, _OTHER_WRITES)
    written = written or count(details, _OTHER_WRITES)
    counted = Usage(
        input_tokens=count(usage, "prompt_tokens"),
        output_tokens=count(usage, "completion_tokens"),
        cache_read_tokens=read,
        cache_write_tokens=written,
        cache_write_long_tokens=written and count(details, "cache_write_tokens_details", "ttl_1h_tokens"),
        reasoning_tokens=count(usage, "completion_tokens_details", "reasoning_tokens"),
    )
    return reconciled(counted, count(usage, "total_tokens"))
