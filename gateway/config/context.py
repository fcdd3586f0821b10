"""What enters the model's window."""

from typing import TYPE_CHECKING, Annotated, Literal, Self

from pydantic import Field, HttpUrl, SecretStr, StringConstraints, model_validator

from gateway.config.globs import ToolGlobs
from gateway.config.routes import check_allowed
from gateway.config.section import Problem, Section, Word, nearest
from policies.context.trimming import MIN_TOKENS

if TYPE_CHECKING:
    from gateway.config.root import Config

Name = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9_.-]{1,64}$")]


class Trim(Section):
    max_tokens: int = Field(default=2000, ge=MIN_TOKENS)
    """The size to which a new tool result is cut."""
    exempt: ToolGlobs = []
    """Globs of tools whose results stay whole."""


class Window(Section):
    max_tokens: int = Field(ge=500)
    """The most that tools, system prompt and history may take together."""
    rebuild_to: float = Field(default=0.5, gt=0, le=0.9)
    """The share of `max_tokens` that is left after a rebuild. The lower, the longer the prefix then stays stable."""
    summary_model: str | None = None
    """`provider/model` that summarises what leaves the window. Without it, those steps are dropped."""
    summary_tokens: int = Field(default=500, ge=50)
    """The output limit of that call."""


class Source(Section):
    url: HttpUrl = Field(repr=False)
    """Is sent a POST with the user's message, and answers with text or with `{"text": ...}`."""
    headers: dict[Name, SecretStr] = {}
    """Sent with each request, such as `authorization`."""
    timeout_seconds: float = Field(default=2, gt=0, le=60)
    """After this the run goes on without the source."""
    priority: int = 0
    """Higher ones are served first from `source_tokens`."""
    max_tokens: int | None = Field(default=None, ge=25)
    """The most that this source may take."""
    required: bool = False
    """Whether the request fails when the source does."""
    injection: Annotated[Literal["flag", "withhold"], Word] = "withhold"
    """For text that tries to instruct the model."""


class Context(Section):
    trim: Trim | None = None
    """Cuts new tool results down to their useful part."""
    window: Window | None = None
    """Bounds the whole prompt."""
    sources: dict[Name, Source] = {}
    """HTTP endpoints that are asked at the start of a run, in parallel."""
    source_tokens: int = Field(default=2000, ge=100)
    """The budget that the sources share."""

    @model_validator(mode="after")
    def _check_room(self) -> Self:
        window = self.window
        if window and window.summary_model and window.summary_tokens >= window.max_tokens * window.rebuild_to:
            raise Problem("leaves no room in the rebuilt window", "window", "summary_tokens")
        if window and self.sources and self.source_tokens >= window.max_tokens:
            raise Problem("leaves no room in the window", "source_tokens")
        return self


def check_context(config: "Config") -> None:
    for name, policy in config.policies.items():
        if (window := policy.context.window) and window.summary_model is not None:
            provider, _, model = window.summary_model.partition("/")
            place = ("policies", name, "context", "window", "summary_model")
            if not model:
                raise Problem("must be `provider/model`", *place)
            if provider not in config.providers:
                raise Problem(f"unknown provider `{provider}`; {nearest(provider, config.providers)}", *place)
            check_allowed(policy, window.summary_model, *place)
