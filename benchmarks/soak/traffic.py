"""The load: agents' runs, runs that press on a budget, and calls in which one side misbehaves."""

import asyncio
import itertools
import json
import random
from collections.abc import Coroutine
from typing import Any

import aiohttp

from benchmarks.soak.calls import CALL_HEADER, Call, Run, prose
from benchmarks.soak.site import Site
from benchmarks.soak.verdicts import Verdicts
from gateway.demo import provider as script
from gateway.demo.provider import Answer, Received, Reply, Usage
from tests.support.agent import tool
from tests.support.dialects import DIALECTS, parse_sse

_MISHAPS = {
    "stall": script.Pause(30),
    "hang_up": script.Hangup(),
    "early_end": script.Hangup(clean=True),
    "rubbish": script.Rubbish(),
    "error": script.StreamError(),
}
_MANNERS = ("slow_upload", "slow_read", "vanish_in_upload", "vanish_in_reply")
_TOOLS = [tool(name, page="integer") for name in ("read_page", "search")]


class Traffic:
    def __init__(self, site: Site, session: aiohttp.ClientSession, verdicts: Verdicts) -> None:
        self._site, self._session, self._verdicts = site, session, verdicts
        self._dice = random.Random(1)
        self._numbers = itertools.count()
        self._open: dict[str, Call] = {}
        self._system = prose(self._dice, 600)
        site.provider.always(self._answer)

    async def warm_up(self, gateway: str, calls: int) -> None:
        """Fills the caches that have a fixed number of entries, whose slow filling would look like a leak."""
        left = iter(range(calls))

        async def connection() -> None:
            for _ in left:
                await self._make(Call(self._new_run(), gateway, Reply(prose(self._dice, 6))))

        await asyncio.gather(*(connection() for _ in range(4)))

    async def flow(self, seconds: float, runs_per_second: float) -> None:
        """Runs start on time however the earlier ones fare."""
        kinds = {self._agent: 5, self._failing_provider: 2, self._rude_client: 2, self._greedy: 1}
        async with asyncio.TaskGroup() as runs:
            for _ in range(int(seconds * runs_per_second)):
                [kind] = self._dice.choices(list(kinds), list(kinds.values()))
                runs.create_task(kind(self._dice.choice(list(self._site.gateways))))
                await asyncio.sleep(1 / runs_per_second)

    def long_stream(self, gateway: str, seconds: float) -> Coroutine[Any, Any, Call]:
        """Has enough text before its silence to get past the scrubber's window."""
        reply = Reply(prose(self._dice, 80), script.Pause(seconds), prose(self._dice, 20))
        return self._make(Call(self._new_run(stream=True), gateway, reply))

    async def _agent(self, gateway: str) -> None:
        dice, run = self._dice, self._new_run(system=self._system, tools=_TOOLS)
        for steps_left in reversed(range(dice.randint(1, 8))):
            calls = [script.Call("read_page", {"page": steps_left})] if steps_left else []
            reply = Reply(*self._deltas(), *calls, pace=dice.choice((0, 0, 0.03)), crlf=dice.random() < 0.1)
            call = await self._make(Call(run, self._replica_of(gateway), reply))
            if not self._verdicts.is_whole(call):
                return
            wire = run.wire
            said = wire.read(wire.assemble(parse_sse(call.received)) if run.stream else json.loads(call.received))
            results = [(each, prose(dice, dice.choice((30, 300, 3000)))) for each in said.calls]
            run.history += said.echo + wire.results(results, False)

    async def _failing_provider(self, gateway: str) -> None:
        mishap, items = self._dice.choice(list(_MISHAPS)), self._deltas()
        items.insert(self._dice.choice((0, len(items) // 2)), _MISHAPS[mishap])
        await self._make(Call(self._new_run(), gateway, Reply(*items, pace=0.005), mishap=mishap))

    async def _rude_client(self, gateway: str) -> None:
        reply = Reply(*self._deltas(), pace=0.03)
        await self._make(Call(self._new_run(stream=True), gateway, reply, manner=self._dice.choice(_MANNERS)))

    async def _greedy(self, gateway: str) -> None:
        """Eight calls at once, on every replica, each of which writes all that it may. Four would fit a run's cap."""
        run = self._new_run(key=self._dice.choice(("run-capped", "run-capped", "key-capped")))
        reply = Reply(script.Pause(0.1), "A long answer.", usage=Usage(output_tokens=100_000))
        await asyncio.gather(*(self._make(Call(run, self._replica_of(gateway), reply)) for _ in range(8)))

    def _new_run(self, key: str = "", stream: bool = False, **options: Any) -> Run:
        dice = self._dice
        key, stream = key or dice.choice(("closed", "open")), stream or dice.random() < 0.7
        run = Run(f"soak-{next(self._numbers)}", key, dice.choice(list(DIALECTS)), stream, **options)
        run.history.append(run.wire.user(prose(dice, 20)))
        return run

    def _deltas(self) -> list[Any]:
        return [prose(self._dice, 6) for _ in range(self._dice.randint(4, 24))]

    def _replica_of(self, gateway: str) -> str:
        return gateway if gateway == "embedded" else self._dice.choice(("steady", "restarted"))

    async def _make(self, call: Call) -> Call:
        number = str(next(self._numbers))
        self._open[number] = call
        await call.make(self._session, self._site.gateways[call.gateway].url, number)
        del self._open[number]
        self._verdicts.judge(call)
        return call

    def _answer(self, request: Received) -> Answer:
        call = self._open.get(request.headers[CALL_HEADER])
        if call is None:  # its client has gone
            return script.Failure()
        # A hang-up before any byte looks like a stale connection, on which the gateway sends the call again.
        if call.upstream and (call.upstream.sent or call.mishap != "hang_up"):
            self._verdicts.problems.append(f"sent to the provider twice: {call.run.name} on {call.gateway}")
        call.upstream = request
        return call.answer
