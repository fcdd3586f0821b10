"""Reading a provider's response, and naming what went wrong with it."""

from collections.abc import AsyncIterator

import httpx

from gateway.pipeline.refusal import AttemptFailed


def chunks_of(response: httpx.Response) -> AsyncIterator[bytes]:
    # The gateway asks for no compression, so httpx's decoder, which costs time on every chunk, is rarely needed.
    if "content-encoding" in response.headers:
        return response.aiter_bytes()
    assert isinstance(response.stream, httpx.AsyncByteStream)
    return aiter(response.stream)


async def read_body(response: httpx.Response, max_size: int) -> bytes:
    chunks, size = [], 0
    async for chunk in chunks_of(response):
        chunks.append(chunk)
        size += len(chunk)
        if size > max_size:
            raise AttemptFailed("broken", f"The provider's response is larger than the limit of {max_size:d} bytes.")
    return b"".join(chunks)


def failure_of(error: httpx.HTTPError, provider: str) -> AttemptFailed:
    if isinstance(error, httpx.ConnectError):
        return AttemptFailed("connect", f"The provider `{provider}` cannot be reached: {error}. Try again.")
    if isinstance(error, httpx.TimeoutException):
        return AttemptFailed("timeout", f"The provider `{provider}` did not answer in time. Try again.")
    return AttemptFailed("broken", f"The connection to the provider `{provider}` broke. Try again.")
