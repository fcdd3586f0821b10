"""Notices a `state_secret` that differs from the one in use before, which would otherwise lose records in silence."""

import contextlib
import logging

from budgets.storage.errors import StateUnavailable
from gateway.state.cipher import Cipher
from gateway.state.store import Store

log = logging.getLogger(__name__)

_ROW = "secret_check"
_CHANGED = (
    "state_secret differs from that of the last gateway on this state: "
    "its masked values, context notes, approvals and queued webhooks cannot be read"
)


async def check_secret(store: Store, cipher: Cipher) -> None:
    """Only warns, since a secret may be changed on purpose."""
    with contextlib.suppress(StateUnavailable):
        sealed = await store.get(_ROW)
        if sealed is None or cipher.open(sealed, _ROW) is None:
            if sealed is not None:
                log.warning(_CHANGED)
            await store.put(_ROW, cipher.seal(b"", _ROW))
