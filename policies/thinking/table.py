"""The table of model families."""

import functools
import re
from collections.abc import Mapping
from fnmatch import fnmatchcase
from importlib import resources
from typing import Literal

import yaml
from pydantic import BaseModel, ConfigDict, NonNegativeInt

Level = Literal["off", "low", "medium", "high"]
Feature = Literal["sampling", "forced_tool", "prefill", "chat_tools"]

_SNAPSHOT = re.compile(r"(?:[-@]\d{8}|-\d{4}-\d\d-\d\d|-latest)$")


class _Entry(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", use_attribute_docstrings=True)


class Setting(_Entry):
    """One level, as the provider wants to hear it."""

    type: str | None = None
    """`thinking.type`."""
    effort: str | None = None
    """The reasoning effort, or Gemini's thinking level."""
    budget: NonNegativeInt | None = None
    """Tokens to think with."""
    template: dict[str, bool | int | str] = {}
    """`chat_template_kwargs` for a self-hosted server."""


class Family(_Entry):
    """Models that set thinking alike."""

    api: Literal["openai", "anthropic", "gemini"] | None = None
    """The API under which the names below mean this family; any, if unset."""
    models: tuple[str, ...] = ()
    """Globs over model names, in lower case and without a vendor prefix or snapshot date."""
    default: Level = "off"
    """What the model does when a request says nothing."""
    switches_off: bool = True
    """False where `off` is only the lowest setting, at which the model still thinks."""
    min_budget: NonNegativeInt = 0
    """The smallest budget that the provider takes."""
    rejects_while_thinking: frozenset[Feature] = frozenset()
    """What the provider answers with 400 unless thinking is off."""
    off: Setting
    """The setting for `off`."""
    low: Setting | None = None
    """The setting for `low`. A level that is left out is served as `off`."""
    medium: Setting | None = None
    """The setting for `medium`."""
    high: Setting | None = None
    """The setting for `high`."""


class Table:
    """The bundled families, behind the user's own."""

    def __init__(self, own: Mapping[str, Family] | None = None) -> None:
        own = own or {}
        self.families = {**own, **{name: family for name, family in _bundled().items() if name not in own}}
        self.find = functools.lru_cache(maxsize=1024)(self._find)

    def _find(self, api: str, model: str) -> Family | None:
        name = model.lower().rpartition("/")[2]
        names = (name, _SNAPSHOT.sub("", name))
        for family in self.families.values():
            if family.api in (api, None) and any(fnmatchcase(each, glob) for glob in family.models for each in names):
                return family
        return None


@functools.cache
def _bundled() -> dict[str, Family]:
    text = resources.files(__package__).joinpath("families.yaml").read_text("utf-8")
    return {name: Family.model_validate(entry) for name, entry in yaml.safe_load(text).items()}
