"""One contract for both ledgers."""

import asyncio
import random
from contextlib import AsyncExitStack

import pytest

from budgets.ledger import Bill, Claim, SqliteLedger, account_name
from budgets.ledger.backlog import Backlog
from budgets.ledger.records import Admission, Settlement
from budgets.ledger.redis import RedisLedger
from budgets.storage.errors import StateUnavailable
from budgets.storage.redis import RedisLink
from budgets.storage.sqlite import Database
from tests.support.redis import RedisServer

RUN, KEY = "run:bot:1", "key:bot"
NEW_YEARS_EVE = 1_798_675_200  # 2026-12-31 00:00 UTC


class Clock:
    seconds = NEW_YEARS_EVE - 86_400

    def __call__(self):
        return self.seconds


@pytest.fixture(scope="module")
def server():
    with RedisServer() as server:
        yield server


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture
async def connect(server, tmp_path, clock):
    """Opens a ledger as one more process would."""
    server.flush()
    async with AsyncExitStack() as stack:

        def connect(kind, options=""):
            store = RedisLink(server.url + options) if kind == "redis" else Database(tmp_path / "ledger.db")
            stack.push_async_callback(store.close)
            return (RedisLedger if kind == "redis" else SqliteLedger)(store, clock)

        yield connect


@pytest.fixture(params=["sqlite", "redis"])
def kind(request):
    return request.param


@pytest.fixture
def ledger(connect, kind):
    return connect(kind)


def claim(run=None, key=None, **changes):
    """100 tokens in and at most 100 out, at a nano-dollar each."""
    sizes = {"input_tokens": 100, "likely_input_tokens": 25, "max_output": 100, "min_output": 100}
    return Claim({RUN: run or {}, KEY: key or {}}, **{"input_rate": 1000, "output_rate": 1000, **sizes, **changes})


async def spend(ledger, wanted, bill=Bill(150, 150)):  # noqa: B008
    admission = await ledger.reserve(wanted)
    await ledger.settle(admission, bill)
    return admission.denial


async def field(ledger, name, account=KEY):
    return (await ledger.read(account))[0].get(name, 0)


async def test_simultaneous_claims_hold_no_more_than_the_limit(connect, kind):
    ledgers = [connect(kind), connect(kind)]
    admissions = await asyncio.gather(*(ledgers[n % 2].reserve(claim(key={"day_usd": 2100})) for n in range(200)))
    assert sum(each.hold is not None for each in admissions) == 10
    assert {(each.denial.held, each.denial.retry_after) for each in admissions if each.denial} == {(2000, 1)}


async def test_a_refusal_by_one_account_holds_nothing_in_another(ledger):
    denial = (await ledger.reserve(claim(run={"usd": 1000}, key={"day_usd": 199}))).denial
    assert denial[:5] == (KEY, "day_usd", 199, 0, 200)
    assert (await field(ledger, "held_usd", RUN), await field(ledger, "calls", RUN)) == (0, 0)


async def test_a_call_is_billed_once(ledger):
    admission = await ledger.reserve(claim())
    for _ in range(2):
        await ledger.settle(admission, Bill(2**52 + 1, 7))
    assert [await field(ledger, name) for name in ("usd", "tokens", "held_usd", "in_flight")] == [2**52 + 1, 7, 0, 0]


async def test_a_faulty_claim_fails_alone(ledger):
    claims = [claim(), claim(model=object()), claim()]
    outcomes = await asyncio.gather(*map(ledger.reserve, claims), return_exceptions=True)
    assert [isinstance(each, TypeError) for each in outcomes] == [False, True, False]
    assert (await field(ledger, "held_usd"), await field(ledger, "in_flight")) == (400, 2)


async def test_a_cancelled_claim_leaves_no_hold(ledger):
    reserving = asyncio.create_task(ledger.reserve(claim()))
    await asyncio.sleep(0)
    reserving.cancel()
    await asyncio.wait([reserving])
    await ledger.upkeep()
    assert [await field(ledger, name) for name in ("held_usd", "in_flight", "calls")] == [0, 0, 0]


async def test_a_huge_output_limit_gets_half_of_what_is_unheld(ledger):
    greedy = claim(key={"day_usd": 1100}, max_output=128_000)
    assert [(await ledger.reserve(greedy)).hold["output"] for _ in range(2)] == [500, 200]


