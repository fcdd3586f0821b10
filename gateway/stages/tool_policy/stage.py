import asyncio
from collections.abc import Iterable
from functools import partial
from typing import TYPE_CHECKING, Any

from gateway.accounting.service import CLOSING, Closing
from gateway.config.root import Config
from gateway.dialects.reply import Part
from gateway.pipeline.attempt import Attempt
from gateway.pipeline.exchange import Exchange
from gateway.pipeline.refusal import Refusal
from gateway.pipeline.stage import Stage, Watcher
from gateway.stages.corrections import ask_again, final_choices
from gateway.stages.tool_policy.approval import await_approval
from gateway.stages.tool_policy.history import History
from gateway.stages.tool_policy.lint import record_advice
from gateway.stages.tool_policy.tool_sets import ToolSets
from policies.tools.claims import is_read_as_json, makes_a_claim
from policies.tools.rules import Call, Run, Violation

if TYPE_CHECKING:
    from gateway.services import Services

_LARGE = 50_000  # bytes, beyond which judging would keep other requests waiting
_MAX_SHOWN = 5
_FLAGS = {"undeclared": "undeclared_tool", "arguments": "invalid_tool_arguments", "claim": "phantom_tool_claim"}
_PHANTOM_CLAIM = "The answer claims that something was checked or done, but no tool was called in this run."
_AFTER_A_RULE = "Ask the model for another way, or change the policy under `tools`."
_AFTER_A_PERSON = "Do not send the request again as it is: tell the user that the call was denied."


class ToolPolicy(Stage):
    """Holds a reply's calls until all are whole and checked, so that they reach the agent together or not at all."""

    name = "tool_policy"

    def __init__(self, services: "Services", config: Config) -> None:
        super().__init__(services, config)
        self.rules = self.per_policy(lambda policy: policy.tools.build())
        self.tool_sets = ToolSets()

    def watch(self, exchange: Exchange, attempt: Attempt) -> Watcher:
        exchange.stage, history = self.name, History(exchange, self.rules[exchange.caller.policy].answers)
        if exchange.policy.tools.lint and self.name not in exchange.scratch:
            exchange.scratch[self.name] = "linted"
            record_advice(exchange, self.tool_sets, history.results)
        return _Judge(self, exchange, attempt, history)


