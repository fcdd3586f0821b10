"""The ledger's arithmetic, with no I/O. `scripts.py` repeats it in Lua, and a test keeps the two equal."""

from collections.abc import Sequence

from budgets.ledger.accounts import Account, elapsed, grants, last_minute, wait_for_room
from budgets.ledger.records import EXPIRED, Bill, Claim, Denial, Estimate, Hold, Limits, Settlement
from budgets.rates import nano_ceiling

PACED_OUTPUT = 4096
"""The most output that a call in flight holds against tokens per minute, however high its own limit."""
DOLLAR_LIMITS = ("usd", "day_usd", "month_usd")
SIZED_LIMITS = (*DOLLAR_LIMITS, "tokens")
"""Those that a smaller hold might fit."""
_USUAL_OUTPUT = 1000
_OUTPUT_PER_SECOND = 50


def judge(claim: Claim, accounts: Sequence[Account], now: int) -> tuple[Denial | None, int]:
    """The reason to refuse the claim, if any, and the output tokens that fit. A final reason beats a passing one."""
    first = _run_denial(claim, accounts[0], now)
    output = claim.max_output
    if not any(claim.accounts.values()):
        return first, output
    denials = [first]
    for index, ((name, limits), account) in enumerate(zip(claim.accounts.items(), accounts, strict=True)):
        for limit in SIZED_LIMITS:
            if limit in limits:
                denial, fitted = _fit(claim, name, limit, account, now, is_run=index == 0)
                denials.append(denial)
                output = min(output, fitted)
        denials.append(_pace_denial(claim, name, limits, account, now))
    found = [denial for denial in denials if denial]
    return min(found, key=lambda denial: denial.retry_after is not None, default=None), output


def _run_denial(claim: Claim, run: Account, now: int) -> Denial | None:
    name, limits = next(iter(claim.accounts.items()))
    stopped = run.get("stopped", 0)
    if stopped and (claim.step or claim.closing != stopped):  # a closing step may be retried
        return Denial(name, "stopped", 0, stopped)
    if claim.closing or not claim.step:
        return None
    if "iterations" in limits and run.get("calls", 0) >= limits["iterations"]:
        return Denial(name, "iterations", limits["iterations"], run.get("calls", 0))
    if "repeats" in limits and run.get("same_replies", 0) > limits["repeats"]:
        return Denial(name, "repeats", limits["repeats"], run["same_replies"])
    if "seconds" in limits and elapsed(run, now) > limits["seconds"] * 1000:
        return Denial(name, "seconds", limits["seconds"], elapsed(run, now) / 1000)
    for counter, (increase, allowed) in claim.counts.items():
        if (count := run.get(f"count:{counter}", 0) + increase) > allowed:
            return Denial(name, f"count:{counter}", allowed, count)
    return None


