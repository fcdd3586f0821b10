"""`POST /v1/runs/{run}/outcome`: a client says whether a run's result was accepted."""

import re
from codecs import BOM_UTF8
from typing import TYPE_CHECKING, Any

from budgets.ledger import run_account
from gateway.dialects import exact_json
from gateway.dialects.document import dig
from gateway.pipeline.refusal import Refusal

if TYPE_CHECKING:
    from gateway.services import Services

OUTCOME_PATH = re.compile(r"/v1/runs/(.+)/outcome")


async def report_outcome(services: "Services", key: str, run: str, body: bytes) -> dict[str, Any]:
    try:
        accepted = dig(exact_json.loads(body.removeprefix(BOM_UTF8)), "accepted")
    except exact_json.JsonError:
        accepted = None
    if not isinstance(accepted, bool):
        raise Refusal("invalid_request", 'Send {"accepted": true} or {"accepted": false}.')
    journal = services.telemetry.journal
    # The ledger knows a run at once, on every replica; the journal knows it for longer.
    if await ledger_cost(services, key, run) is None and not await journal.steps.of_run(key, run):
        message = f"This key has no run `{run[:200]}`. A response names its run in `x-tidegate-run`."
        raise Refusal("invalid_request", message, status=404)
    await journal.set_outcome(key, run, accepted)
    return {"run": run, "accepted": accepted}


async def ledger_cost(services: "Services", key: str, run: str) -> int | None:
    (account,) = await services.accounting.ledger.read(run_account(key, run))
    return account.get("usd", 0) if account.get("calls") or account.get("usd") else None