class _Judge(Watcher):
    def __init__(self, stage: ToolPolicy, exchange: Exchange, attempt: Attempt, history: History) -> None:
        rules = stage.rules[exchange.caller.policy]
        self._stage, self._exchange, self._attempt = stage, exchange, attempt
        self._rules, self._history, self._settings = rules, history, exchange.policy.tools
        self._closing: Closing | None = exchange.scratch.get(CLOSING)
        self.holds_calls = rules.can_stop_calls or self._closing is not None
        # Until a reply ends, nothing tells a final answer from the words before a call.
        self.holds_all = bool(
            self._settings.retries
            or (rules.require and rules.require.missing_from(history.returned_here))
            or (self._settings.phantom_claims == "deny" and not history.tool_calls)
        )

    async def finish(self) -> None:
        exchange, reply, history, rules = self._exchange, self._attempt.reply, self._history, self._rules
        returned = await history.returned(self._stage.services.store) if rules.reads_results else ()
        caller = exchange.caller
        key = {"name": caller.key, "team": caller.team, **caller.attributes}
        run = Run(key, caller.user, exchange.identity.step, history.tool_calls, returned, history.marks)
        if choices := final_choices(reply):
            await self._judge_answer(run, choices)
        if reply.calls and self._closing:  # Some servers ignore `tool_choice`.
            raise self._closing.refusal
        if reply.calls:
            await self._judge_calls(run)
        history.carry_on(reply, rules.grounds_values)
        if reply.stored_ids:
            self._stage.tool_sets.remember_changes(exchange)

    async def _judge_answer(self, run: Run, choices: list[int]) -> None:
        answers = list(map(self._answer_of, choices))
        judge = partial(self._faults_of_answer, run, answers)
        may_read_the_request = self._exchange.size > _LARGE and any(map(is_read_as_json, answers))
        violations = await asyncio.to_thread(judge) if may_read_the_request else judge()
        if not violations:
            return
        self._record(violations, "")
        if denial := _words(violations, "deny"):
            self._deny({}, " ".join(denial))

    def _faults_of_answer(self, run: Run, texts: Iterable[str]) -> list[Violation]:
        violations, claims = [], self._settings.phantom_claims
        claimed = (makes_a_claim(text, self._history.marks_of_the_user) for text in texts)
        if claims != "off" and not self._has_used_tools(run) and any(claimed):
            violations.append(Violation(claims, "claim", _PHANTOM_CLAIM))
        if not self._exchange.identity.agent and (missing := self._rules.judge_answer(run)):
            violations.append(missing)
        return violations

    def _answer_of(self, choice: int) -> str:
        """As the client gets it, with masked values back in place."""
        parts = self._attempt.reply.parts
        return "".join([part.final_text for part in parts if part.kind == "text" and part.choice == choice])

    def _has_used_tools(self, run: Run) -> bool:
        hosted = self._attempt.reply.used_hosted_tools or self._exchange.request.is_paused
        return bool(run.tool_calls or run.returned or hosted)

    def _faults_of_calls(self, run: Run, calls: list[Call]) -> list[list[Violation]]:
        """A call beside an answer has not returned, so it meets no `require` and backs no claim."""
        verdicts, made = [], run.tool_calls
        for call in calls:
            verdicts.append(violations := self._rules.judge(call, run._replace(tool_calls=made)))
            if call.name in self._rules.answers:
                violations += self._faults_of_answer(run, (call.arguments, self._answer_of(0)))
            else:
                made += 1
        return verdicts

    async def _judge_calls(self, run: Run) -> None:
        exchange, parts = self._exchange, self._attempt.reply.calls
        calls = self._stage.tool_sets.calls(exchange, parts)
        judge = partial(self._faults_of_calls, run, calls)
        read = sum(len(call.arguments) + len(call.schema or b"") for call in calls)
        read += exchange.size if self._rules.grounds_values or not self._has_used_tools(run) else 0
        verdicts = dict(zip(parts, await asyncio.to_thread(judge) if read > _LARGE else judge(), strict=True))
        if not any(verdicts.values()):
            return
        denials = {part: " ".join(words) for part, each in verdicts.items() if (words := _words(each, "deny"))}
        for part, violations in verdicts.items():
            self._record(violations, part.name, would_ask=exchange.observing and not denials)
        held = {part: words for part, each in verdicts.items() if (words := _words(each, "approve"))}
        if denials:
            self._deny(denials, "")
        elif held and not exchange.observing:
            denials = await await_approval(self._stage.services, exchange, held)
            if denials:
                self._deny(denials, "", _AFTER_A_PERSON)

    def _record(self, violations: list[Violation], tool: str, would_ask: bool = False) -> None:
        for action, rule, _ in violations:
            name = _FLAGS.get(rule) or ("approval_required" if action == "approve" else "tool_rule")
            unheld: dict[str, Any] = {"would_refuse": True} if action == "approve" and would_ask else {}
            self._exchange.flag(name, tool=tool[:200], rule=rule, action=action, **unheld)

    def _deny(self, denials: dict[Part, str], about_answer: str, advice: str = _AFTER_A_RULE) -> None:
        if self._closing:  # With tools switched off, no correction could help.
            raise self._closing.refusal
        errors = {call: f"Refused by policy, and not run. {words}" for call, words in denials.items()}
        note = about_answer and f"Your answer was refused by policy, and not shown. {about_answer}"
        corrections = ask_again(self._exchange, self._attempt, self._settings.retries, errors, note)
        reasons = about_answer or " ".join(list(dict.fromkeys(denials.values()))[:_MAX_SHOWN])
        withheld = "No call of this reply was passed on" if denials else "The answer was withheld"
        message = f"Refused by the tool policy. {reasons} {withheld}{corrections}. {advice}"
        self._exchange.refuse(Refusal("tool_denied", message))


def _words(violations: list[Violation], action: str) -> list[str]:
    return [violation.message for violation in violations if violation.action == action]
