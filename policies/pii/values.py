"""Tells a secret from the code, prose and stand-ins that follow the word "password" far more often."""

import re

from policies.pii.spans import word_set

_STAND_IN = re.compile(
    r"""\$\{|\$\(|\{\{|<.*>\Z|\{[\w.\[\]']*\}\Z|\[[\w ]+\]\Z|%\w+%\Z|%(?:\(\w+\))?s\Z|(?-i:\$(?:[A-Z_]+|[a-z_]+|\d)\Z)
    |.*(?:\*{3}|•{3}|\.{3}|…|x{5}|(?-i:PII_[A-Z])|redacted|placeholder|change_?-?(?:me|this)|[_-]here\Z)
    |(?:your|enter|insert|replace|ваш)(?:[\W_]|(?-i:[A-Z])|pass|api|token|secret)
    |(?:[a-z]+[_ -]?)?(?:pass(?:word|wd|phrase)?|pwd|secret|token|key|пароль)\Z""",
    re.VERBOSE | re.IGNORECASE,
)
_CODE = re.compile(
    r"""[$@&*:!]?[A-Za-z_]+(?:(?:\.|->|::|\?\.)[A-Za-z_]\w*)+(?:[(\[].*|[)!]*)\Z  # a path
    |(?:[a-z_]{3,}[a-z0-9_]*|[a-z]{2,}(?:[A-Z][a-z]+)+|(?:[A-Z][a-z]{2,})+)[(\[<](?:[\w.,=*()\[\]<>']*[)\]>,]|'.*|[a-z_.]*)\Z
    |[$@&*:_]?(?:[a-z]+[0-9]?(?:[_-][a-z]+[0-9]?)+|[A-Z]+(?:_[A-Z]+[0-9]?)+|[a-z]+(?:[A-Z][a-z]+)+|(?:[A-Z][a-z]+){2,})\Z
    |(?:\.{0,2}|~)/[\w.-]+/|https?://|arn:
    |(?i:n?(?:var)?(?:char2?|binary))\((?:[0-9]+|MAX)\)  # a column's type
    """,
    re.VERBOSE,
)
_MEASURE = re.compile(
    r"[0-9]+(?:[-–+][0-9]*)?-?[^\W\d]{0,2}\Z|[0-9]+-[a-z]+\Z|(?i:sha|aes|utf|argon|pbkdf|base)-?\d+\w?\Z"
)
_ORDINARY = word_set(
    """string text true false null none nil undefined optional empty blank wrong weak strong secure safe correct
    incorrect invalid valid same different short long simple complex unique good fine okay ready unknown lost stolen
    forgotten reset hidden sensitive private mandatory necessary important easy hard right bytes boolean number varchar
    await lambda function self this input value data length type field example test with that what still also only
    there here below above now never always again being been very just like used shown sent written known gone
    the and not must should please use"""
)
_INFLECTED = ("ed", "ing", "ly", "ble", "ive", "ous")
_OTHER_VALUE = re.compile(r"[ =]|@[\w-]+\.[a-z]|/.*/|[0-9]T[0-9]{2}:|(?i:sha-?[1-5]|pbkdf|oauth|argon|aes-?[12])")
_RUNS = re.compile(r"[0-9]+|[A-Z]?[a-z]+|[A-Z]+")


def is_stand_in(value: str) -> bool:
    """Whether this marks the place of a secret, as `${PASSWORD}` and `your-api-key` do."""
    return bool(_STAND_IN.match(value))


def is_code(value: str) -> bool:
    return bool(_CODE.match(value))


def is_ordinary_word(value: str) -> bool:
    lower = value.lower()
    return lower in _ORDINARY or lower.endswith(_INFLECTED)


def mixes_characters(value: str) -> bool:
    """Whether this has the digits, symbols or odd capitals that a word in a sentence lacks."""
    if _MEASURE.match(value):
        return value.isdigit()
    core = value.strip("()[]<>*_").replace("'", "").replace("’", "").replace("-", "").replace("/", "")
    if core.isalpha():
        return core.isascii() and not (core.islower() or core.isupper() or core.istitle())
    return any(map(str.isalnum, core)) and not any(character > "\u2e7f" for character in core)


def is_strong_password(value: str) -> bool:
    """Whether this could hardly be anything else, even some words away from its label."""
    if not 8 <= len(value) <= 64 or not value.isascii() or _OTHER_VALUE.search(value):
        return False
    if value.islower() or value.isupper() or value.lower() == value or is_code(value) or is_stand_in(value):
        return False
    has_digit, has_symbol = any(map(str.isdigit, value)), not set("!@#$%^&*").isdisjoint(value.strip("*"))
    return (has_digit and has_symbol) or (looks_random(value) and len(_RUNS.findall(value)) >= 5)


def looks_random(value: str) -> bool:
    """Generated text changes between digits, capitals and small letters every few characters; names do not."""
    runs = _RUNS.findall(value[:64])
    if not runs or (not any(run.isdigit() for run in runs) and len(runs) < 6):
        return False
    words = sum(len(run) for run in runs if len(run) > 3 and not run.isupper() and not run.isdigit())
    return len(runs) >= 3 and words < 0.7 * sum(map(len, runs))
