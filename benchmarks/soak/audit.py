"""After the load: the ledger against the provider's bill, the memory samples, and the logs."""

import asyncio
import statistics
from collections import Counter
from collections.abc import Iterator
from time import monotonic
from typing import Any

import aiohttp

from benchmarks.soak.site import BUDGETS, HOLD_SECONDS, KEY_CAP_USD, PROVIDER_KEY, RUN_CAP_USD, Site, secret_of
from benchmarks.soak.verdicts import Verdicts
from budgets.money import to_nano, to_usd

FLAT = 1.03
"""The most that the last quarter's median may be of the second quarter's. In the first, parsed histories pile up."""


async def audit_money(site: Site, session: aiohttp.ClientSession, verdicts: Verdicts) -> None:
    async def accounts(gateway: str, key: str, run: str = "") -> dict[str, Any]:
        headers = {"authorization": f"Bearer {secret_of(key)}", "x-tidegate-run": run}
        async with session.get(f"{site.gateways[gateway].url}/v1/budget", headers=headers) as response:
            response.raise_for_status()
            return await response.json()

    problems, totals = verdicts.problems, {}
    deadline = monotonic() + 2 * HOLD_SECONDS
    for payer in [(gateway, key) for gateway in ("steady", "embedded") for key in BUDGETS]:
        while (account := (await accounts(*payer))["key"])["in_flight"] and monotonic() < deadline:
            await asyncio.sleep(1)
        if account["in_flight"] or account["held_usd"]:
            problems.append(f"a hold was never released: {payer} {account}")
        totals[payer] = to_nano(account["total"]["spent_usd"])

    by_runs, billed, to_the_nano = Counter(), Counter(), 0
    for (gateway, key, run), book in verdicts.books.items():
        account = (await accounts(gateway, key, run))["run"]
        spent = to_nano(account["total"]["spent_usd"])
        exact = spent - to_nano(account["estimated_usd"])
        by_runs[gateway, key] += spent
        billed[gateway, key] += book.answered
        to_the_nano += exact == book.answered
        if not book.answered <= exact <= book.answered + book.unsure:
            problems.append(f"spend lost or doubled: {run} on {gateway} has {exact} for {book}")
        if book.owes_more and spent <= book.answered:
            problems.append(f"a call that ended early was free: {run} on {gateway} has {spent} for {book}")
        if key == "run-capped" and max(spent, book.answered) > to_nano(RUN_CAP_USD):
            problems.append(f"budget overrun: {run} on {gateway} has {spent} for {book}")
    for payer, total in totals.items():
        if total != by_runs[payer]:
            problems.append(f"spend lost or doubled: {payer} has {total}, and its runs {by_runs[payer]}")
        if payer[1] == "key-capped":
            print(f"capped key on {payer[0]}: ${to_usd(total)} of ${KEY_CAP_USD}")
            if max(total, billed[payer]) > to_nano(KEY_CAP_USD):
                problems.append(f"budget overrun: {payer} has {total}, and was billed {billed[payer]}")
    print(f"runs: {len(verdicts.books)}, of which {to_the_nano} match the bill for their answers to the nano-dollar")
    print(f"spend: ${to_usd(sum(totals.values()))}")


def audit_growth(samples: dict[str, list[float]]) -> Iterator[str]:
    for name, values in samples.items():
        size = len(values) // 4
        quarters = [statistics.median(values[index * size : (index + 1) * size]) for index in range(4)]
        print(f"{name}, median of each quarter: {', '.join(f'{each:.1f}' for each in quarters)}")
        if quarters[3] > quarters[1] * (FLAT if name.endswith("MiB") else 2):
            yield f"{name} grew"


def audit_logs(site: Site) -> Iterator[str]:
    for name, gateway in site.gateways.items():
        if PROVIDER_KEY in gateway.log:
            yield f"the log of {name} holds the provider's key"
        for line in gateway.log.splitlines():
            if '"exception":' in line and '"telemetry failed","exception":"OSError"' not in line:  # the full disk
                yield f"{name} logged {line[:300]}"
