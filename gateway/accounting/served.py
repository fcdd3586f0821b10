"""The prices of a call as it was served: by another model, in another tier or in another region than was held."""

from dataclasses import replace

from budgets.rates import Price
from budgets.usage import Usage
from gateway.accounting.service import Accounting
from gateway.dialects.fallbacks import MAX_FALLBACKS, may_have_served, provider_fallbacks
from gateway.pipeline.attempt import Attempt

_SERVED_TIERS = {"default": "", "standard": ""} | {each: each for each in ("flex", "priority", "fast", "ultrafast")}


def price_as_served(accounting: Accounting, attempt: Attempt, reserved: Price) -> Price:
    reply, request, target, asked = attempt.reply, attempt.request, attempt.target, attempt.request.price_tier
    tier = _SERVED_TIERS.get(reply.service_tier, asked)
    if tier == "priority" and asked == "fast":  # OpenAI's two names for one tier
        tier = asked
    attempt.tier = _SERVED_TIERS.get(tier, "")
    if models := may_have_served(request, reply):
        model, price = _dearest(accounting, attempt, models, tier)
        if len(models) > 1 and _price(accounting, attempt, reply.model, tier).borrowed_from:
            model, price = reply.model, _guess(accounting, attempt, tier)
        attempt.fallback_model = "" if model == target.model else model
        return price
    if target.provider.azure and reply.model and not reserved.is_configured:  # a deployment's name may say anything
        served = _price(accounting, attempt, reply.model, tier)
        if not served.borrowed_from:
            return served
    if tier == asked and reply.is_regional in (None, request.is_regional):
        return reserved
    return _price(accounting, attempt, target.model, tier)


def cost_of_others(accounting: Accounting, attempt: Attempt, others: list[tuple[str, Usage]], tier: str) -> int:
    """Of the models that the provider called beside the one that answered."""
    cost = 0
    for model, used in others:
        price = _price(accounting, attempt, model, tier)
        attempt.estimate = attempt.estimate or ("unpriced" if price.borrowed_from else "")
        cost += price.cost(used)
    return cost


def _dearest(accounting: Accounting, attempt: Attempt, models: list[str], tier: str) -> tuple[str, Price]:
    """A known price counts before any guess."""
    prices = [(model, _price(accounting, attempt, model, tier)) for model in models]
    return max(prices, key=lambda each: (not each[1].borrowed_from, sum(each[1].base[:2])))


def _guess(accounting: Accounting, attempt: Attempt, tier: str) -> Price:
    """For a name with no price: the dearest that was asked for, be that a guess too."""
    models = [attempt.target.model, *provider_fallbacks(attempt.request)[:MAX_FALLBACKS]]
    prices = [replace(_price(accounting, attempt, model, tier), borrowed_from=model) for model in models]
    return max(prices, key=lambda price: sum(price.base[:2]))


def _price(accounting: Accounting, attempt: Attempt, model: str, tier: str) -> Price:
    said = attempt.reply.is_regional
    regional = attempt.request.is_regional if said is None else said
    return accounting.price(attempt.target.with_model(model), tier, regional=regional)
