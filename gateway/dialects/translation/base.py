"""What the relay needs of a translation."""

from typing import Any, Protocol

from budgets.usage import Usage
from gateway.dialects.sse import Frame


class Translator(Protocol):
    """Turns one provider response into the client's dialect, before any stage reads it."""

    def whole(self, body: Any) -> Any: ...

    def event(self, frame: Frame) -> list[Frame]: ...

    def end(self) -> list[Frame]:
        """The provider's stream has closed. A reply that was cut stays unfinished."""

    def usage_so_far(self) -> Usage | None:
        """What the provider has reported. The client's dialect has no place for it before the reply's end."""

    def error(self, status: int, body: bytes) -> bytes: ...