async def test_a_call_that_cost_nothing_is_not_a_step(ledger):
    assert await spend(ledger, claim(run={"iterations": 1}), Bill()) is None
    assert await spend(ledger, claim(run={"iterations": 1})) is None
    assert (await spend(ledger, claim(run={"iterations": 1}))).limit == "iterations"


async def test_days_and_months_start_afresh_at_midnight_utc(ledger, clock):
    wanted = claim(key={"day_usd": 200, "month_usd": 400})
    assert [await spend(ledger, wanted), (await spend(ledger, wanted)).limit] == [None, "day_usd"]
    clock.seconds = NEW_YEARS_EVE
    assert await spend(ledger, wanted) is None
    assert (await spend(ledger, claim(key={"month_usd": 400}))).limit == "month_usd"
    clock.seconds += 86_400
    assert await spend(ledger, wanted) is None


@pytest.mark.parametrize("limits", [{"calls_per_minute": 2}, {"tokens_per_minute": 310}])
async def test_a_rate_limit_says_truly_how_long_to_wait(ledger, clock, limits):
    *admitted, denial = [await spend(ledger, claim(key=limits)) for _ in range(3)]
    assert admitted == [None, None]
    clock.seconds += denial.retry_after + 0.01
    assert await spend(ledger, claim(key=limits)) is None


async def test_a_dead_process_is_billed_an_estimate_which_a_late_bill_replaces(connect, kind, clock):
    silent, survivor = connect(kind), connect(kind)
    admission = await silent.reserve(claim())
    clock.seconds += 61
    await survivor.upkeep()
    assert [(each["reason"], each["usd"]) async for each in survivor.estimates()] == [("hold_expired", 125)]
    assert [await field(survivor, name) for name in ("usd", "estimated_usd", "held_usd")] == [125, 125, 0]
    await silent.settle(admission, Bill(40, 40))
    assert [await field(survivor, name) for name in ("usd", "estimated_usd", "calls")] == [40, 0, 1]
    assert [each async for each in survivor.estimates()] == []


async def test_a_call_that_was_never_recorded_is_billed_once_and_is_a_step(ledger, connect, kind):
    hold = (await connect("redis" if kind == "sqlite" else "sqlite").reserve(claim())).hold
    for _ in range(2):
        await ledger.settle(Admission(hold, None, 100, [], recorded=False), Bill(7, 7))
    assert [await field(ledger, name) for name in ("usd", "calls", "held_usd")] == [7, 1, 0]


async def test_a_cancelled_settlement_is_billed_once(ledger):
    settling = asyncio.create_task(ledger.settle(await ledger.reserve(claim()), Bill(7, 7)))
    await asyncio.sleep(0)
    settling.cancel()
    await asyncio.wait([settling])
    await ledger.upkeep()
    assert [await field(ledger, name) for name in ("usd", "held_usd")] == [7, 0]


async def test_a_sweep_keeps_the_newest_estimates_and_all_spend(ledger, kind, clock, monkeypatch):
    monkeypatch.setattr(f"budgets.ledger.{kind}.KEPT_ESTIMATES", 2)
    for usd in (1, 2, 3, 4):
        clock.seconds += 1
        await spend(ledger, claim(), Bill(usd, 1, "disconnect"))
    await ledger._backend.sweep(ledger.now().ms)
    assert ([each["usd"] async for each in ledger.estimates()], await field(ledger, "usd")) == ([4, 3], 10)


async def test_a_living_process_keeps_its_hold(ledger, clock):
    await ledger.reserve(claim())
    for _ in range(5):
        clock.seconds += 30
        await ledger.upkeep()
    assert (await field(ledger, "held_usd"), await field(ledger, "usd")) == (200, 0)


async def test_a_grant_ends_at_its_time(ledger, clock):
    await ledger.grant(KEY, 1000, until=clock.seconds + 10)
    assert await spend(ledger, claim(key={"day_usd": 1})) is None
    clock.seconds += 10
    assert (await spend(ledger, claim(key={"day_usd": 1}))).allowed == 1


async def test_only_one_process_wins_a_mark(connect, kind):
    assert sum(await asyncio.gather(*(connect(kind).mark(KEY, "80", 5) for _ in range(4)))) == 1


async def test_an_excused_wait_is_off_the_clock(ledger, clock):
    await spend(ledger, claim())
    async with ledger.clock_stopped(RUN):
        clock.seconds += 100
    assert await spend(ledger, claim(run={"seconds": 5})) is None
    clock.seconds += 6
    assert (await spend(ledger, claim(run={"seconds": 5}))).used == 6


