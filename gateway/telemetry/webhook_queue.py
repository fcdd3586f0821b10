"""One endpoint's queue in the state store, and the delivery of what is due. Any replica may deliver."""

import asyncio
import hashlib
import logging
import random
import time
from base64 import b64decode, b64encode
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any, NamedTuple
from urllib.parse import urlsplit

import orjson

from gateway.config.webhooks import Webhook
from gateway.state.cipher import Cipher
from gateway.state.store import Entry, Store

if TYPE_CHECKING:
    from aiohttp import ClientSession

log = logging.getLogger(__name__)

MAX_QUEUED = 10_000
GIVE_UP_SECONDS = 24 * 3600
TIMEOUT_SECONDS = 10
_LEASE_SECONDS = 3 * TIMEOUT_SECONDS
_LONGEST_PAUSE_SECONDS = 300
_AT_ONCE = 8


def open_session() -> "ClientSession":
    import aiohttp  # a tenth of the start time, which a gateway without webhooks need not pay

    timeout, cookies = aiohttp.ClientTimeout(total=TIMEOUT_SECONDS), aiohttp.DummyCookieJar()
    return aiohttp.ClientSession(timeout=timeout, cookie_jar=cookies, trust_env=True)


class Job(NamedTuple):
    """An entry's score is `due` while the job waits, and the end of the lease while a replica delivers it."""

    sealed_body: str
    queued_at: float
    due: float
    failures: int = 0

    @classmethod
    def of(cls, entry: Entry) -> "Job":
        fields: dict[str, Any] = orjson.loads(entry.value)
        return cls(*(fields[name] for name in cls._fields))

    def entry(self, event_id: str) -> Entry:
        return Entry(event_id, self.due, orjson.dumps(self._asdict()))


class WebhookQueue:
    def __init__(self, webhook: Webhook, store: Store, cipher: Cipher) -> None:
        self._webhook = webhook
        self._store = store
        self._cipher = cipher
        # A URL is often a secret itself, so the store gets its digest and the log its host.
        self._url = webhook.url.get_secret_value()
        self.name = "webhooks:" + hashlib.sha256(self._url.encode()).hexdigest()[:24]

    async def add(self, event_id: str, body: bytes) -> None:
        now = time.time()
        await self._put(event_id, Job(b64encode(self._cipher.seal(body, event_id)).decode(), now, now))
        if dropped := await self._store.trim(self.name, keep=MAX_QUEUED):
            self._log(logging.ERROR, "a webhook's queue is full", dropped=dropped)

    async def hurry(self) -> None:
        """Ends every pause between retries."""
        now = time.time()
        for entry in await self._store.entries(self.name, low=now):
            if (job := Job.of(entry)).due == entry.score:
                await self._store.swap_entry(self.name, entry.value, job._replace(due=now).entry(entry.member))

    async def drain(self, session: "ClientSession") -> None:
        """Delivers until nothing is due, or until a whole batch has failed."""
        while True:
            now = time.time()
            batch = await self._store.claim(self.name, due=now, until=now + _LEASE_SECONDS, limit=_AT_ONCE)
            if not any(await asyncio.gather(*(self._deliver(session, entry) for entry in batch))):
                return

    async def _deliver(self, session: "ClientSession", entry: Entry) -> bool:
        job, event_id = Job.of(entry), entry.member
        body = self._cipher.open(b64decode(job.sealed_body), event_id)
        try:
            fault = await self._post(session, event_id, body) if body else "it was queued under another state_secret"
        except asyncio.CancelledError:
            await self._put(event_id, job)  # so that the next start need not wait for the lease to end
            raise
        if not fault:
            await self._store.remove(self.name, event_id)
        elif time.time() - job.queued_at > GIVE_UP_SECONDS:
            await self._store.remove(self.name, event_id)
            self._log(logging.ERROR, "a webhook was given up", webhook_id=event_id, cause=fault)
        else:
            pause = min(2**job.failures, _LONGEST_PAUSE_SECONDS) * random.uniform(0.5, 1)
            await self._put(event_id, job._replace(due=time.time() + pause, failures=job.failures + 1))
            self._log(logging.WARNING, "a webhook will be retried", webhook_id=event_id, cause=fault)
        return not fault

    async def _post(self, session: "ClientSession", event_id: str, body: bytes) -> str:
        """Returns what went wrong, if anything did."""
        from aiohttp import ClientError

        now = datetime.now(UTC).replace(microsecond=0)
        headers = {
            "content-type": "application/json",
            "webhook-id": event_id,
            "webhook-timestamp": str(int(now.timestamp())),
        }
        if key := self._webhook.signing_key:
            import standardwebhooks

            headers["webhook-signature"] = standardwebhooks.Webhook(key).sign(event_id, now, body.decode())
        try:
            async with session.post(self._url, data=body, headers=headers, allow_redirects=False) as response:
                return "" if 200 <= response.status < 300 else f"status {response.status}"
        except (ClientError, OSError, ValueError) as error:
            return type(error).__name__  # its text may quote the URL

    async def _put(self, event_id: str, job: Job) -> None:
        await self._store.add(self.name, job.entry(event_id), ttl=2 * GIVE_UP_SECONDS)

    def _log(self, level: int, message: str, **fields: object) -> None:
        log.log(level, message, extra={"host": urlsplit(self._url).hostname, **fields})
