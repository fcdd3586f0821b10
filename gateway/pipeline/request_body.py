"""A request's body, decoded under the size limit."""

import gzip
import io
import zlib
from typing import IO

import zstandard

from gateway.pipeline.exchange import Exchange
from gateway.pipeline.refusal import Refusal

_STEP = 2**20


async def read_decoded(exchange: Exchange) -> bytes:
    body = await exchange.client.read_body()
    encoding = exchange.inbound.headers.get("content-encoding", "").strip().lower()
    if encoding not in ("", "identity"):
        body = _decode(exchange, body, encoding)
    exchange.size = len(body)
    return body


def _decode(exchange: Exchange, body: bytes, encoding: str) -> bytes:
    stream: IO[bytes] | gzip.GzipFile
    if encoding in ("gzip", "x-gzip"):
        stream = gzip.GzipFile(fileobj=io.BytesIO(body))
    elif encoding == "zstd":
        stream = zstandard.ZstdDecompressor().stream_reader(body, read_across_frames=True)
    else:
        raise Refusal("invalid_request", f"The content encoding `{encoding[:40]}` is not supported. Use gzip or zstd.")
    decoded = io.BytesIO()
    try:
        while piece := stream.read(_STEP):
            exchange.client.account_for(decoded.tell() + len(piece))
            decoded.write(piece)
    except (OSError, EOFError, zlib.error, zstandard.ZstdError):
        raise Refusal("invalid_request", f"The request body is not valid {encoding}.") from None
    if body and not decoded.tell():
        raise Refusal("invalid_request", f"The request body is not valid {encoding}: it is cut short, or empty.")
    return decoded.getvalue()
