"""What outlives a request and a config reload: connections, and the parts built on them."""

import asyncio
import contextlib
from collections.abc import AsyncIterator

from gateway.accounting import Accounting
from gateway.approvals.desk import Approvals
from gateway.config.root import Config
from gateway.config.secrets import configured_or_generated
from gateway.keys.registry import Keys
from gateway.pipeline.load import Load
from gateway.pipeline.runner import Pipeline
from gateway.state.backend import configured_state
from gateway.state.cipher import Cipher
from gateway.state.memory import Memory
from gateway.state.secret_check import check_secret
from gateway.telemetry.recorder import Telemetry
from gateway.telemetry.webhooks import Webhooks
from gateway.upstream.transport import Transport

_LAST_REQUESTS_SECONDS = 10


class Services:
    """Each part reads `config` when it needs it, so a reload reaches all of them."""

    def __init__(self, config: Config) -> None:
        self.config = config
        self.state = configured_state(config)
        self.store = self.state.store
        self.load = Load()
        if self.state.database:
            self.state.database.is_only_writer = self.load.is_only_request
        self.cipher = Cipher(configured_or_generated(config.state_secret, config.data_dir, "state_secret"))
        self.memory = Memory(self)
        self.webhooks = Webhooks(self)
        self.keys = Keys(self)
        self.accounting = Accounting(self)
        self.approvals = Approvals(self)
        self.upstream = Transport()
        self.telemetry = Telemetry(self)
        self.pipeline = Pipeline(self, config)

    def reconfigure(self, config: Config) -> None:
        """Requests in flight end under the config that they began with."""
        self.pipeline = Pipeline(self, config)
        self.config = config
        if self.state.redis:
            self.state.redis.take_credentials(config.state_url)

    @contextlib.asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        parts = (self.state, self.webhooks, self.keys, self.accounting, self.upstream, self.telemetry)
        async with contextlib.AsyncExitStack() as stack:
            for part in parts:
                stack.push_async_callback(part.close)
                await part.start()
            await check_secret(self.store, self.cipher)
            yield
            if self.load.requests:  # those that the server has just cut off have yet to be billed and recorded
                await asyncio.wait(self.load.requests, timeout=_LAST_REQUESTS_SECONDS)
