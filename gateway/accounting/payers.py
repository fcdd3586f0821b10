"""The accounts that pay for a call, with their limits."""

from budgets.ledger import Limits, account_name, run_account
from budgets.ledger.rules import DOLLAR_LIMITS
from gateway.config.policy import DEFAULT
from gateway.config.root import Config
from gateway.keys.caller import Caller

_DOLLAR_LIMITS = frozenset(DOLLAR_LIMITS)


def payers(config: Config, caller: Caller, run: str = "") -> dict[str, Limits]:
    budgets = config.policies[caller.policy or DEFAULT].budgets
    accounts = {run_account(caller.tenant, run): budgets.run.limits} if run else {}
    accounts[account_name("key", caller.tenant)] = budgets.key.limits
    if caller.team:
        team = config.teams.get(caller.team)
        accounts[account_name("team", caller.team)] = team.limits if team else {}
    # Clients make user ids up freely, so one gets an account only where a limit needs it.
    if caller.user and budgets.user.limits:
        accounts[account_name("user", caller.tenant, caller.user)] = budgets.user.limits
    return accounts


def has_dollar_limit(accounts: dict[str, Limits]) -> bool:
    return any(accounts.values()) and not all(map(_DOLLAR_LIMITS.isdisjoint, accounts.values()))
