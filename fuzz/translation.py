"""A request is translated into one that can be read, or refused. A reply or an error is translated into JSON."""

import contextlib

from atheris import FuzzedDataProvider

from fuzz import samples
from fuzz.readers import relayed
from fuzz.views import view_of
from gateway.dialects import exact_json
from gateway.dialects.document import Document
from gateway.dialects.translation.bridges import BRIDGES, carry
from gateway.dialects.translation.carrying import Untranslatable
from gateway.dialects.translation.homecoming import remove_own_marks

MAX_SIZE = 48


def check(data: bytes) -> None:
    dice = FuzzedDataProvider(data)
    dialect, stream = dice.PickValueInList(list(BRIDGES)), dice.ConsumeBool()
    bridge, body = BRIDGES[dialect], samples.request(dialect, stream)
    if dice.ConsumeBool():
        reply = samples.damaged(samples.reply(bridge.target.name, stream), dice)
        relayed(dialect, stream, samples.to_wire(bridge.target.name, stream, reply), False, bridge.replies(body))
        error = samples.damaged({"error": {"message": "No.", "type": "api_error", "code": None}}, dice)
        exact_json.loads(bridge.replies(body).error(500, samples.to_bytes(error)))
    elif view := view_of(dialect, samples.to_bytes(samples.damaged(body, dice))):
        remove_own_marks(view.fork())
        with contextlib.suppress(Untranslatable):
            carried = bridge.target.view(Document(carry(samples.DIALECTS[dialect], view).body))
            bridge.replies(view.body)
            assert all(segment.content for segment in carried.tools + carried.system + carried.messages)
            exact_json.loads(carried.document.to_bytes())
