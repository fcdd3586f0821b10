"""The stage that protects the prompt cache."""

from gateway.stages.cache_guard.stage import CacheGuard

__all__ = ["CacheGuard"]
