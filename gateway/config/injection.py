"""Screening for injected instructions, and the languages that a user may write in."""

from functools import cache, cached_property
from typing import TYPE_CHECKING, Annotated, Literal, Self

from pydantic import Field, ValidationInfo, field_validator, model_validator

from gateway.config.globs import ToolGlobs
from gateway.config.section import Problem, Section, Word, model_source, nearest

if TYPE_CHECKING:
    from policies.injection import Channel, Detector
    from policies.injection.second_tier import SecondTier
    from policies.scripts import LanguageRule

Score = Annotated[float, Field(gt=0, lt=1)]


@cache
def _second_tier(source: str) -> "SecondTier":
    from policies.injection.second_tier import SecondTier

    return SecondTier(source)


class Injection(Section):
    user: Annotated[Literal["off", "flag", "block"], Word] = "flag"
    """What to do about an injection in a user's message."""
    tool: Annotated[Literal["off", "flag", "block", "withhold"], Word] = "flag"
    """What to do about one in a tool's result. `withhold` gives the model a note in its place, and the run goes on."""
    user_threshold: Score = 0.5
    """The score from which a user's message counts as an injection. Raise it for fewer false alarms."""
    tool_threshold: Score = 0.5
    """The same for a tool's result."""
    trusted_tools: ToolGlobs = []
    """Globs of tools whose results never count as an injection, such as one that loads your own instructions."""
    secrets: Annotated[Literal["off", "flag", "block"], Word] = "flag"
    """What to do about a key, token or password in new user text or tool results."""
    excerpts: bool = False
    """Whether a finding keeps the suspect sentence, with personal data and secrets taken out."""
    model: str | None = None
    """A second tier: the hub name or folder of an ONNX text classifier. Needs `tidegate[models]`."""
    grey_zone: tuple[Score, Score] = (0.05, 0.95)
    """The second tier is asked only about scores between these two."""

    @field_validator("model")
    @classmethod
    def _loads(cls, source: str | None, info: ValidationInfo) -> str | None:
        if source is not None:
            source = model_source(source, info)
            _second_tier(source)
        return source

    @model_validator(mode="after")
    def _zone_is_a_range(self) -> Self:
        if self.grey_zone[0] >= self.grey_zone[1]:
            raise Problem("the first score must be below the second", "grey_zone")
        return self

    def detector(self) -> "Detector":
        from policies.injection import Detector

        second_tier = _second_tier(self.model) if self.model else None
        thresholds: dict[Channel, float] = {"user": self.user_threshold, "tool": self.tool_threshold}
        return Detector(thresholds, second_tier=second_tier, grey_zone=self.grey_zone)


class Languages(Section):
    scripts: list[str] = []
    """The Unicode scripts that a user's message may be in, such as `[latin, cyrillic]`. Empty allows all."""
    languages: list[Annotated[str, Word]] = []
    """The languages that it may be in, as ISO 639 codes such as `[en, ru]`. Empty allows all."""
    other_language: Annotated[Literal["flag", "block"], Word] = "block"
    """What to do about a message in another script or language."""

    @field_validator("scripts")
    @classmethod
    def _known_scripts(cls, given: list[str]) -> list[str]:
        from policies.scripts import is_script

        names = [name.strip().title() for name in given]
        for index, name in enumerate(names):
            if not is_script(name):
                raise Problem(f"`{given[index]}` is no Unicode script, such as Latin, Cyrillic, Arabic or Han", index)
        return names

    @field_validator("languages", mode="before")
    @classmethod
    def _norwegian(cls, given: object) -> object:
        """YAML reads a bare `no` as false."""
        return ["no" if code is False else code for code in given] if isinstance(given, list) else given

    @field_validator("languages")
    @classmethod
    def _known_languages(cls, codes: list[str]) -> list[str]:
        from policies.scripts import known_languages

        for index, code in enumerate(codes):
            if code not in known_languages():
                raise Problem(f"unknown language `{code}`; {nearest(code, known_languages())}", index)
        return codes

    @cached_property
    def language_rule(self) -> "LanguageRule | None":
        if not self.scripts and not self.languages:
            return None
        from policies.scripts import LanguageRule

        return LanguageRule(self.scripts, self.languages)
