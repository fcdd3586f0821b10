"""What a policy's allow-list of models means for side calls."""

from gateway.pipeline.exchange import Exchange
from gateway.upstream.target import Target


def visible_models(exchange: Exchange, target: Target, listing: bytes) -> bytes:
    """A provider's model list as this caller may see it."""
    return listing


def counting_request(exchange: Exchange, target: Target, path: str, body: bytes) -> tuple[Target, str, bytes]:
    """Where a token count goes, and with which model's name."""
    return target, path, body
