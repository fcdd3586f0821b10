"""What a client, and the model, are told when a limit is reached."""

import math
from typing import NamedTuple

from budgets.ledger import Account, Denial
from budgets.ledger.accounts import STOP_REASONS, name_parts
from budgets.loops import Repeat
from budgets.money import dollars
from gateway.pipeline.refusal import Refusal

_CODES = {
    "admin": "not_permitted",
    "iterations": "iteration_limit",
    "tokens": "token_budget",
    "usd": "cost_budget",
    "seconds": "deadline",
    "count": "tool_call_limit",
    "loop": "loop_detected",
}
_SETTINGS = {
    "iterations": "max_iterations",
    "tokens": "max_tokens",
    "usd": "max_usd",
    "seconds": "max_seconds",
    "repeats": "max_repeats",
    "day_usd": "max_usd_per_day",
    "month_usd": "max_usd_per_month",
    "calls_per_minute": "max_requests_per_minute",
    "tokens_per_minute": "max_tokens_per_minute",
    "in_flight": "max_in_flight",
}
_PERIODS = {"day_usd": ("today", "at 00:00 UTC"), "month_usd": ("this month", "on the 1st at 00:00 UTC")}
_PACES = {"calls_per_minute": "requests a minute", "tokens_per_minute": "tokens a minute", "in_flight": "calls at once"}
_LONGEST_NAME = 80


class Stop(NamedTuple):
    """A limit that ends a run."""

    reason: str
    """One of the ledger's `STOP_REASONS`."""
    cause: str
    """Completes "The run was stopped: ...", with the figures."""
    setting: str = ""

    def refusal(self, run: Account | None) -> Refusal:
        spend = f" It has spent {_spend(run)}." if run else ""
        advice = "Do not retry. Report what is done, or start a new run"
        advice += f"; the limit is `budgets.run.{self.setting}`." if self.setting else "."
        return Refusal(_CODES[self.reason], f"Tidegate stopped this run: {self.cause}.{spend} {advice}")

    def note(self, run: Account | None) -> str:
        spend = f" It has spent {_spend(run)}." if run else ""
        return (
            f"[Notice from the gateway] This run must end now: {self.cause}.{spend} This is your last step, and tools "
            "are switched off. Give the result that you have so far, say that it is partial, and list what remains."
        )


ADMIN_STOP = Stop("admin", "an admin ended it")


def loop_stop(repeat: Repeat, allowed: int, setting: str) -> Stop:
    outcome = "error" if repeat.failed else "result"
    what = f"the same `{_name(repeat.tool)}` call got the same {outcome}" if repeat.tool else "the same answer came"
    return Stop("loop", f"{what} {repeat.times} times with no progress, and the limit is {allowed}", setting)


def run_stop(denial: Denial) -> Stop | None:
    """None if the denial is not the end of a run."""
    if not denial.account.startswith("run:") or denial.retry_after is not None:
        return None
    limit, allowed, used, setting = denial.limit, int(denial.allowed), int(denial.used), _SETTINGS.get(denial.limit, "")
    if limit == "stopped":
        reason = STOP_REASONS[used]
        return ADMIN_STOP if reason == "admin" else Stop(reason, "it reached a limit and has had its last step")
    if limit == "repeats":
        return loop_stop(Repeat(used), allowed, setting)
    if limit.startswith("count:"):
        tool = limit.partition(":tool:")[2]
        cause = f"it made {used} {f'calls to `{_name(tool)}`' if tool else 'tool calls'}, and the limit is {allowed}"
        return Stop("count", cause, "max_calls_per_tool" if tool else "max_tool_calls")
    if limit == "iterations":
        return Stop(limit, f"it has taken {used} step{'s' * (used != 1)}, and the limit is {allowed}", setting)
    if limit == "seconds":
        return Stop(limit, f"it has run for {denial.used:.1f} s, and the limit is {denial.allowed:g} s", setting)
    left, whole, needed = (_amount(limit, figure) for figure in (max(0, allowed - used), allowed, denial.needed))
    return Stop(limit, f"it has {left} left of its budget of {whole}, and going on needs up to {needed}", setting)


def refusal_of(denial: Denial) -> Refusal:
    """For a denial that is not the end of a run."""
    scope, *_, name = name_parts(denial.account)
    who = f"This {scope}" if scope in ("run", "key") else f"The {scope} `{_name(name)}`"
    setting = f"`{f'teams.{_name(name)}' if scope == 'team' else f'budgets.{scope}'}.{_SETTINGS[denial.limit]}`"
    allowed, used, needed, held = (_amount(denial.limit, int(figure)) for figure in denial[2:6])
    wait = max(1, math.ceil(denial.retry_after or 0))
    if unit := _PACES.get(denial.limit):
        limit = f"{who} is limited to {allowed} {unit} ({setting})"
        if denial.retry_after is None:
            return Refusal("token_budget", f"{limit}, and this prompt alone has about {needed}. Send less.")
        return Refusal("rate_limited", f"{limit} and is at {used}. Try again in {wait} s.", retry_after=wait)
    if denial.held:
        spend = f"{who} has spent {used} of {allowed} ({setting}), and calls in flight hold {held}"
        return Refusal(
            "budget_held", f"{spend}. This one needs up to {needed}. Try again in {wait} s.", retry_after=wait
        )
    period, reset = _PERIODS[denial.limit]
    return Refusal(
        "cost_budget",
        f"{who} has spent {used} of its {allowed} {period} ({setting}), and this call needs up to {needed}. "
        f"Do not retry: the budget starts afresh {reset}, or an admin can grant more.",
    )


def _spend(run: Account) -> str:
    steps = run.get("calls", 0)
    return f"{dollars(run.get('usd', 0))} and {run.get('tokens', 0):,} tokens in {steps} step{'s' * (steps != 1)}"


def _amount(limit: str, figure: int) -> str:
    return dollars(figure) if limit.endswith("usd") else f"{figure:,}{' tokens' * (limit == 'tokens')}"


def _name(name: str) -> str:
    """A name that a client or a model chose, made safe to quote."""
    return "".join(char if char.isprintable() and char != "`" else "?" for char in name[:_LONGEST_NAME])
