"""One request's route: the rules' answer, weighed against where its run and its cache already are."""

import time
from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any, cast, get_args

from budgets.money import to_usd
from gateway.config.routes import Mode
from gateway.pipeline.exchange import Exchange
from gateway.pipeline.refusal import Refusal
from gateway.upstream.routing import classifier
from gateway.upstream.routing.facts import Facts, run_money
from gateway.upstream.routing.memo import Memo, recall
from gateway.upstream.routing.router import Choice, Router, level_of
from gateway.upstream.target import Target, first_target
from policies.routing.moving import Tariff, should_stay
from policies.routing.targets import Target as Name
from policies.routing.targets import members
from policies.thinking.table import Level

if TYPE_CHECKING:
    from gateway.services import Services

THINKING_HEADER = "x-tidegate-thinking"
CACHE_WORTH_A_LEVEL = 4096
"""With a warm prompt of this many tokens, `auto` does not lower thinking: the change would cost the cache."""

_COMPLEXITY = "request.complexity"
_LEVELS: tuple[Level, ...] = get_args(Level)


class Decision:
    def __init__(self, services: "Services", router: Router, exchange: Exchange) -> None:
        self._services, self._router, self._exchange = services, router, exchange
        self._model, caller = exchange.request.model, exchange.caller
        self._candidates = router.candidates(self._model, exchange.dialect)
        self._facts = Facts(exchange.request, exchange.dialect, exchange.size, exchange.inbound.headers, caller)
        self._undecided: list[str] = []
        self._memo = memo = self._recall()
        self._in_run = memo is not None and not exchange.identity.starts_run
        if memo and self._in_run and memo.complexity is not None:
            self._facts.known[_COMPLEXITY] = memo.complexity

    async def make(self) -> None:
        exchange, memo = self._exchange, self._memo
        choice, why = await self._choose()
        targets = self._targets(choice)
        if memo and (why != "rule" or self._keeps_its_place(memo, choice, targets)):
            targets.sort(key=lambda target: target.label != memo.target)
        if exchange.request.is_partly_stored:
            # No other provider has the history that the request refers to.
            home = last.target.partition("/")[0] if (last := recall(exchange)) else targets[0].name
            targets = [target for target in targets if target.name == home] or targets[:1]
        level = await self._level(choice, why, targets[0]) if exchange.dialect.has_history else None
        complexity = self._facts.known.get(_COMPLEXITY)
        details: dict[str, Any] = {"rule": choice.label, "why": why, "targets": [each.label for each in targets]}
        optional = {"thinking": level, "complexity": complexity, "undecided": self._undecided or None}
        exchange.details["route"] = details | {name: value for name, value in optional.items() if value is not None}
        if exchange.observing and level:
            exchange.flag("would_set_thinking", level=level)
        used = self._router.needed(choice, self._model, exchange.dialect, targets) if exchange.observing else targets
        if used[:1] != targets[:1]:
            exchange.flag("would_route", rule=choice.label, to=targets[0].label)
        if not used:
            exchange.targets = [first_target(exchange.config, exchange.dialect, self._model)]
            return
        exchange.targets, exchange.scratch["thinking"] = used, None if exchange.observing else level
        exchange.scratch["route"] = Memo(self._model, choice.label, level, complexity)
        if choice is not self._router.unrouted:
            exchange.headers["x-tidegate-route"] = choice.label

    def _recall(self) -> Memo | None:
        exchange, previous = self._exchange, self._exchange.identity.previous
        memo, request = recall(exchange), exchange.request
        if memo is None or previous is None or memo.model != self._model or exchange.identity.stands_alone:
            return None
        # Tied by a header alone and with another system prompt, this is a sub-agent: it shares no cache.
        if exchange.identity.link == "session" and previous.head != request.prompt.head_name():
            return None
        return memo

    async def _choose(self) -> tuple[Choice, str]:
        """The rule, and why: it matched (`rule`), the `run` is on it, or it holds the `cache`."""
        memo, earlier = self._memo, self._earlier_choice()
        if earlier and (self._in_run or self._exchange.request.is_partly_stored):
            winner = await self._winner(self._contenders(earlier))
            return (earlier, "run") if winner.label == earlier.label else (winner, "rule")
        winner = await self._winner(self._candidates)
        if memo and earlier and winner is not earlier and memo.complexity is not None and not winner.rule.interrupt:
            # Only an easier task is a reason that may give way to the cache. Any other condition may be a requirement.
            as_before = replace(self._facts, known=self._facts.known | {_COMPLEXITY: memo.complexity})
            if self._router.winner(self._candidates, as_before, []) is earlier:
                held = next(each for each in self._targets(earlier) if each.label == memo.target)
                if self._cache_pays(memo, held, self._targets(winner)[0]):
                    self._facts.known[_COMPLEXITY] = memo.complexity
                    return earlier, "cache"
        return winner, "rule"

    def _contenders(self, held: Choice) -> list[Choice]:
        """Within a run: the rules that may interrupt it, then its own. One that interrupts can also let it go."""
        place = self._candidates.index(held) if held in self._candidates else len(self._candidates)
        before = [each for each in self._candidates[:place] if each.rule.interrupt]
        return before + (self._candidates[place:] if held.rule.interrupt else [held._replace(when=None)])

    def _earlier_choice(self) -> Choice | None:
        """The rule of the step before, if the policy still has it and it still leads to the same target."""
        memo = self._memo
        for choice in (*self._candidates, self._router.unrouted) if memo else ():
            if memo and choice.label == memo.rule:
                try:
                    return choice if any(each.label == memo.target for each in self._targets(choice)) else None
                except Refusal:
                    return None
        return None

    async def _winner(self, candidates: list[Choice]) -> Choice:
        for choice in candidates:
            if choice.when is not None:
                await self._learn(choice.when.reads)
            if self._router.winner([choice], self._facts, self._undecided) is choice:
                return choice
        return self._router.unrouted

    async def _learn(self, names: frozenset[str]) -> None:
        """Fetches the values that the request alone cannot tell."""
        exchange, known = self._exchange, self._facts.known
        known["run.step"] = exchange.identity.step
        if names & {"run.usd_spent", "run.usd_left"} and "run.usd_spent" not in known:
            known |= run_money(exchange.policy, to_usd(await self._services.accounting.run_spend(exchange)))
        asks = exchange.policy.classifier if _COMPLEXITY in names and _COMPLEXITY not in known else None
        task = self._facts.task if asks and exchange.dialect.has_history and not exchange.observing else ""
        if asks and task and await self._services.accounting.has_steps_left(exchange):
            rating = await classifier.rate(self._services, exchange, asks, task)
            known[_COMPLEXITY] = self._facts[_COMPLEXITY] if rating is None else rating

    def _targets(self, choice: Choice) -> list[Target]:
        return self._router.targets(choice, self._model, self._exchange.dialect, self._exchange.identity.conversation)

    def _keeps_its_place(self, memo: Memo, choice: Choice, targets: list[Target]) -> bool:
        """Whether a new run stays where the last one ended, although the rule lists another target first."""
        first, held = targets[0], next((each for each in targets if each.label == memo.target), None)
        if held is None or held is first:
            return False
        pool = {str(Name.parse(text, self._model)) for text in members(choice.rule.to[:1])}
        if self._is_warm() and (held.model == first.model or held.label in pool):
            return True
        return self._cache_pays(memo, held, first)

    def _is_warm(self) -> bool:
        previous = self._exchange.identity.previous
        return previous is not None and time.time() - previous.at < self._exchange.policy.warm_cache_seconds

    def _cache_pays(self, memo: Memo, held: Target, proposed: Target) -> bool:
        if not self._is_warm():
            return False
        rates = [self._services.accounting.price(each).rates(memo.tokens) for each in (held, proposed)]
        current, other = (Tariff(each.input, each.output, each.cache_read, each.cache_write) for each in rates)
        return should_stay(current, other, memo.tokens)

    async def _level(self, choice: Choice, why: str, first: Target) -> Level | None:
        exchange, memo, asked = self._exchange, self._memo, asked_mode(self._exchange.inbound.headers)
        mode = self._router.mode(choice, asked)
        if memo and self._in_run and why == "run":
            level = memo.thinking
        else:
            if mode == "auto" and not self._facts["request.classification"]:
                await self._learn(frozenset([_COMPLEXITY]))
            level = level_of(mode, self._facts)
            warm = memo and memo.target == first.label and memo.tokens >= CACHE_WORTH_A_LEVEL and self._is_warm()
            if mode == "auto" and warm and level and memo and memo.thinking:
                level = max(level, memo.thinking, key=_LEVELS.index)
        if asked and (asked != mode or asked not in ("auto", level or "keep")):
            exchange.flag("thinking_header_ignored", asked=asked)
        return level


def asked_mode(headers: Mapping[str, str]) -> Mode | None:
    asked = headers.get(THINKING_HEADER, "").strip().lower()
    if asked and asked not in get_args(Mode):
        raise Refusal("invalid_request", f"`{THINKING_HEADER}` must be one of: {', '.join(get_args(Mode))}.")
    return cast(Mode, asked) or None
