"""Token counts without a tokenizer, for the moments before the provider has reported the real ones."""

import string

_TWENTIETHS = {
    string.ascii_lowercase: 6,
    string.whitespace: 5,
    string.punctuation: 14,
    string.ascii_uppercase: 18,
    string.digits: 20,
}
_OTHER_BYTE = 8
_WEIGHTS = bytes(
    next((weight for members, weight in _TWENTIETHS.items() if chr(byte) in members), _OTHER_BYTE)
    for byte in range(256)
)


def likely_tokens(size: int) -> int:
    """The usual count for so many bytes of text. Estimates are billed by it."""
    return -(-size // 4)


def cautious_tokens(text: bytes) -> int:
    """A count that errs high, but far less than a token a byte: digits and capitals split finely, words do not."""
    weights = text.translate(_WEIGHTS)
    return -(-sum(weight * weights.count(weight) for weight in (*_TWENTIETHS.values(), _OTHER_BYTE)) // 20)