def _fit(claim: Claim, name: str, limit: str, account: Account, now: int, is_run: bool) -> tuple[Denial | None, int]:
    allowed: int = claim.accounts[name][limit]  # type: ignore[literal-required]
    if limit == "tokens":
        fixed, rate, held, spare = claim.input_tokens, 1000, account.get("held_tokens", 0), claim.spare_tokens
    else:
        allowed += sum(grants(account, now).values())
        fixed, rate = nano_ceiling(claim.input_tokens * claim.input_rate), claim.output_rate
        held, spare = account.get("held_usd", 0), claim.spare_usd
    used = account.get(limit, 0)
    if is_run:
        fixed += spare
    room = allowed - used - held - fixed
    if nano_ceiling(claim.max_output * rate) <= room:
        return None, claim.max_output
    least = nano_ceiling(claim.min_output * rate)
    if least <= room:
        # Half, so that one call with no limit of its own does not lock out every other.
        return None, max(claim.min_output, room * 500 // rate)
    if least <= room + held:
        return Denial(name, limit, allowed, used, fixed + least, held, retry_after=1), claim.max_output
    return Denial(name, limit, allowed, used, fixed + least), claim.max_output


def _pace_denial(claim: Claim, name: str, limits: Limits, account: Account, now: int) -> Denial | None:
    if "in_flight" in limits and account.get("in_flight", 0) >= limits["in_flight"]:
        return Denial(name, "in_flight", limits["in_flight"], account.get("in_flight", 0), retry_after=1)
    if claim.paced and "calls_per_minute" in limits:
        allowed, used = limits["calls_per_minute"], last_minute(account, "calls", now)
        if used >= allowed:
            wait = wait_for_room(account, "calls", allowed - 1, now)
            return Denial(name, "calls_per_minute", allowed, used, retry_after=wait)
    if "tokens_per_minute" in limits:
        allowed, needed = limits["tokens_per_minute"], claim.likely_input_tokens
        used = last_minute(account, "tokens", now) + account.get("held_tokens", 0)
        if needed > allowed:
            return Denial(name, "tokens_per_minute", allowed, used, needed)
        if used + needed > allowed:
            wait = wait_for_room(account, "tokens", allowed - needed, now)
            return Denial(name, "tokens_per_minute", allowed, used, needed, retry_after=wait)
    return None


def size_hold(hold: Hold, claim: Claim, output: int) -> None:
    hold["output"] = output
    hold["usd"] = nano_ceiling(claim.input_tokens * claim.input_rate) + nano_ceiling(output * claim.output_rate)
    hold["tokens"] = claim.input_tokens + output


def take(hold: Hold, accounts: Sequence[Account], paced: bool) -> None:
    for account in accounts:
        account.setdefault("started", hold["started"])
        account["minute_calls"] += paced
    _add_held(hold, accounts, 1)
    _add_step(hold, accounts, 1)
    if hold["closing"]:
        accounts[0]["stopped"] = hold["closing"]


def settle(settlement: Settlement, accounts: Sequence[Account], held: Hold | None, guess: Estimate | None) -> None:
    """Bills a call whose hold is still stored (`held`), has expired into `guess`, or was never stored."""
    hold, bill, _ = settlement
    free = not (bill.usd or bill.tokens)
    if held:
        _add_held(held, accounts, -1)
    elif guess:
        _add_bill(Bill(guess["usd"], guess["tokens"], EXPIRED), accounts, -1)
    if held or guess:
        if free:
            _add_step(hold, accounts, -1)
            if hold["closing"] and hold["step"] and accounts[0].get("stopped") == hold["closing"]:
                accounts[0]["stopped"] = 0
    elif not free:
        _add_step(hold, accounts, 1)
    _add_bill(bill, accounts, 1)
    if bill.reply:
        run = accounts[0]
        run["same_replies"] = run["same_replies"] + 1 if run.get("reply") == bill.reply else 1
        run["reply"] = bill.reply


def _add_held(hold: Hold, accounts: Sequence[Account], sign: int) -> None:
    usd, tokens = sign * hold["usd"], sign * hold["tokens"]
    paced = sign * (hold["likely_input_tokens"] + min(hold["output"], PACED_OUTPUT))
    for account in accounts:
        _add(account, "held_usd", usd)
        _add(account, "held_tokens", tokens)
        _add(account, "in_flight", sign)
        tokens = paced  # beyond the run, only pace counts


def _add_step(hold: Hold, accounts: Sequence[Account], sign: int) -> None:
    for account in accounts:
        _add(account, "calls", sign * hold["step"])
    for counter, increase in hold["counts"].items():
        _add(accounts[0], f"count:{counter}", sign * increase)


def _add_bill(bill: Bill, accounts: Sequence[Account], sign: int) -> None:
    usd, tokens = sign * bill.usd, sign * bill.tokens
    for account in accounts:
        _add(account, "usd", usd)
        _add(account, "day_usd", usd)
        _add(account, "month_usd", usd)
        _add(account, "tokens", tokens)
        _add(account, "minute_tokens", tokens)
        if bill.estimate:
            _add(account, "estimated_usd", usd)


def _add(account: Account, field: str, amount: int) -> None:
    total = account.get(field, 0) + amount
    account[field] = total if total > 0 else 0


def expired_bill(hold: Hold, expires: int) -> Bill:
    """What a call probably cost, given only how long its process was known to be alive."""
    seconds = max(0, expires - hold["lifetime"] - hold["started"]) // 1000
    output = min(hold["output"], _USUAL_OUTPUT + _OUTPUT_PER_SECOND * seconds)
    usd = nano_ceiling(hold["likely_input_tokens"] * hold["input_rate"] + output * hold["output_rate"])
    return Bill(min(usd, hold["usd"]), hold["likely_input_tokens"] + output, EXPIRED)


def estimate_of(settlement: Settlement, now: int) -> Estimate:
    hold, bill, _ = settlement
    return Estimate(
        id=hold["id"],
        at=now,
        accounts=hold["accounts"],
        model=hold["model"],
        usd=bill.usd,
        tokens=bill.tokens,
        reason=bill.estimate,
    )
