"""Which API a path belongs to."""

import re

from gateway.dialects.chat import CHAT
from gateway.dialects.dialect import Dialect
from gateway.dialects.embeddings import EMBEDDINGS, GEMINI_EMBEDDINGS
from gateway.dialects.gemini import GEMINI
from gateway.dialects.messages import MESSAGES
from gateway.dialects.responses import COMPACTION, RESPONSES
from gateway.pipeline.inbound import Inbound

_POLICED = {dialect.path: dialect for dialect in (CHAT, RESPONSES, MESSAGES, EMBEDDINGS, COMPACTION)}
_GEMINI_CALL = re.compile(r"/v1(?:beta|alpha)?/models/[^/]+:(\w+)")
_GEMINI_METHODS: dict[str, Dialect] = {
    "generateContent": GEMINI,
    "streamGenerateContent": GEMINI,
    "embedContent": GEMINI_EMBEDDINGS,
    "batchEmbedContents": GEMINI_EMBEDDINGS,
}


def normalise(path: str) -> str:
    """A base URL that ends in a slash gives paths with two."""
    return path if path in _POLICED else "/" + "/".join(filter(None, path.split("/")))


def policed_dialect(inbound: Inbound) -> Dialect | None:
    """The dialect of a call that goes through the stages."""
    return dialect_at(inbound.path) if inbound.method == "POST" else None


def dialect_at(path: str) -> Dialect | None:
    if dialect := _POLICED.get(path):
        return dialect
    call = _GEMINI_CALL.fullmatch(path)
    return _GEMINI_METHODS.get(call[1]) if call else None


def side_dialect(inbound: Inbound) -> Dialect:
    """For any other call: whose provider it goes to, and whose error format it gets."""
    path, headers = inbound.path, inbound.headers
    if "anthropic-version" in headers or path.startswith("/v1/messages"):
        return MESSAGES
    gemini_path = path.startswith(("/v1beta", "/v1alpha", "/upload/")) or _GEMINI_CALL.fullmatch(path)
    if "x-goog-api-key" in headers or gemini_path or b"&key=" in b"&" + inbound.query:
        return GEMINI
    if path.startswith(("/v1/responses", "/v1/conversations")):
        return RESPONSES
    return MESSAGES if "x-api-key" in headers and "authorization" not in headers else CHAT
