"""The stages that protect the prompt cache."""

from gateway.stages.cache_guard.freeze import FreezeVolatile
from gateway.stages.cache_guard.stage import CacheGuard

__all__ = ["CacheGuard", "FreezeVolatile"]