async def test_an_export_restores_into_the_other_store(connect, kind):
    source, target = connect(kind), connect("redis" if kind == "sqlite" else "sqlite")
    await spend(source, claim(), Bill(9, 9, "disconnect"))
    await source.reserve(claim())
    records = [record async for record in source.export()]
    await target.restore(records)
    assert [record async for record in target.export()] == records
    assert (len(records), await field(target, "usd"), await field(target, "held_usd")) == (3, 9, 0)


async def test_spend_during_a_freeze_is_written_once_afterwards(connect, server):
    ledger = connect("redis", "?timeout=0.3")
    before = await ledger.reserve(claim())
    server.freeze()
    try:
        with pytest.raises(StateUnavailable):
            await ledger.reserve(claim())
        await ledger.settle(await ledger.reserve(claim(), fail_open=True), Bill(7, 7))
        await ledger.settle(before, Bill(30, 30))
    finally:
        server.thaw()
    async with asyncio.timeout(30):
        while isinstance((await asyncio.gather(ledger.upkeep(), return_exceptions=True))[0], StateUnavailable):
            await asyncio.sleep(0.05)
    assert [await field(ledger, name) for name in ("usd", "calls", "held_usd")] == [37, 2, 0]


async def test_a_long_outage_sums_what_it_cannot_itemise(connect):
    ledger, backlog = connect("sqlite"), Backlog(itemised=2)
    for _ in range(50):
        backlog.add(Settlement((await ledger.reserve(claim())).hold, Bill(3, 3), recorded=False))
    written = []
    while batch := backlog.oldest(10):
        written += batch
        backlog.remove(batch)
    assert [each.bill.usd for each in written] == [3, 3, 144]
    assert (written[-1].hold["accounts"], written[-1].hold["step"]) == ([KEY], 48)


def test_no_name_reaches_into_another_account():
    assert len({account_name("user", *parts) for parts in [("a:b", "c"), ("a", "b:c"), ("a%3Ab", "c")]}) == 3


def random_claim(dice):
    def some(**limits):
        return {name: value for name, value in limits.items() if dice.random() < 0.4}

    most = dice.choice([0, 50, 300, 128_000])
    run = some(usd=9000, tokens=6000, iterations=9, seconds=200, repeats=1)
    key = some(day_usd=20_000, month_usd=50_000, calls_per_minute=4, tokens_per_minute=900, in_flight=3)
    return Claim(
        {f"run:bot:{dice.randrange(6)}": run, KEY: key},
        *(dice.randrange(400), dice.randrange(100), dice.randrange(3000), dice.randrange(9000), most, min(most, 40)),
        step=dice.random() < 0.9,
        paced=dice.random() < 0.9,
        counts=some(**{"tool:é/x": (2, 7)}),
        spare_usd=dice.choice([0, 500]),
        spare_tokens=dice.choice([0, 500]),
        closing=2 * (dice.random() < 0.02),
        enforce=dice.random() < 0.9,
    )


@pytest.mark.parametrize("seed", range(6))
async def test_both_ledgers_agree_on_any_history_and_lose_no_money(connect, clock, seed):
    dice, ledgers, pending, billed = random.Random(seed), [connect("sqlite"), connect("redis")], [], 0
    clock.seconds = NEW_YEARS_EVE + 86_400 - 2000
    for _ in range(250):
        clock.seconds += dice.choice([0, 0, 0.5, 7, 70])
        if dice.random() < 0.03:
            for ledger in ledgers:
                await ledger.grant(KEY, 5000, clock.seconds + 100)
        if pending and dice.random() < 0.4:
            bill = Bill(dice.randrange(900), dice.randrange(500), dice.choice(["", "guess"]), dice.randrange(3))
            bill = dice.choice([bill, bill, Bill()])
            admissions = pending.pop(dice.randrange(len(pending)))
            one, other = [await each.settle(held, bill) for each, held in zip(ledgers, admissions, strict=True)]
            assert one == other
            billed += bill.usd
        else:
            wanted = random_claim(dice)
            one, other = [await ledger.reserve(wanted) for ledger in ledgers]
            assert (one.denial, one.accounts, not one.hold) == (other.denial, other.accounts, not other.hold)
            if one.hold:
                assert one.hold | {"id": ""} == other.hold | {"id": ""}
                pending.append((one, other))
    for ledger in ledgers:
        assert await field(ledger, "usd") == billed > 0
        assert await field(ledger, "held_usd") == sum(one.hold["usd"] for one, _ in pending)
