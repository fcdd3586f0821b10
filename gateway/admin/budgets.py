"""Budgets, for an admin and for a key itself."""

import heapq
from typing import TYPE_CHECKING, Annotated, Any, Literal

from fastapi import APIRouter, HTTPException, Query
from pydantic import AwareDatetime, BaseModel, ConfigDict, Field

from budgets.ledger import Account, Limits, account_name
from budgets.ledger.accounts import DAY, SPENDER_LIFETIME, name_parts
from budgets.money import to_nano
from gateway.accounting.payers import has_dollar_limit, payers
from gateway.accounting.reports import account_report, estimate_report
from gateway.admin.auth import Admin, Gateway, Viewer
from gateway.config.policy import DEFAULT
from gateway.pipeline.exchange import Exchange

if TYPE_CHECKING:
    from gateway.services import Services

router = APIRouter(tags=["budgets"])

Scope = Literal["key", "team", "user", "run"]


class Grant(BaseModel):
    model_config = ConfigDict(extra="forbid")

    usd: float = Field(ge=0.000001, le=1_000_000, strict=True)
    until: AwareDatetime


async def own_budget(services: "Services", exchange: Exchange) -> dict[str, Any]:
    """The answer to `GET /v1/budget`: each account that a call with the same headers would pay from."""
    ledger, run = services.accounting.ledger, exchange.inbound.headers.get("x-tidegate-run", "").strip()
    limits = payers(exchange.config, exchange.caller, run)
    accounts = zip(limits, await ledger.read(*limits), strict=True)
    reports = (account_report(name, account, limits[name], ledger.now().ms) for name, account in accounts)
    return {report["scope"]: report for report in reports}


@router.get("/budgets")
async def list_accounts(
    _: Viewer,
    services: Gateway,
    scope: Scope = "key",
    key: str | None = None,
    limit: Annotated[int, Query(ge=1, le=1000)] = 100,
) -> dict[str, Any]:
    """The accounts of one scope, those that spent most this month first."""
    top: list[tuple[int, str, Account]] = []
    count = 0
    async for name, account in services.accounting.ledger.accounts(scope):
        if key in (None, name_parts(name)[1]):
            count += 1
            (heapq.heappush if count <= limit else heapq.heappushpop)(top, (account["month_usd"], name, account))
    return {"count": count, "accounts": [_report(services, *entry[1:]) for entry in sorted(top, reverse=True)]}


@router.get("/budgets/{scope}/{name:path}")
async def read_account(_: Viewer, services: Gateway, scope: Scope, name: str, key: str | None = None) -> dict[str, Any]:
    """One account. A user or a run needs `key` if several keys have one of this name."""
    return await _read(services, await _find(services, scope, name, key))


@router.post("/budgets/{scope}/{name:path}/grants")
async def grant(
    admin: Admin, services: Gateway, scope: Scope, name: str, extra: Grant, key: str | None = None
) -> dict[str, Any]:
    """Raises each of the account's dollar limits until a given time."""
    ledger, until = services.accounting.ledger, extra.until.timestamp()
    if not 0 < until * 1000 - ledger.now().ms <= SPENDER_LIFETIME:
        raise HTTPException(422, f"until: must be in the next {SPENDER_LIFETIME // DAY} days")
    account = await _find(services, scope, name, key)
    if not has_dollar_limit({account: _limits(services, account)}):
        raise HTTPException(409, f"The {scope} `{name}` has no dollar limit to raise.")
    await ledger.grant(account, to_nano(extra.usd), until)
    await admin.record("budget.grant", account, usd=extra.usd, until=extra.until.isoformat())
    return await _read(services, account)


@router.delete("/budgets/{scope}/{name:path}/grants")
async def end_grants(
    admin: Admin, services: Gateway, scope: Scope, name: str, key: str | None = None
) -> dict[str, Any]:
    """Takes all of the account's grants back."""
    account = await _find(services, scope, name, key)
    await services.accounting.ledger.end_grants(account)
    await admin.record("budget.end_grants", account)
    return await _read(services, account)


@router.post("/runs/{run:path}/stop")
async def stop_run(admin: Admin, services: Gateway, run: str, key: str | None = None) -> dict[str, Any]:
    """Refuses every further step of a run. A call in flight ends as usual, unless it awaits approval."""
    account = await _find(services, "run", run, key)
    await services.accounting.ledger.stop_run(account)
    await services.approvals.withdraw_all(name_parts(account)[1], run)
    await admin.record("run.stop", run, key=name_parts(account)[1])
    return await _read(services, account)


@router.get("/estimates")
async def list_estimates(
    _: Viewer, services: Gateway, key: str | None = None, limit: Annotated[int, Query(ge=1, le=50_000)] = 1000
) -> dict[str, Any]:
    """Costs that are not the provider's own figures, newest first."""
    found = []
    async for estimate in services.accounting.ledger.estimates():
        if key is None or account_name("key", key) in estimate["accounts"]:
            found.append(estimate_report(estimate))
            if len(found) == limit:
                break
    return {"estimates": found}


async def _find(services: "Services", scope: Scope, name: str, key: str | None) -> str:
    """The name of an account that has spent, or that the config or a key leads one to expect."""
    ledger, keys = services.accounting.ledger, services.keys.index().by_name
    if scope in ("key", "team") or key is not None:
        account = account_name(scope, name) if scope in ("key", "team") else account_name(scope, key or "", name)
        expected = {"key": name in keys, "team": name in services.config.teams, "run": False}
        is_expected = key in keys and _limits(services, account) if scope == "user" else expected[scope]
        found = [account] if is_expected or "started" in (await ledger.read(account))[0] else []
    else:
        found = [account async for account, _ in ledger.accounts(scope) if name_parts(account)[-1] == name]
    if not found:
        which = "that spent under a `user` limit" if scope == "user" else "that spent"
        raise HTTPException(404, f"There is no {scope} `{name}`. `/admin/budgets?scope={scope}` lists those {which}.")
    if len(found) > 1:
        raise HTTPException(409, f"{len(found)} keys have a {scope} `{name}`. Say whose with `?key=`.")
    return found[0]


def _limits(services: "Services", account: str) -> Limits:
    config, (scope, owner, *_) = services.config, name_parts(account)
    if scope == "team":
        return config.teams[owner].limits if owner in config.teams else {}
    key = services.keys.index().by_name.get(owner)
    budgets = config.policies.get(key.policy if key else DEFAULT, config.policies[DEFAULT]).budgets
    return {"key": budgets.key.limits, "user": budgets.user.limits, "run": budgets.run.limits}[scope]


def _report(services: "Services", name: str, account: Account) -> dict[str, Any]:
    return account_report(name, account, _limits(services, name), services.accounting.ledger.now().ms)


async def _read(services: "Services", name: str) -> dict[str, Any]:
    return _report(services, name, (await services.accounting.ledger.read(name))[0])
