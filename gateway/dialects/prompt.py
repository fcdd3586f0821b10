"""A request's segments, and the digests that name them."""

from operator import attrgetter

from gateway.dialects.segments import DIGEST_SIZE, Segment, digest_of

_digest = attrgetter("digest")


class Prompt:
    """The segments are in the order in which providers render them."""

    __slots__ = ("_digests", "head", "messages", "system", "tools")

    def __init__(self, tools: list[Segment], system: list[Segment], messages: list[Segment]) -> None:
        self.tools, self.system, self.messages = tools, system, messages
        self.head = b"".join(map(_digest, tools + system))
        """The digests of the tools and the system blocks."""
        self._digests = b"".join(map(_digest, messages))

    def history(self, count: int | None = None) -> bytes:
        """The digests of the first `count` messages, or of all."""
        return self._digests if count is None else self._digests[: count * DIGEST_SIZE]

    def head_name(self) -> str:
        return digest_of(self.head).hex()

    def history_name(self, count: int | None = None) -> str:
        return digest_of(self.history(count)).hex()

    def tool_digests(self) -> bytes:
        return self.head[: len(self.tools) * DIGEST_SIZE]
