"""Personal data and secrets: finding them in whole or streamed text, and deciding what becomes of them."""

from policies.pii.custom import Pattern
from policies.pii.scanner import Scanner, excerpt, find_secrets, scan
from policies.pii.spans import MODEL_TYPES, PATTERN_TYPES, Span

__all__ = ["MODEL_TYPES", "PATTERN_TYPES", "Pattern", "Scanner", "Span", "excerpt", "find_secrets", "scan"]
