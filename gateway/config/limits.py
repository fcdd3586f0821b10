"""Bounds on what a client may send, and on what the gateway holds for it."""

from typing import Annotated, Literal

from pydantic import ByteSize, Field

from gateway.config.section import Section, Word


class Limits(Section):
    max_body_size: ByteSize = Field(default=ByteSize(32 * 2**20), gt=0)
    """Of a request, after gzip or zstd. Takes bytes, or a size such as `64MiB`."""
    max_depth: int = Field(default=200, ge=10, le=500)
    """How deeply a request's JSON may nest."""
    max_requests: int = Field(default=4096, gt=0)
    """Requests that one worker serves at once. More get 503 `overloaded`."""
    max_buffered_size: ByteSize = Field(default=ByteSize(512 * 2**20), gt=0)
    """Request bodies that one worker holds at once. More get 503 `overloaded`."""
    max_reply_size: ByteSize = Field(default=ByteSize(256 * 2**20), gt=0)
    """Of a provider's response, whole or streamed."""
    client_timeout_seconds: float = Field(default=120, gt=0)
    """How long a client may take to send its headers or its body, or leave a response unread."""
    keep_alive_seconds: float = Field(default=15, gt=0, le=15)
    """How long a stream's headers wait for content, and its longest silence from then on."""
    conversation_idle_hours: float = Field(default=24, gt=0)
    """How long a conversation's fingerprints and edit record are kept after its last step."""
    drain_seconds: int = Field(default=600, ge=0)
    """How long open requests may go on after SIGTERM. A reload does not change it."""


class InputRules(Section):
    empty: Annotated[Literal["off", "flag", "block"], Word] = "block"
    """What to do when the newest message is the user's and holds only white space: `empty_input`."""
    binary: Annotated[Literal["off", "flag", "block"], Word] = "block"
    """What to do when the newest message is the user's and is binary data, not text: `binary_input`."""
