"""The order in which a key first sent each set of tools, shared between replicas."""

from collections import OrderedDict

import orjson

from budgets.storage.errors import StateUnavailable
from cache_guard.fingerprint import FORMAT, Section, Trace
from gateway.state.links import digest_text
from gateway.state.store import Store

_LIFETIME_SECONDS = 24 * 3600
_TRUSTED_SECONDS = 600
"""How long a worker goes by its own copy, which spares most first turns a trip to the store."""
_COPIES = 512


class ToolOrders:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._copies: OrderedDict[str, tuple[float, Trace]] = OrderedDict()

    async def first_seen(self, tenant: str, tools: Section, now: float) -> Trace:
        members = "".join(sorted([each.record for each in tools.traits]))
        key = f"tool-order:{FORMAT}:{tenant}:{digest_text(members)}"
        read_at, trace = self._copies.get(key, (0.0, None))
        if trace is None or now - read_at > _TRUSTED_SECONDS:
            try:
                trace = await self._agree(key, tools.trace())
            except StateUnavailable:
                return trace or tools.trace()
            self._copies[key] = now, trace
            if len(self._copies) > _COPIES:
                self._copies.popitem(last=False)
        return trace

    async def _agree(self, key: str, own: Trace) -> Trace:
        if await self._store.swap(key, None, orjson.dumps([*own]), _LIFETIME_SECONDS):
            return own
        if (stored := await self._store.get(key)) is None:
            return own
        await self._store.put(key, stored, _LIFETIME_SECONDS)
        return Trace(*orjson.loads(stored))
