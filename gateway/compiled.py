"""Whether the install built the modules that are written in C."""

from importlib.util import find_spec


def is_compiled() -> bool:
    return all(map(find_spec, ("gateway.dialects._entry_ends", "policies.injection._native")))
