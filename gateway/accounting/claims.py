"""The worst that an attempt can cost, as a claim on the ledger."""

from budgets.ledger import Claim
from budgets.output_limits import LONGEST_OUTPUT, WIDELY_ACCEPTED_OUTPUT, output_limit
from budgets.rates import Price, Rates, nano_ceiling
from gateway.accounting.payers import has_dollar_limit, payers
from gateway.accounting.reservation import RESERVATION
from gateway.accounting.sizes import PromptSize
from gateway.config.budgets import OUTPUT_FLOOR
from gateway.pipeline.attempt import Attempt
from gateway.pipeline.exchange import Exchange

TOOL_COUNTS = "tool_counts"
"""In an exchange's scratch: the run's counters that this step raises, as `Claim.counts` takes them."""
_CLOSING_INPUT = 500  # the note that asks for a wrap-up, and a small tool result
_MOST_OUTPUT = 20_000_000  # more than any provider writes in a call; it keeps an absurd request's hold in range
_LONG_CACHE_LIFETIMES = (b'"1h"', b'"12h"')


def claim_for(exchange: Exchange, attempt: Attempt, price: Price, prompt: PromptSize, input_tokens: int) -> Claim:
    request, policy, run = attempt.request, exchange.policy, exchange.identity.run
    accounts = payers(exchange.config, exchange.caller, run)
    rates, most, choices = price.rates(input_tokens), longest_output(attempt), request.choices
    claim = Claim(
        accounts,
        input_tokens=input_tokens,
        likely_input_tokens=min(prompt.likely, input_tokens),
        input_rate=_dearest_input_rate(attempt, rates) if has_dollar_limit(accounts) else rates.input,
        likely_input_rate=rates.input,
        output_rate=rates.output + (price.output_surcharge if price.surcharges and request.may_get_media else 0),
        max_output=min(most * choices, _MOST_OUTPUT),
        min_output=min(min(most, OUTPUT_FLOOR + request.highest_thinking_budget) * choices, _MOST_OUTPUT),
        model=f"{attempt.target.name}/{attempt.target.model}",
        step=_is_step(exchange, attempt) and (exchange.dialect.conversational or not run),
        paced=len(exchange.attempts) == 1 or not any(map(_was_admitted, exchange.attempts[:-1])),
        counts=exchange.scratch.get(TOOL_COUNTS, {}),
        enforce=policy.mode != "observe",
        hold_seconds=exchange.config.hold_seconds,
    )
    if run and policy.budgets.run.on_limit == "wrap_up" and exchange.dialect.conversational:
        closing_input, closing_output = min(input_tokens, 2 * prompt.likely) + _CLOSING_INPUT, claim.min_output
        claim.spare_tokens = closing_input + closing_output
        claim.spare_usd = nano_ceiling(closing_input * claim.input_rate + closing_output * claim.output_rate)
    return claim


def longest_output(attempt: Attempt) -> int:
    longest = 0
    for asked in attempt.request.output_limits:
        longest = max(longest, (output_limit(attempt.target.model) or LONGEST_OUTPUT) if asked is None else asked)
    return longest


def acceptable_output(attempt: Attempt, tokens: int) -> int:
    """`tokens`, or less where the provider might turn down so high a limit."""
    request = attempt.request
    if request.max_output_tokens is not None or output_limit(attempt.target.model):
        return tokens
    return min(tokens, WIDELY_ACCEPTED_OUTPUT + request.thinking_budget)


def _is_step(exchange: Exchange, attempt: Attempt) -> bool:
    """A retry or a fallback is the step if the attempts before it cost nothing."""
    if attempt.reason in ("first", "side"):
        return attempt.reason == "first"
    return not any(each.usage for each in exchange.attempts if each.reason != "side")


def _was_admitted(attempt: Attempt) -> bool:
    """A request counts towards a rate with its first call, which may be a stage's own."""
    return RESERVATION in attempt.scratch and attempt.scratch[RESERVATION].admission.hold is not None


def _dearest_input_rate(attempt: Attempt, rates: Rates) -> int:
    dearest = max(rates.input, rates.cache_read, rates.cache_write)
    if rates.cache_write_long > dearest:
        body = attempt.request.document.to_bytes()
        if any(lifetime in body for lifetime in _LONG_CACHE_LIFETIMES):
            return rates.cache_write_long
    return dearest
