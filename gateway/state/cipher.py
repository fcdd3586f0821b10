"""Encryption for the little content that the gateway must keep.

A sealed value is: version (1 byte), salt (16), nonce (12), AES-256-GCM text and tag. Each process derives a key of its
own from the secret and a random salt, so that no key comes near the number of random nonces that GCM allows.
"""

import os
from functools import lru_cache

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

from gateway.state.store import name_bytes

_VERSION = b"\x01"
_SALT_END = 17
_NONCE_END = 29
_SEALS_PER_KEY = 2**30


class Cipher:
    def __init__(self, secret: str | bytes) -> None:
        self._secret = name_bytes(secret) if isinstance(secret, str) else secret
        self._key = lru_cache(maxsize=256)(self._derive)
        self._header = b""
        self._seals_left = 0

    def seal(self, plain: bytes, context: str) -> bytes:
        """`context` says where the value belongs, such as its key in the store. It opens nowhere else."""
        if not self._seals_left:
            self._header, self._seals_left = _VERSION + os.urandom(_SALT_END - 1), _SEALS_PER_KEY
        self._seals_left -= 1
        nonce = os.urandom(_NONCE_END - _SALT_END)
        return self._header + nonce + self._key(self._header).encrypt(nonce, plain, name_bytes(context))

    def open(self, sealed: bytes, context: str) -> bytes | None:
        """None if the value is damaged, or has another secret, context or version."""
        if not sealed.startswith(_VERSION) or len(sealed) < _NONCE_END:
            return None
        header, nonce, text = sealed[:_SALT_END], sealed[_SALT_END:_NONCE_END], sealed[_NONCE_END:]
        try:
            return self._key(header).decrypt(nonce, text, name_bytes(context))
        except InvalidTag:
            return None

    def _derive(self, header: bytes) -> AESGCM:
        return AESGCM(HKDF(SHA256(), length=32, salt=header, info=b"tidegate state").derive(self._secret))
