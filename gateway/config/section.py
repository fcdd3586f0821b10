"""What every part of the config is built from."""

from collections.abc import Iterable
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, ValidationInfo, model_validator

SWITCHES = {"true": True, "on": True, "false": False, "off": False}


class Problem(ValueError):
    """Raised by a validator to point at `path`, below the value that it checks."""

    def __init__(self, message: str, *path: str | int) -> None:
        super().__init__(message)
        self.path = path


class UnknownKey(Problem):
    def __init__(self, key: str | int, valid: Iterable[str]) -> None:
        self.name, self.valid = str(key).lower(), list(valid)
        super().__init__(f"unknown key `{key}`; {nearest(self.name, self.valid)}", key)


def nearest(name: str, valid: Iterable[str], likeness: float = 0.5) -> str:
    """The end of a sentence about an unknown name."""
    names = sorted(valid)
    if close := get_close_matches(name.lower(), names, n=1, cutoff=likeness):
        return f"did you mean `{close[0]}`?"
    return f"the valid names are: {', '.join(names)}" if names else "none is defined"


class Section(BaseModel):
    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        allow_inf_nan=False,
        coerce_numbers_to_str=True,
        hide_input_in_errors=True,
        defer_build=True,
    )

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, given: Any) -> Any:
        if given is None:
            return {}
        if not isinstance(given, dict):
            return given
        fields = {field.alias or name: field for name, field in cls.model_fields.items()}
        known = {}
        for key, value in given.items():
            name = str(key).lower()
            if name not in fields:
                raise UnknownKey(key, fields)
            if name in known:
                raise Problem(f"`{name}` is given twice", key)
            # A list or map whose entries are all commented out reads as null.
            if value is not None or not isinstance(fields[name].get_default(call_default_factory=True), list | dict):
                known[name] = value
        return known


def _word(value: Any) -> Any:
    if value is False:
        return "off"
    return value.strip().lower() if isinstance(value, str) else value


def beside_the_file(path: Path, info: ValidationInfo) -> Path:
    folder: Path = (info.context or {}).get("folder", Path())
    try:
        return (folder / path.expanduser()).absolute()
    except RuntimeError:
        raise ValueError(f"`{path.parts[0]}` names no home directory") from None


def model_source(source: str, info: ValidationInfo) -> str:
    """A folder beside the config file, or else the name as it is."""
    folder = (info.context or {}).get("folder")
    return str((folder / source).absolute()) if folder and (folder / source).is_dir() else source


Word = BeforeValidator(_word)
"""For `Annotated[Literal[...], Word]`: takes any letter case, and YAML's false for `off`."""

ConfigPath = Annotated[Path, AfterValidator(beside_the_file)]
"""A path, relative to the config file."""
