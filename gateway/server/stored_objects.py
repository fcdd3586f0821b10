"""Under a held provider key, keeps the calls for files, stores and the like to the objects of their own key."""

import re
from typing import Any

from gateway.dialects import exact_json
from gateway.dialects.document import Document, dig
from gateway.dialects.segments import objects, string
from gateway.keys.caller import Caller
from gateway.state.ownership import check_use, named_objects, owned, owner_rows
from gateway.state.store import Store

_MADE_HERE = (
    ("previous_response_id",),
    ("conversation",),
    ("input_file_id",),
    ("file_id",),
    ("conversation", "id"),
    ("thread", "previous_message_id"),
)
"""Where a call may name only what its own key made."""


async def check_call(store: Store, caller: Caller, path: str, object_id: str | None, body: bytes) -> None:
    request = _json(body)
    ids = [each for place in _MADE_HERE if (each := string(dig(request, *place)))]
    # A path such as `images/generations` names an action, not an object: ids have digits.
    ids += [object_id] if object_id and not object_id.replace("_", "").isalpha() else []
    items = [string(item.get("id")) for key in ("input", "items") for _, item in objects(dig(request, key))]
    in_path = re.split("[/:]", path)[3:] if object_id else []
    await check_use(store, caller, ids, [*in_path, *filter(None, items), *named_objects(request)])


async def record_made(store: Store, caller: Caller, body: bytes) -> None:
    made = _json(body)
    ids = [_id_of(each) for each in (made, dig(made, "file"))]
    await store.put_many(owner_rows(caller, filter(None, ids), ttl=None))


async def only_own(store: Store, caller: Caller, body: bytes, has_built_ins: bool) -> bytes:
    listing = Document(_json(body), body)
    for key, value in listing.root.items() if isinstance(listing.root, dict) else ():
        if entries := [entry for _, entry in objects(value)]:
            own = await owned(store, caller, [_id_of(entry) for entry in entries])
            wanted = (True, None) if has_built_ins else (True,)
            listing.set((key,), [entry for entry, is_own in zip(entries, own, strict=True) if is_own in wanted])
    if listing.get(("last_id",)) and not listing.get(("has_more",)):  # otherwise they lead to the next page
        shown: list[Any] = [_id_of(entry) for _, entry in objects(listing.get(("data",)))] or [None]
        listing.set_all({("first_id",): shown[0], ("last_id",): shown[-1]})
    return listing.to_bytes()


def _id_of(stored: Any) -> str:
    return string(dig(stored, "id")) or string(dig(stored, "name"))


def _json(body: bytes) -> Any:
    try:
        return exact_json.loads_reply(body)
    except (ValueError, RecursionError):
        return None
