"""The forms of a Redis URL.

redis://[user:password@]host:6379/0
redis+sentinel://[user:password@]host:26379,host:26379/master-name[/0]
redis+cluster://[user:password@]host:6379,host:6379

Each has a TLS form that starts with `rediss`.
"""

import math
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

Address = tuple[str, int]

SCHEMES = tuple(base + mode for base in ("redis", "rediss") for mode in ("", "+sentinel", "+cluster"))
_TLS_OPTIONS = ("ssl_ca_certs", "ssl_certfile", "ssl_keyfile", "ssl_cert_reqs", "ssl_check_hostname")
_ENCODE_IT = "the password needs percent-encoding: %2F for /, and %3F for ?"
_SENTINEL_OPTIONS = ("sentinel_username", "sentinel_password")


@dataclass(frozen=True)
class RedisUrl:
    addresses: list[Address]
    is_cluster: bool
    master_name: str | None
    db: int
    timeout: float
    tls: dict[str, Any] | None
    login: dict[str, Any] = field(repr=False, compare=False)
    sentinel_login: dict[str, Any] = field(repr=False, compare=False)

    @classmethod
    def parse(cls, url: str) -> "RedisUrl":
        """Raises a ValueError that does not repeat the URL, since it may hold a password."""
        scheme, _, rest = url.strip().partition("://")
        if scheme.lower() not in SCHEMES:
            raise ValueError(f"a Redis URL starts with one of {', '.join(name + '://' for name in SCHEMES)}")
        base, _, mode = scheme.lower().partition("+")
        location, _, query = rest.partition("?")
        authority, _, path = location.partition("/")
        if "@" in path or "@" in query.partition("=")[0]:
            raise ValueError(_ENCODE_IT)
        login, _, hosts = authority.rpartition("@")
        username, _, password = login.partition(":")
        addresses = [_address(host, 26379 if mode == "sentinel" else 6379) for host in hosts.split(",")]
        if len(addresses) > 1 and not mode:
            raise ValueError("several Redis hosts need redis+sentinel:// or redis+cluster://")

        steps = [unquote(step) for step in path.split("/") if step]
        if mode == "sentinel" and not steps:
            raise ValueError("a Sentinel URL names its master: redis+sentinel://host:26379/master-name")
        master_name = steps.pop(0) if mode == "sentinel" else None
        db = "/".join(steps) or "0"
        if not db.isdecimal() or (mode == "cluster" and int(db)):
            raise ValueError("a Redis URL ends with a database number, such as /0; a cluster has only 0")

        options = dict(parse_qsl(query))
        known = ("timeout", *(_TLS_OPTIONS if base == "rediss" else ()), *(_SENTINEL_OPTIONS if master_name else ()))
        if unknown := sorted(dict(parse_qsl(query, keep_blank_values=True)).keys() - known):
            fault = f"such option, or {_ENCODE_IT}" if "@" in query else f"option {unknown[0]!r}"
            raise ValueError(f"{scheme}:// takes {', '.join(known)}; it has no {fault}")
        tls: dict[str, Any] = {name: options[name] for name in _TLS_OPTIONS if name in options}
        tls["ssl_check_hostname"] = options.get("ssl_check_hostname", "true").lower() not in ("false", "no", "0")
        return cls(
            addresses=addresses,
            is_cluster=mode == "cluster",
            master_name=master_name,
            db=int(db),
            timeout=_seconds(options.get("timeout", "1")),
            tls=tls if base == "rediss" else None,
            login={"username": unquote(username) or None, "password": unquote(password) or None},
            sentinel_login={name.removeprefix("sentinel_"): options.get(name) for name in _SENTINEL_OPTIONS},
        )


def _address(text: str, default_port: int) -> Address:
    try:
        parts = urlsplit(f"//{text}")
        if parts.hostname:
            return parts.hostname, parts.port or default_port
    except ValueError:
        pass
    raise ValueError("a Redis URL needs host or host:port; in a password, percent-encode / and ?")


def _seconds(text: str) -> float:
    try:
        if 0 < (seconds := float(text)) < math.inf:
            return seconds
    except ValueError:
        pass
    raise ValueError("the timeout in a Redis URL is a number of seconds above 0")
