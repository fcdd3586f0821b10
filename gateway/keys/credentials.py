"""The places where clients put a key."""

from dataclasses import dataclass
from urllib.parse import unquote_plus

from gateway.keys.records import digest_of
from gateway.pipeline.inbound import Inbound

KEY_HEADER = "x-tidegate-key"
PROVIDER_KEY_HEADERS = frozenset((b"authorization", b"x-api-key", b"x-goog-api-key", b"api-key"))
_HEADERS = PROVIDER_KEY_HEADERS | {KEY_HEADER.encode()}
_QUERY = "?key"


@dataclass(slots=True)
class Credential:
    place: str
    """A header's name, or `?key`."""
    raw: bytes
    secret: str
    digest: str


def credentials_of(inbound: Inbound) -> list[Credential]:
    """All of them: a client may send several, such as a subscription's token and a key."""
    found = []
    for name, raw in inbound.raw_headers:
        if name in _HEADERS and (secret := _without_scheme(raw)):
            found.append(Credential(name.decode(), raw, secret, digest_of(secret)))
    for pair in inbound.query.split(b"&") if inbound.query else ():
        if pair.startswith(b"key=") and (secret := unquote_plus(pair[4:].decode("latin-1")).strip()):
            found.append(Credential(_QUERY, pair, secret, digest_of(secret)))
    return found


def remove_credential(inbound: Inbound, credential: Credential) -> None:
    """No later stage sees it, so none can forward or record it."""
    if credential.place == _QUERY:
        inbound.query = b"&".join(pair for pair in inbound.query.split(b"&") if pair != credential.raw)
        return
    name = credential.place.encode()
    inbound.raw_headers = [header for header in inbound.raw_headers if header[0] != name or header[1] != credential.raw]
    inbound.headers.pop(credential.place, None)


def _without_scheme(value: bytes) -> str:
    text = value.decode("latin-1").strip()
    return text[7:].lstrip() if text[:7].lower() in ("bearer ", "bearer") else text
