"""Sizes in UTF-8 bytes, which follow token counts across languages better than characters do."""

BYTES_PER_TOKEN = 4


def size(text: str) -> int:
    return len(text) if text.isascii() else len(text.encode(errors="surrogatepass"))


def head(text: str, limit: int) -> str:
    """The longest beginning within `limit` bytes."""
    return text[: max(limit, 0)].encode(errors="replace")[: max(limit, 0)].decode(errors="ignore")


def tail(text: str, limit: int) -> str:
    """The longest ending within `limit` bytes."""
    return text[-limit:].encode(errors="replace")[-limit:].decode(errors="ignore") if limit > 0 else ""
