"""Conditions in the Common Expression Language (CEL): checked at load, evaluated by Google's runtime."""

import difflib
import functools
import re
from collections.abc import Mapping
from decimal import Decimal
from typing import Any

_INT64 = range(-(2**63), 2**63)
_UNDECLARED = re.compile(r"undeclared reference to '([^']+)'")
_POSITION = re.compile(r"<input>:(\d+):(\d+): (.*)")


class ExpressionError(ValueError):
    """A condition that cannot be compiled, or that has no answer for the given values."""


class Expression:
    """A compiled condition.

    `variables` maps each name to the type of its value. A name can hold dots (`run.step`), which lets a misspelt field
    fail here and not at the first request. `object` admits any value, and `dict` any keys below the name.
    """

    def __init__(self, source: str, variables: Mapping[str, type]) -> None:
        self.source = source
        try:
            self._program = _environment(tuple(variables.items())).compile(source)
        except RuntimeError as error:
            raise ExpressionError(_explain(str(error), source, list(variables))) from None
        if (result := self._program.return_type().name()) not in ("BOOL", "DYN"):
            raise ExpressionError(f"`{source}` gives a {result.lower()}, but a condition must be true or false")
        compiled = self._program.serialize()
        self.reads = frozenset(name for name in variables if name.encode() in compiled)
        """The variables that the condition may read. The others need not be worked out."""

    def holds(self, values: Mapping[str, Any]) -> bool:
        """Evaluates the condition. Only the names in `reads` are looked up, so `values` can compute them on demand."""
        outcome = self._program.eval(data={name: _admissible(values[name]) for name in self.reads})
        answer = outcome.value()
        if isinstance(answer, bool):
            return answer
        if outcome.type().name() == "ERROR":
            raise ExpressionError(answer.partition(": ")[2] or answer)
        raise ExpressionError(f"the condition gave a {outcome.type().name().lower()}, not true or false")

    def __repr__(self) -> str:
        return f"Expression({self.source!r})"


@functools.cache
def _environment(variables: tuple[tuple[str, type], ...]) -> Any:
    from cel_expr_python import cel
    from cel_expr_python.ext import ext_math, ext_optional, ext_strings

    # Numbers stay dynamic: the checker would otherwise reject `share < 1` for comparing a double with an int.
    types: dict[type, Any] = {
        str: cel.Type.STRING,
        bool: cel.Type.BOOL,
        list: cel.Type.List(cel.Type.DYN),
        dict: cel.Type.Map(cel.Type.STRING, cel.Type.DYN),
    }
    return cel.NewEnv(
        variables={name: types.get(kind, cel.Type.DYN) for name, kind in variables},
        extensions=[ext_strings.ExtStrings(), ext_math.ExtMath(), ext_optional.ExtOptional()],
    )


def _explain(error: str, source: str, names: list[str]) -> str:
    if unknown := _UNDECLARED.search(error):
        nearest = difflib.get_close_matches(unknown[1], names, n=1)
        hint = f"did you mean `{nearest[0]}`?" if nearest else f"the variables are {', '.join(sorted(names))}"
        return f"`{source}` uses the unknown name `{unknown[1]}`; {hint}"
    if place := _POSITION.search(error):
        return f"`{source}` is not valid CEL at line {place[1]}, column {place[2]}: {place[3]}"
    return f"`{source}` is not valid CEL: {error}"


def _admissible(value: Any) -> Any:
    """The value as the runtime can take it: it knows 64-bit integers and well-formed text only."""
    if isinstance(value, str):
        if "\0" in value:  # The runtime would stop reading there, and so miss whatever follows.
            raise ExpressionError("a value holds a NUL character")
        return value if value.isascii() else value.encode(errors="replace").decode()
    if isinstance(value, Mapping):
        return {_admissible(key): _admissible(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_admissible(item) for item in value]
    if isinstance(value, Decimal) or (isinstance(value, int) and value not in _INT64):
        return float(Decimal(value))
    return value
