"""Notices a `state_secret` that differs from the one in use before, which would otherwise lose records in silence."""

import contextlib
import logging

from budgets.storage.errors import StateUnavailable
from gateway.state.cipher import Cipher
from gateway.state.store import Store

log = logging.getLogger(__name__)

_ROW = "secret_check"
_OUTGOING_ROW = "secret_check:outgoing"
_WARNING_SECONDS = 7 * 86400
_CHANGED = (
    "state_secret differs from the one that this state was written with: "
    "its masked values, context notes, approvals and queued webhooks cannot be read"
)


async def check_secret(store: Store, cipher: Cipher) -> None:
    """Only warns, and only for a while, since a secret may be changed on purpose."""
    with contextlib.suppress(StateUnavailable):
        latest, outgoing = await store.get_many([_ROW, _OUTGOING_ROW])
        earlier = outgoing or latest
        if earlier is None or cipher.open(earlier, _ROW) is not None:
            await store.delete(_OUTGOING_ROW)
        else:
            log.warning(_CHANGED)
            await store.swap(_OUTGOING_ROW, None, earlier, _WARNING_SECONDS)
        await store.put(_ROW, cipher.seal(b"", _ROW))
