"""Check digits of cards, bank accounts and Russian personal numbers."""

_DOUBLED = str.maketrans("0123456789", "0246813579")
_LETTER_VALUES = {ord("a") + index: str(10 + index) for index in range(26)}
_INN_WEIGHTS = (3, 7, 2, 4, 10, 3, 5, 9, 4, 6, 8)


def luhn(digits: str) -> bool:
    summed = digits[-1::-2] + digits[-2::-2].translate(_DOUBLED)
    return (sum(summed.encode()) - ord("0") * len(summed)) % 10 == 0


def iban(compact: str) -> bool:
    return int((compact[4:] + compact[:4]).translate(_LETTER_VALUES)) % 97 == 1


def inn(digits: str) -> bool:
    """An organisation's number has 10 digits, the last a check digit; a person's has 12, with two."""
    places = {10: (9,), 12: (10, 11)}.get(len(digits))
    return places is not None and all(
        _weighted(digits, _INN_WEIGHTS[-place:]) % 11 % 10 == int(digits[place]) for place in places
    )


def snils(digits: str) -> bool:
    return len(digits) == 11 and _weighted(digits, (9, 8, 7, 6, 5, 4, 3, 2, 1)) % 101 % 100 == int(digits[9:])


def _weighted(digits: str, weights: tuple[int, ...]) -> int:
    return sum(int(digit) * weight for digit, weight in zip(digits, weights, strict=False))
