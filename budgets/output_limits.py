"""How much a model writes at most when a request sets no limit. Providers refuse a limit above it."""

from fnmatch import fnmatchcase
from functools import lru_cache

LONGEST_OUTPUT = 128_000
"""What is assumed of a model that is not listed."""
WIDELY_ACCEPTED_OUTPUT = 8192
"""The highest limit to write into a request for a model that is not listed."""

_LIMITS = {
    "gpt-4o-2024-05-13": 4096,
    "*gpt-4o*": 16_384,
    "gpt-4.1*": 32_768,
    "gpt-[34]*": 4096,
    "gpt-*-chat*": 16_384,
    "gpt-5-pro*": 272_000,
    "gpt-[5-9]*": 128_000,
    "o1-mini*": 65_536,
    "o[134]*": 100_000,
    "gemini-1*": 8192,
    "gemini-2.0*": 8192,
    "gemini-*": 65_536,
}


@lru_cache(1024)
def output_limit(model: str) -> int | None:
    name = model.lower().rpartition("/")[2].removeprefix("ft:")
    return next((limit for glob, limit in _LIMITS.items() if fnmatchcase(name, glob)), None)
