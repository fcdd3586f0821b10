"""A key that has long spent five cents in five minutes spends a dollar, with both ways of alerting at work."""

import asyncio
import contextlib
import json
import time
from typing import NamedTuple

from gateway.demo.provider import Provider
from tests.support.agent import Agents
from tests.support.gateways import ThreadGateway
from tests.support.money import PRICED
from tests.support.monitoring import alertmanager, prometheus
from tests.support.past import DOLLAR_STEP, healthy_days, remember
from tests.support.waiting import eventually
from tests.support.webhooks import Receiver


class Notice(NamedTuple):
    body: dict
    seconds: float


def play_a_spike(folder, *, hurried):
    """Returns the first notice from the gateway itself, and the first from Alertmanager."""
    with contextlib.ExitStack() as stack:
        provider, own, routed = (stack.enter_context(each) for each in (Provider(), Receiver(), Receiver()))
        provider.always(DOLLAR_STEP)
        config = {**PRICED, "keys": {"bot": {"secret": "sk-caller"}}, "webhooks": [own.config()]}
        config |= {"state": f"sqlite:///{folder}/state.db", "alerts": {"check_seconds": 0.2} if hurried else {}}
        asyncio.run(remember(config["state"], healthy_days()))
        gateway = ThreadGateway(folder, provider.url, config)
        gateway.start()
        stack.callback(gateway.stop)
        manager = stack.enter_context(alertmanager(folder, routed.url, hurried=hurried))
        past = {'key:tidegate_cost_usd:increase5m{key="bot"}': 0.05}
        server = stack.enter_context(prometheus(folder, gateway, manager, hurried=hurried, past=past))
        server.wait_for_a_scrape()
        eventually(lambda: time.sleep(0.2) or server.query("key:tidegate_cost_usd:usual5m"), timeout=120)
        assert not own.deliveries + routed.deliveries

        started, notices = time.monotonic(), {}
        stack.enter_context(Agents(sdk=False))(gateway).ask("Go.")

        def both_have_come():
            for receiver in (own, routed):
                if receiver.deliveries and receiver not in notices:
                    notices[receiver] = Notice(json.loads(receiver.deliveries[0].body), time.monotonic() - started)
            return len(notices) == 2

        eventually(both_have_come, timeout=300)
        return notices[own], notices[routed]
