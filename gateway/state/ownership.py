"""Under a provider key that the gateway holds, an object stored at the provider belongs to the key that made it."""

from collections.abc import Iterable, Sequence

from gateway.keys.caller import Caller
from gateway.pipeline.refusal import Refusal
from gateway.state.links import digest_text
from gateway.state.store import Store, name_bytes

RESPONSE_SECONDS = 30 * 86400  # as long as providers keep a response


def owner_rows(
    caller: Caller, ids: Iterable[str], ttl: float | None = RESPONSE_SECONDS
) -> list[tuple[str, bytes, float | None]]:
    return [(_key(each), name_bytes(caller.tenant), ttl) for each in ids]


async def owned(store: Store, caller: Caller, ids: Sequence[str]) -> list[bool | None]:
    """For each id: whether it is the caller's, or None if it was not made through the gateway."""
    owners = await store.get_many([_key(each) for each in ids]) if ids else []
    return [None if owner is None else owner == name_bytes(caller.tenant) for owner in owners]


def not_yours(object_id: str) -> Refusal:
    return Refusal(
        "not_permitted",
        f"The stored object `{object_id[:100]}` was not made with this key. Use one that was, or send its content.",
    )


def _key(object_id: str) -> str:
    # Gemini names one file as `files/abc` and as a URL that ends so.
    return "owner:" + digest_text(object_id.rpartition("/")[2])
