"""Holds calls until a person has decided on each."""

import json
from collections import Counter
from typing import TYPE_CHECKING

from gateway.approvals.records import Approval, Question
from gateway.dialects.clients import since_the_user_spoke
from gateway.dialects.reply import Part
from gateway.pipeline.exchange import Exchange
from gateway.pipeline.refusal import Refusal
from gateway.stages.tool_results import full_name
from gateway.state.links import digest_arguments, digest_text
from policies.tools.names import MAX_NAME_LENGTH, quoted

if TYPE_CHECKING:
    from gateway.services import Services

MAX_HELD_CALLS = 64
MAX_ARGUMENT_LENGTH = 1_000_000


async def await_approval(services: "Services", exchange: Exchange, held: dict[Part, list[str]]) -> dict[Part, str]:
    """Returns the calls that a person denied, with the reasons; none if all may go. Silence raises a refusal."""
    if len(held) > MAX_HELD_CALLS or any(call.length > MAX_ARGUMENT_LENGTH for call in held):
        limits = f"{MAX_HELD_CALLS} calls of {MAX_ARGUMENT_LENGTH} characters each"
        raise Refusal("tool_denied", f"This reply needs approval for more than the limit of {limits}. Ask for less.")
    await services.accounting.refuse_if_stopped(exchange)
    desk, waiting = services.approvals, _fingerprints(exchange, list(held))
    while waiting:
        asked = [await _ask(services, exchange, call, held[call], waiting[call]) for call in waiting]
        try:
            if any(approval.status == "pending" for approval in asked):
                await exchange.client.keep_alive()
                async with services.accounting.clock_stopped(exchange):
                    asked = await desk.wait(asked)
        finally:  # Reports tell a wait from the gateway's own time by this flag, also if the client has left.
            for approval in asked:
                exchange.flag("approval", id=approval.id, status=approval.status, by=approval.decided_by)
        outcomes = dict(zip(waiting, asked, strict=True))
        if any(approval.status != "approved" for approval in asked):
            return await _turn_down(services, exchange, outcomes)
        # Another request with the same call may have used an approval up. Then this one needs its own.
        waiting = {
            call: waiting[call]
            for call, approval in outcomes.items()
            if not await desk.collect(approval.id, "approved")
        }
    return {}


async def _ask(services: "Services", exchange: Exchange, call: Part, rules: list[str], fingerprint: str) -> Approval:
    caller, name = exchange.caller, full_name(call.namespace, call.name)[-MAX_NAME_LENGTH:]
    # A model can write half a surrogate pair, which no page or terminal could be sent.
    tool, arguments = (text.encode(errors="backslashreplace").decode() for text in (name, call.final_text))
    question = Question(caller.key or caller.tenant, caller.user, exchange.identity.run, tool, arguments, rules)
    return await services.approvals.ask(fingerprint, question, exchange.policy.tools.approval_timeout_seconds)


async def _turn_down(services: "Services", exchange: Exchange, outcomes: dict[Part, Approval]) -> dict[Part, str]:
    denials = {}
    for call, approval in outcomes.items():
        if approval.status == "pending":
            await services.approvals.withdraw(approval.id)
        elif approval.status == "denied":
            await services.approvals.collect(approval.id, "denied")
            reason = f": {approval.reason}" if approval.reason else ""
            stop = "" if reason.endswith((".", "!", "?")) else "."
            denials[call] = f"A person denied the call to {quoted(call.name)} ({approval.id}){reason}{stop}"
    if denials:
        return denials
    ended = next(approval for approval in outcomes.values() if approval.status in ("expired", "withdrawn"))
    cause, advice = f"{ended.id} was withdrawn", "Do not try again before you have asked the gateway's operator."
    if ended.status == "expired":
        cause = f"Nobody approved {ended.id} within {exchange.policy.tools.approval_timeout_seconds:g} s"
        advice = "Send the request again, and decide with `tidegate approvals`."
    raise Refusal("tool_denied", f"{' '.join(ended.question.rules)} {cause}, so no call was passed on. {advice}")


def _fingerprints(exchange: Exchange, calls: list[Part]) -> dict[Part, str]:
    """A retry has a new run and new call ids, but the same history up to the user's last words, which may be "yes"."""
    request, caller = exchange.request, exchange.caller
    task = request.prompt.history_name(len(request.messages) - len(since_the_user_spoke(request.messages)) + 1)
    scope = [caller.tenant, caller.user, exchange.identity.session, task]
    scope += [request.previous_response_id or "", request.stored_conversation or ""]
    seen: Counter[str] = Counter()
    fingerprints = {}
    for call in calls:
        arguments = call.final_text if call.free_form else digest_arguments(call.final_text)
        digest = digest_text(json.dumps([*scope, call.namespace, call.name, arguments]))
        seen[digest] += 1
        fingerprints[call] = f"{digest}:{seen[digest]}"
    return fingerprints
