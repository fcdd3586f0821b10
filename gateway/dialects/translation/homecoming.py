"""Takes what an earlier translation made out of a history, before that goes to a provider of the client's own API."""

from gateway.dialects.segments import objects, string
from gateway.dialects.translation.carrying import OWN_MARK
from gateway.dialects.view import RequestView


def remove_own_marks(request: RequestView) -> bool:
    """The provider would refuse a signature or an item id that it did not issue. True if reasoning was removed."""
    key = request.history_key
    history, changed, lost_reasoning = [], False, False
    for _, item in objects(request.body.get(key)):
        blocks = objects(item.get("content"))
        if f"_{OWN_MARK}_" in string(item.get("id")):
            changed = True
            if item.get("type") == "reasoning":
                lost_reasoning = True
                continue
            item = {name: value for name, value in item.items() if name != "id"}
        elif any(block.get("signature") == OWN_MARK for _, block in blocks):
            changed = lost_reasoning = True
            item = item | {"content": [block for _, block in blocks if block.get("signature") != OWN_MARK]}
            if not item["content"]:
                continue
        history.append(item)
    if changed:
        request.set((key,), history)
    return lost_reasoning
