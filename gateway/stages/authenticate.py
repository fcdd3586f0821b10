import time

from gateway.config.policy import DEFAULT
from gateway.keys.caller import Caller
from gateway.keys.credentials import KEY_HEADER, Credential, credentials_of, remove_credential
from gateway.keys.records import SECRET_PREFIX, KeyRecord
from gateway.keys.registry import Index, Match
from gateway.pipeline.exchange import Exchange
from gateway.pipeline.refusal import Refusal
from gateway.pipeline.stage import Stage

MAX_USER_LENGTH = 256


class Authenticate(Stage):
    """Finds the caller's key, and takes every Tidegate secret out of the request. It holds under `observe` too."""

    name = "authenticate"

    async def on_request(self, exchange: Exchange) -> None:
        await self.services.keys.directory.refresh()
        index, inbound = self.services.keys.index(), exchange.inbound
        ours, theirs = [], []
        for credential in credentials_of(inbound):
            if credential.place == KEY_HEADER or _is_ours(credential, index):
                remove_credential(inbound, credential)
                ours.append(credential)
            else:
                theirs.append(credential)
        own_key = theirs[0].secret if theirs else ""
        if index.required or (ours and any(_is_ours(credential, index) for credential in ours)):
            match = self._find(index, ours, sent_any=bool(ours or theirs))
            key = match.record
            # Set before the checks, so that a refusal is recorded under the key's name.
            exchange.caller = caller = Caller(key.name, key.name, team=key.team or "", credential=own_key)
            _check_usable(match)
            caller.policy, caller.attributes = self._policy_of(key), key.attributes
            exchange.apply_policy(caller.policy)
        else:
            tenant = "~" + (theirs[0].digest[:32] if theirs else "anonymous")
            exchange.caller = caller = Caller(tenant, policy=DEFAULT, credential=own_key)
        if user := inbound.headers.get("x-tidegate-user"):
            caller.user = _user(user)

    def _find(self, index: Index, ours: list[Credential], sent_any: bool) -> Match:
        candidates = [credential for credential in ours if credential.place == KEY_HEADER] or ours
        for credential in candidates:
            if match := index.by_digest.get(credential.digest):
                return match
        if not self.services.keys.directory.current and any(each.secret.startswith(SECRET_PREFIX) for each in ours):
            message = "The gateway cannot reach its state store to look up this key. Try again."
            raise Refusal("state_unavailable", message, retry_after=1)
        if any(credential.digest in index.admins for credential in candidates):
            problem = "An admin token cannot call a model."
        else:
            problem = "The gateway does not know this key." if sent_any else "The gateway needs a key."
        raise Refusal("invalid_key", f"{problem} Send a Tidegate key as the API key, or in `{KEY_HEADER}`.")

    def _policy_of(self, key: KeyRecord) -> str:
        if key.policy not in self.config.policies:
            problem = f"The key `{key.name}` has the policy `{key.policy}`, which the gateway's config no longer has."
            raise Refusal("not_permitted", f"{problem} Ask the gateway's admin to give it another.")
        return key.policy


def _is_ours(credential: Credential, index: Index) -> bool:
    return credential.digest in index.own_digests or credential.secret.startswith(SECRET_PREFIX)


def _check_usable(match: Match) -> None:
    now, name = time.time(), match.record.name
    status = match.record.status(now)
    if status in ("revoked", "expired"):
        raise Refusal("invalid_key", f"The key `{name}` is {status}. Ask the gateway's admin for a new one.")
    if now >= match.until:
        raise Refusal("invalid_key", f"The key `{name}` was rotated, and this is its old secret. Use the new one.")
    if status == "paused":
        raise Refusal("not_permitted", f"The key `{name}` is paused. Ask the gateway's admin to resume it.")


def _user(header: str) -> str:
    try:
        user = header.encode("latin-1").decode()
    except UnicodeDecodeError:
        user = header
    if len(user) > MAX_USER_LENGTH:
        raise Refusal("invalid_request", f"`x-tidegate-user` is longer than the limit of {MAX_USER_LENGTH} characters.")
    return user.strip()
