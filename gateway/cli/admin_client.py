"""How a command reaches the admin API: over HTTP with `--url`, or else in this process, on the config's state."""

import argparse
import asyncio
import getpass
import os
import re
from typing import Any
from urllib.parse import parse_qs, quote

import httpx
from starlette.types import Receive, Scope, Send

from cache_guard.difference import printable
from gateway.cli.options import CommandError, add_config_option, add_json_option, config_from
from gateway.config.secrets import configured_or_generated

URL_VARIABLE, TOKEN_VARIABLE = "TIDEGATE_URL", "TIDEGATE_ADMIN_TOKEN"


def add_admin_options(parser: argparse.ArgumentParser) -> list[argparse.Action]:
    url = parser.add_argument(
        "--url",
        default=os.environ.get(URL_VARIABLE) or None,
        help=f"a running gateway, asked with ${TOKEN_VARIABLE}; default: ${URL_VARIABLE}, or else the config's state",
    )
    return [url, add_config_option(parser), add_json_option(parser)]


def call_admin(
    arguments: argparse.Namespace, method: str, *path: str, query: dict[str, Any] | None = None, body: Any = None
) -> Any:
    """Each of `path` is one segment below `/admin`. Returns the answer's JSON; an error becomes a `CommandError`."""
    if odd := {"", ".", ".."}.intersection(path):  # a URL would lose it, and name another route
        raise CommandError(f"`{odd.pop()}` is not a name")
    try:
        url = "/".join(quote(segment, safe="") for segment in path)
        options = {"params": {name: value for name, value in (query or {}).items() if value is not None}, "json": body}
        response = asyncio.run((_over_http if arguments.url else _in_process)(arguments, method, url, options))
    except UnicodeEncodeError:
        raise CommandError("an argument or the token has characters that cannot be sent") from None
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        raise CommandError(f"cannot reach {arguments.url.partition('#')[0]}: {error or type(error).__name__}") from None
    try:
        answer = None if response.status_code == httpx.codes.NO_CONTENT else response.json()
        if response.is_success:
            return answer
        raise CommandError(printable(str(response.json()["detail"])))
    except (ValueError, LookupError, TypeError):
        raise CommandError(f"{response.url} answered {response.status_code}, and not as the admin API does") from None


async def _over_http(arguments: argparse.Namespace, method: str, url: str, options: dict[str, Any]) -> httpx.Response:
    address, _, fragment = arguments.url.partition("#")  # a link to the console may carry its token there
    if (httpx.URL(address).port or 0) >= 2**16:
        raise httpx.InvalidURL("the port must be below 65536")
    if not (token := parse_qs(fragment).get("token", [os.environ.get(TOKEN_VARIABLE, "")])[0].strip()):
        config = config_from(arguments)
        if config.admin_token is None and not (config.data_dir / "admin_token").exists():
            raise CommandError(f"--url needs a token in ${TOKEN_VARIABLE}, or the gateway's --config")
        token = configured_or_generated(config.admin_token, config.data_dir, "admin_token")
    base_url = re.sub(r"(?:/(?:v1|admin|console))?/*$", "/admin/", address, count=1)
    async with httpx.AsyncClient(base_url=base_url, headers={"authorization": f"Bearer {token}"}, timeout=60) as client:
        return await client.request(method, url, **options)


async def _in_process(arguments: argparse.Namespace, method: str, url: str, options: dict[str, Any]) -> httpx.Response:
    """Whoever can open the state needs no token, and is on record by login name. Only the state is started."""
    from gateway.admin.app import create_admin_api
    from gateway.admin.audit_log import AuditLog
    from gateway.admin.auth import Actor
    from gateway.services import Services

    services = Services(config_from(arguments))
    api, actor = create_admin_api(services), Actor(local_actor(), "admin", AuditLog(services.store))

    async def as_actor(scope: Scope, receive: Receive, send: Send) -> None:
        await api({**scope, "state": {"actor": actor}}, receive, send)

    try:
        await services.state.start()
        async with httpx.AsyncClient(base_url="http://localhost/", transport=httpx.ASGITransport(as_actor)) as client:
            return await client.request(method, url, **options)
    finally:
        await services.state.close()


def local_actor() -> str:
    try:
        return f"cli:{getpass.getuser()}"
    except (KeyError, OSError):  # a container's user often has no name
        return "cli"
