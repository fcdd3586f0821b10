"""Notices repeats in what a step reports, and counts its tool calls. `reserve` holds the counts to their limits."""

from collections import Counter, defaultdict, deque
from fnmatch import fnmatchcase
from operator import attrgetter

from budgets import fingerprints
from budgets.loops import LoopDetector, Repeat
from gateway.accounting.claims import TOOL_COUNTS
from gateway.accounting.service import STORED_CALLS
from gateway.accounting.wording import loop_stop
from gateway.config.budgets import RunBudget
from gateway.dialects import exact_json
from gateway.dialects.clients import is_feedback, is_from_the_user
from gateway.dialects.segments import Result, Segment, digest_of
from gateway.pipeline.exchange import Exchange
from gateway.pipeline.stage import Stage

_UNREMARKABLE_REPEATS = 3
_COUNTED_NAME_LENGTH = 64
_OPENING_ROLES = frozenset(("definition", "system", "user"))
_role_of = attrgetter("role")


class LoopGuard(Stage):
    name = "loop_guard"

    async def on_request(self, exchange: Exchange) -> None:
        if exchange.identity.previous is None and _OPENING_ROLES.issuperset(map(_role_of, exchange.new_messages)):
            return None
        budget = exchange.policy.budgets.run
        report = _Report(exchange, budget)
        for segment in exchange.new_messages:
            report.read(segment)
        exchange.remember(self.name, report.detector.state())
        if report.tools:
            exchange.scratch[TOOL_COUNTS] = _counts(report.tools, budget)
        if not report.repeats:
            return None

        worst = max(report.repeats)
        exchange.details[self.name] = {"repeats": worst.times, "tool": worst.tool[:200]}
        for repeat in sorted(report.repeats, reverse=True):
            allowed, setting = _limit(repeat, budget)
            if allowed is not None and repeat.times > allowed:
                return await self.services.accounting.limit_reached(exchange, loop_stop(repeat, allowed, setting))
        if worst.times > _UNREMARKABLE_REPEATS:
            exchange.flag("repeating", times=worst.times)
        return None


class _Report:
    """What the new messages say that the agent did."""

    def __init__(self, exchange: Exchange, budget: RunBudget) -> None:
        self.detector = LoopDetector(exchange.recall(LoopGuard.name))
        self.repeats: list[Repeat] = []
        """Since the last progress."""
        self.tools: list[str] = []
        self._starts_run = exchange.identity.starts_run
        self._exempt = budget.may_repeat
        self._answer = ""
        # By id, and by name for results that have none.
        self._calls: dict[str, deque[tuple[str, int]]] = defaultdict(deque)
        if exchange.request.opaque:
            for call_id, name, fingerprint in exchange.recall(STORED_CALLS) or ():
                self._calls[call_id].append((name, fingerprint))
        if self._starts_run:
            self.detector.start_run()

    def read(self, segment: Segment) -> None:
        if segment.role == "assistant":
            self._answer = "" if segment.calls else _text(segment) or self._answer
            for call in segment.calls:
                made = call.name, fingerprints.of_call(call.name, call.arguments)
                for key in {call.id or call.name, call.name}:
                    self._calls[key].append(made)
        elif segment.role == "result":
            self._read_results(segment)
        if (user_spoke := is_from_the_user(segment)) and self._starts_run:
            self.detector.start_run()
            self.tools, self.repeats = [], []
        if self._answer and (user_spoke or is_feedback(segment)):
            self._note(self.detector.see_answer(self._answer, _text(segment)))
            self._answer = ""

    def _read_results(self, segment: Segment) -> None:
        self._answer = ""
        for result in segment.results:
            waiting = self._calls.get(result.call_id) or self._calls.get(result.name)
            if not waiting:  # with its call unknown, a result proves no repeat
                self.tools.append(result.name)
                continue
            tool, call = waiting.popleft()
            self.tools.append(tool)
            if not any(fnmatchcase(tool.lower(), glob) for glob in self._exempt):
                self._note(self.detector.see_result(tool, call, _outcome(result), result.is_error))

    def _note(self, repeat: Repeat) -> None:
        if repeat.times == 1:
            self.repeats = []
        else:
            self.repeats.append(repeat)


def _text(segment: Segment) -> str:
    return "\n".join([text.value for text in segment.texts])


def _outcome(result: Result) -> str:
    """Another screenshot is progress, like another text."""
    if not result.attachments:
        return result.text
    return f"{result.text} {digest_of(exact_json.dumps(result.attachments)).hex()}"


def _limit(repeat: Repeat, budget: RunBudget) -> tuple[int | None, str]:
    own_limit = budget.max_repeats is None or "max_failing_repeats" in budget.model_fields_set
    if repeat.failed and own_limit and budget.max_failing_repeats is not None:
        return budget.max_failing_repeats, "max_failing_repeats"
    return budget.max_repeats, "max_repeats"


def _counts(tools: list[str], budget: RunBudget) -> dict[str, tuple[int, int]]:
    counts = {} if budget.max_tool_calls is None else {"tools": (len(tools), budget.max_tool_calls)}
    if budget.max_calls_per_tool is not None:
        names = (tool[:_COUNTED_NAME_LENGTH].lower().encode(errors="replace").decode() for tool in tools if tool)
        counts |= {f"tool:{name}": (count, budget.max_calls_per_tool) for name, count in Counter(names).items()}
    return counts
