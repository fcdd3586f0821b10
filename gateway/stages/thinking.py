from gateway.dialects.translation.chat_quirks import rename_output_limit
from gateway.dialects.translation.thinking import ABOVE_HIGH, THINKING_FIELDS
from gateway.dialects.view import ShapeError
from gateway.pipeline.attempt import Attempt
from gateway.pipeline.exchange import Exchange
from gateway.pipeline.refusal import Refusal
from gateway.pipeline.stage import Stage
from gateway.stages.translate import report_dropped
from policies.thinking.plan import already_says, settle, with_own_effort
from policies.thinking.table import Family, Level

LEAST_THINKING = "least_thinking"
"""In an attempt's scratch, if the gateway chose the thinking budget: the smallest that the model takes."""


class Thinking(Stage):
    """Says the level that `route` chose, or the client's own, in the terms of the model that is really called."""

    name = "thinking"

    async def on_attempt(self, exchange: Exchange, attempt: Attempt) -> None:
        level: Level | None = "off" if attempt.reason == "side" else exchange.scratch.get("thinking")
        untouched = attempt.translator is None and attempt.target.model == exchange.request.model
        if (level is None and untouched) or attempt.dialect.name not in THINKING_FIELDS:
            return
        if (
            attempt.dialect.name == "chat"
            and "max_tokens" in attempt.request.body
            and "max_tokens" in attempt.target.refused
        ):
            rename_output_limit(attempt.request, "max_tokens", "max_completion_tokens")
        try:
            self._set(exchange, attempt, level)
        except ShapeError as error:
            raise Refusal("invalid_request", f"The request body cannot be used: {error}.") from None

    def _set(self, exchange: Exchange, attempt: Attempt, chosen: Level | None) -> None:
        request, fields, family = attempt.request, THINKING_FIELDS[attempt.dialect.name], self._family(attempt)
        wanted = chosen or self._clients_level(exchange, attempt, family)
        as_written = chosen is None and attempt.translator is None
        if family is None:
            if wanted and not as_written and attempt.reason != "side":
                exchange.flag("thinking_unknown_model", model=attempt.target.label, wanted=wanted)
            return
        limit, cap = request.max_output_tokens, exchange.policy.budgets.request.max_output_tokens
        if cap and not as_written and not exchange.observing:
            # `reserve` lowers the limit to this, and would refuse a thinking budget that the client never asked for.
            limit = cap if limit is None else min(limit, cap)
        plan = settle(family, wanted, fields.features(request), limit)
        if wanted and as_written and not plan.lowered_by and already_says(family, wanted, fields.stated(request)):
            plan = plan._replace(setting=None)
        if plan.setting and plan.setting.budget and not as_written:
            attempt.scratch[LEAST_THINKING] = family.min_budget
        if fields.effort_stands_apart:
            plan = with_own_effort(plan, family, fields.stated(request))
        attempt.details[self.name] = {"level": plan.level, "wanted": wanted}
        if plan.lowered_by:
            exchange.flag("thinking_lowered", wanted=wanted, because=plan.lowered_by)
        elif chosen is None and plan.setting and (effort := _clients_effort(exchange)) in ABOVE_HIGH:
            exchange.flag("thinking_lowered", wanted=effort, because="model")
        report_dropped(exchange, set(fields.apply(request, plan)))

    def _clients_level(self, exchange: Exchange, attempt: Attempt, family: Family | None) -> Level | None:
        """An effort without thinking stays so where the new model allows. Elsewhere the effort is the nearest level."""
        request, fields = exchange.request, THINKING_FIELDS[exchange.dialect.name]
        level, can_stay = fields.level(request), family and family.switches_off and attempt.translator is None
        if level and can_stay and fields.effort_stands_apart and fields.stated(request).type is None:
            own = self.config.thinking_table.find(exchange.dialect.api, request.model)
            return "off" if own and own.default == "off" else level
        return level

    def _family(self, attempt: Attempt) -> Family | None:
        provider, table = attempt.target.provider, self.config.thinking_table
        return (
            table.families[provider.thinking] if provider.thinking else table.find(provider.api, attempt.target.model)
        )


def _clients_effort(exchange: Exchange) -> object:
    return THINKING_FIELDS[exchange.dialect.name].stated(exchange.request).effort
