"""Prices and limits."""

from functools import cached_property
from typing import TYPE_CHECKING, Annotated, Literal, cast

from pydantic import AfterValidator, BeforeValidator, Field

from budgets.ledger import Limits
from budgets.money import to_nano
from budgets.rates import Rates
from gateway.config.globs import Entry, ToolGlobs
from gateway.config.keys import Name
from gateway.config.section import Problem, Section, Word

if TYPE_CHECKING:
    from gateway.config.root import Config

OUTPUT_FLOOR = 256


def _not_a_switch(value: object) -> object:
    if isinstance(value, bool) or (isinstance(value, str) and value.lower() in ("off", "none", "unlimited")):
        raise ValueError("must be a number; use null for no limit")
    return value


_Number = BeforeValidator(_not_a_switch)
Count = Annotated[int, _Number, Field(ge=1, le=10**12)]
Allowance = Annotated[int, _Number, Field(ge=0, le=10**12)]
Usd = Annotated[float, _Number, Field(ge=0, le=9_000_000)]
Seconds = Annotated[float, _Number, Field(gt=0, le=10**9)]
SmallGlobs = Annotated[ToolGlobs, AfterValidator(lambda globs: [glob.lower() for glob in globs])]


def _folded(name: str) -> str:
    return name.casefold().replace("_", "-")


def _limits(**values: float | None) -> Limits:
    given = {name: value for name, value in values.items() if value is not None}
    return cast(Limits, {name: to_nano(value) if name.endswith("usd") else value for name, value in given.items()})


class RequestBudget(Section):
    max_input_tokens: Count | None = None
    """Refuses a longer prompt. Text that the provider has not counted yet counts as a token per four bytes."""
    max_output_tokens: Count | None = None
    """Lowers a higher or missing output limit to this."""


class RunBudget(Section):
    max_iterations: Count | None = None
    """Lets this many steps through and refuses the next."""
    max_tokens: Count | None = None
    """Input and output tokens of all steps together, cached ones included."""
    max_usd: Usd | None = None
    """What a run may cost, its sub-agents included."""
    max_seconds: Seconds | None = None
    """No step starts later than this after the first. Waiting for an approval does not count."""
    max_tool_calls: Allowance | None = None
    """Refuses the step that reports more tool results than this."""
    max_calls_per_tool: Count | None = None
    """The same for any one tool."""
    max_repeats: Count | None = None
    """How often the same call may get the same result, or the model give the same answer, with nothing new between."""
    max_failing_repeats: Count | None = 10
    """The same for calls that fail. Unless it is set too, `max_repeats` replaces it."""
    may_repeat: SmallGlobs = []
    """Globs of tools, such as `sleep`, that loop detection ignores."""
    on_limit: Annotated[Literal["stop", "wrap_up"], Word] = "stop"
    """`wrap_up` gives the model one last step, without tools, to report what it has."""

    @cached_property
    def limits(self) -> Limits:
        return _limits(
            iterations=self.max_iterations,
            tokens=self.max_tokens,
            usd=self.max_usd,
            seconds=self.max_seconds,
            repeats=self.max_repeats,
        )


class SpenderBudget(Section):
    max_usd_per_day: Usd | None = None
    """Days are UTC."""
    max_usd_per_month: Usd | None = None
    """Calendar months, in UTC."""
    max_requests_per_minute: Count | None = None
    """Over a sliding minute."""
    max_tokens_per_minute: Count | None = None
    """Input and output tokens over a sliding minute."""
    max_in_flight: Count | None = None
    """Calls at the same time."""

    @cached_property
    def limits(self) -> Limits:
        return _limits(
            day_usd=self.max_usd_per_day,
            month_usd=self.max_usd_per_month,
            calls_per_minute=self.max_requests_per_minute,
            tokens_per_minute=self.max_tokens_per_minute,
            in_flight=self.max_in_flight,
        )


class Budgets(Section):
    request: RequestBudget = Field(default_factory=RequestBudget)
    """Limits on one call."""
    run: RunBudget = Field(default_factory=RunBudget)
    """Limits on all steps from a user's message to the final answer."""
    key: SpenderBudget = Field(default_factory=SpenderBudget)
    """Limits on each key that has this policy."""
    user: SpenderBudget = Field(default_factory=SpenderBudget)
    """Limits on each end user of a key, as `x-tidegate-user` names them."""
    on_store_down: Annotated[Literal["auto", "open", "closed"], Word] = "auto"
    """`open` serves on and writes the spend later; `closed` refuses. `auto` is closed under any dollar limit."""
    wait_seconds: Annotated[float, _Number, Field(ge=0, le=60)] = 2
    """How long a call that only other calls in flight are blocking waits before it is refused."""


class ModelPrice(Section):
    input: Usd
    """USD per million tokens, like the others."""
    output: Usd
    """Reasoning included. Write 0 for an embedding model."""
    cache_read: Usd | None = None
    """By default the input price."""
    cache_write: Usd | None = None
    """By default the input price."""
    cache_write_long: Usd | None = None
    """For writes kept an hour or more. By default twice the input price, if writes cost extra at all."""

    @property
    def rates(self) -> Rates:
        return Rates.per_million(self.input, self.output, self.cache_read, self.cache_write, self.cache_write_long)


class BudgetSettings(Section):
    prices: dict[Entry, ModelPrice] = {}
    """By `model`, `provider/model` or a glob of either. They override the bundled table."""
    unpriced: Annotated[Literal["estimate", "refuse"], Word] = "estimate"
    """`estimate` bills a model that has no price like the dearest of its family."""
    teams: dict[Name, SpenderBudget] = {}
    """Limits on all keys of a team together. A key names its team with `team`."""
    hold_seconds: Annotated[float, _Number, Field(ge=2, le=3600)] = 60
    """How long money stays held for a call whose gateway process has died."""

    def team_slip(self, team: str | None) -> str | None:
        """A team that is not listed has no limits, so one that is only spelled otherwise there is a mistake."""
        meant = [name for name in self.teams if team and team not in self.teams and _folded(name) == _folded(team)]
        return f"`teams` has no `{team}`, so it would have no limits; did you mean `{meant[0]}`?" if meant else None


def check_budgets(config: "Config") -> None:
    """Raises `Problem` for a limit that can never act."""
    for name, key in config.keys.items():
        if slip := config.team_slip(key.team):
            raise Problem(slip, "keys", name, "team")
    for name, policy in config.policies.items():
        run, place = policy.budgets.run, ("policies", name, "budgets", "run")
        counted = (run.max_tool_calls, run.max_calls_per_tool, run.max_failing_repeats)
        if run.on_limit == "wrap_up" and not run.limits and all(limit is None for limit in counted):
            raise Problem("there is no run limit to wrap up at", *place, "on_limit")
