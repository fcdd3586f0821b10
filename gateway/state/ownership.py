"""Under a provider key that the gateway holds, an object stored at the provider belongs to the key that made it."""

import asyncio
from collections.abc import Iterable, Sequence
from typing import Any

from gateway.dialects.document import dig
from gateway.dialects.reply import Reply
from gateway.dialects.segments import string
from gateway.keys.caller import Caller
from gateway.pipeline.refusal import Refusal
from gateway.state.links import digest_text, is_unique_id
from gateway.state.store import Store, name_bytes

RESPONSE_SECONDS = 30 * 86400  # as long as providers keep a response

_SHARED = b""
_ID_FIELDS = frozenset(
    "file_id file_ids fileUri file_uri input_file_id training_file validation_file vector_store_ids container "  # noqa: SIM905
    "container_id skill_id cachedContent cached_content fileSearchStoreNames file_search_store_names "
    "approval_request_id".split()
)
_HOLDERS_OF_AN_ID = frozenset(("audio", "voice"))  # as a string, one is data or a built-in name
_DIAGNOSED_AGAINST = (("diagnostics", "previous_message_id"), ("prompt_cache_options", "comparison_response_id"))
_SCHEMA_FIELDS = frozenset(("parameters", "input_schema", "function", "functionDeclarations", "schema"))


def named_objects(value: Any, found: list[str] | None = None) -> list[str]:
    """The files, stores, containers and other objects that a piece of a request names."""
    found = [] if found is None else found
    for key, item in value.items() if type(value) is dict else enumerate(value if type(value) is list else ()):
        if key in _ID_FIELDS or (key in _HOLDERS_OF_AN_ID and type(item) is dict):
            ids = item if type(item) is list else [item.get("id") if type(item) is dict else item]
            found += [each for each in ids if type(each) is str]
        if type(item) in (dict, list) and key not in _SCHEMA_FIELDS:
            named_objects(item, found)
    return found


def echoed_ids(body: Any, pieces: Iterable[Any]) -> list[str]:
    """Those of earlier replies that agents send on every step. Some servers give all items the same short ones."""
    items = [each for piece in pieces if is_unique_id(each := string(dig(piece, "id")))]
    return items + [each for path in _DIAGNOSED_AGAINST if (each := string(dig(body, *path)))]


def owner_rows(
    caller: Caller, ids: Iterable[str], ttl: float | None = RESPONSE_SECONDS
) -> list[tuple[str, bytes, float | None]]:
    return [(_key(each), name_bytes(caller.tenant), ttl) for each in ids]


async def claim_made(store: Store, caller: Caller, reply: Reply, request: Any) -> None:
    """What the request itself names was not made by this reply: it may be the operator's, for every key."""
    named, containers = set(named_objects(request)), set(reply.containers)
    rows = owner_rows(caller, (containers | reply.other_objects) - named)
    rows += [(_key(each), _SHARED, RESPONSE_SECONDS) for each in containers & named]  # A later turn may not name it.
    await _put_if_absent(store, rows)
    files = {file: container for file, container in reply.files.items() if file not in named}
    in_own = await owned(store, caller, list(files.values()))
    made = (file for file, own in zip(files, in_own, strict=True) if own or not files[file])
    await _put_if_absent(store, owner_rows(caller, made, ttl=None))


async def _put_if_absent(store: Store, rows: list[tuple[str, bytes, float | None]]) -> None:
    await asyncio.gather(*(store.swap(key, None, owner, ttl) for key, owner, ttl in rows))


async def owned(store: Store, caller: Caller, ids: Sequence[str]) -> list[bool | None]:
    """For each id: whether it is the caller's, or None if it was not made through the gateway."""
    owners = await store.get_many([_key(each) for each in ids]) if ids else []
    return [None if owner in (None, _SHARED) else owner == name_bytes(caller.tenant) for owner in owners]


async def check_use(store: Store, caller: Caller, made_here: list[str], others: list[str]) -> None:
    """Refuses another key's object. One of `others` may also be nobody's: the operator put it there for every key."""
    ids = made_here + others
    for index, own in enumerate(await owned(store, caller, ids)):
        if own is False or (own is None and index < len(made_here)):
            raise _not_yours(ids[index])


def _not_yours(object_id: str) -> Refusal:
    return Refusal(
        "not_permitted",
        f"The stored object `{object_id[:100]}` was not made with this key. Use one that was, or send its content.",
    )


def _key(object_id: str) -> str:
    # Gemini names one file as `files/abc` and as a URL that ends so.
    return "owner:" + digest_text(object_id.rpartition("/")[2])
