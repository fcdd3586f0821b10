"""Names and globs in a config. A slip in a YAML list leaves valid text that matches nothing, and so guards nothing."""

import re
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, StringConstraints

_LIST_SLIP = re.compile(r"""^-|[,;|"'`“”„‘’«»]""")
_TOOL_GLOB = re.compile(r"[\w$@*?\[][\w.:/@*?\[\]!-]*")
_AS_A_REGEX = re.compile(r"[_-]\.\*|\[[^]]*$")
_LIST_FORM = "write a list as [a, b], and use straight quotes or none"


def _one_or_many(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


def _refuse_null(value: Any) -> Any:
    if value is None:  # as a list reads whose entries are all commented out
        raise ValueError('has no entries, which would admit everything; write [] for nothing, or "*" for everything')
    return value


def check_entry(text: str) -> str:
    if _LIST_SLIP.search(text):
        raise ValueError(f"`{text[:100]}` is read as one name, and would match nothing; {_LIST_FORM}")
    return text


def _check_tool(glob: str) -> str:
    if not _TOOL_GLOB.fullmatch(glob):
        raise ValueError(f"`{glob[:100]}` is no tool's name or glob; {_LIST_FORM}; `?` stands for any one character")
    if _AS_A_REGEX.search(glob):
        raise ValueError(f"`{glob[:100]}` would match nothing; write a glob, such as `delete_*`")
    return glob


def _check_path(glob: str) -> str:
    if not glob.startswith(("/", "*")):
        raise ValueError(f"`{glob[:100]}` would match no path; start it with `/`")
    return glob


_Text = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]
Entry = Annotated[_Text, AfterValidator(check_entry)]
Entries = Annotated[list[Entry], BeforeValidator(_one_or_many)]
ToolGlobs = Annotated[list[Annotated[_Text, AfterValidator(_check_tool)]], BeforeValidator(_one_or_many)]
Exclusive = BeforeValidator(_refuse_null)
"""For a list of the only names that are admitted, which admits all while it is unset."""
PathGlobs = Annotated[list[Annotated[Entry, AfterValidator(_check_path)]], BeforeValidator(_one_or_many)]
