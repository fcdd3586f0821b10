"""Whether a message is written in the scripts or languages that an application serves."""

import re
from collections.abc import Iterable
from functools import cache
from typing import Any

import re2

MAX_FOREIGN_SHARE = 0.2  # leaves room for a name, a quotation or a Greek letter in a formula
MIN_LETTERS_FOR_A_LANGUAGE = 16
_LEAST_LIKELIHOOD = 0.02
_SAMPLE = 1024
_NOT_PROSE = re.compile(r"`[^`]*+`|(?<!\S)[^\s/@_=]*+[/@_=]\S*+")  # code, addresses, paths and identifiers
_NOT_LETTERS = re.compile(r"[\W\d_]+")


@cache
def _identifier() -> Any:
    from py3langid.langid import MODEL_FILE, LanguageIdentifier

    return LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)


def known_languages() -> list[str]:
    return list(_identifier().labels)


def is_script(name: str) -> bool:
    """Whether `name` is that of a Unicode script, such as `Latin` or `Han`."""
    options = re2.Options()
    options.log_errors = False
    try:
        re2.compile(rf"\p{{{name}}}", options)
    except re2.error:
        return False
    return name.isidentifier() and len(name) > 2  # the short names are general categories


class LanguageRule:
    """An empty list of either kind allows anything."""

    def __init__(self, scripts: Iterable[str] = (), languages: Iterable[str] = ()) -> None:
        self._scripts, self._languages = list(scripts), list(languages)
        allowed = "".join(rf"\p{{{name}}}" for name in (*self._scripts, "Common"))
        self._foreign = re2.compile(f"[^{allowed}]+")

    def breach(self, text: str) -> str | None:
        """What the text should have been in, such as `these scripts: Latin`, or None if it is."""
        prose = _NOT_PROSE.sub(" ", _sample(text).encode("utf-8", "replace").decode())
        letters = _NOT_LETTERS.sub("", prose)
        if self._scripts and len(self._foreign.sub("", letters)) < (1 - MAX_FOREIGN_SHARE) * len(letters):
            return f"these scripts: {', '.join(self._scripts)}"
        if self._languages and len(letters.encode()) >= MIN_LETTERS_FOR_A_LANGUAGE:
            likelihood = sum(share for name, share in _identifier().rank(prose.lower()) if name in self._languages)
            if likelihood < _LEAST_LIKELIHOOD:
                return f"these languages: {', '.join(self._languages)}"
        return None


def _sample(text: str) -> str:
    """The start, middle and end of a long text, so that the cost is bounded."""
    if len(text) <= 3 * _SAMPLE:
        return text
    middle = (len(text) - _SAMPLE) // 2
    return " ".join((text[:_SAMPLE], text[middle : middle + _SAMPLE], text[-_SAMPLE:]))
