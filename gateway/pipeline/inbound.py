"""A request as it arrived, before its body is read."""

from dataclasses import dataclass, field


@dataclass(slots=True)
class Inbound:
    method: str
    path: str
    """Decoded and normalised."""
    query: bytes
    raw_headers: list[tuple[bytes, bytes]]
    headers: dict[str, str] = field(init=False)
    """By lower-case name, read as Latin-1."""

    def __post_init__(self) -> None:
        self.headers = {name.decode("latin-1"): value.decode("latin-1") for name, value in self.raw_headers}

    @property
    def from_codex(self) -> bool:
        headers = self.headers
        return "x-codex-turn-metadata" in headers or (
            headers.get("originator", "").lower().startswith("codex")
            or headers.get("user-agent", "").lower().startswith("codex")
        )
