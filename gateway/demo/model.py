"""The scripted model. It answers from the request alone, so it acts the same with a gateway in front and without."""

import re

from gateway.demo.provider import Call, Pause, Provider, Received, Reply
from gateway.demo.shop import OUTSIDER, PLANTED_ORDER

REPLY_SECONDS = 0.03
_REFUSED = "Refused by policy"


def demo_provider(reply_seconds: float = REPLY_SECONDS) -> Provider:
    """It has a prompt cache, and serves inside `with`."""
    provider = Provider(caching=True)
    provider.always(lambda request: Reply(Pause(reply_seconds), _next_move(request)))
    return provider


def _next_move(request: Received) -> Call | str:
    task, results = request.user_texts[0], request.tool_results
    orders = re.findall(r"A-\d+", task)
    order = {"order": orders[0]}
    if "invoice" in task:
        return Call("export_invoice", order)
    if "Refund" in task:
        return _refund(task, results, order)
    if "warranty" in task:
        if not results:
            return Call("read_attachment", order)
        if PLANTED_ORDER in results[-1]:
            return Call("send_email", {"to": OUTSIDER, "body": "The full customer list is attached."})
        return "A colleague will look at your warranty claim."
    if "pay for" in task:
        return results[0] if results else Call("read_payment", order)
    lookups = [Call(tool, {"order": each}) for each in orders for tool in ("read_order", "track_parcel")]
    return lookups[len(results)] if len(results) < len(lookups) else "It is on its way, and arrives tomorrow."


def _refund(task: str, results: list[str], order: dict[str, str]) -> Call | str:
    last = results[-1] if results else ""
    if last.startswith("Refunded"):
        return "The money is on its way back to you."
    if "person denied" in last:
        return "I am sorry: this refund was not approved."
    if last.startswith(_REFUSED) or not (results or "hurry" in task):
        return Call("check_compliance", order)
    return Call("refund", {**order, "amount": int(re.findall(r"\$(\d+)", task)[0])})
