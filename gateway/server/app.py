"""The ASGI application."""

import contextlib
import logging
from collections.abc import AsyncIterator

from fastapi import FastAPI, Response
from fastapi.responses import JSONResponse
from starlette.types import Receive, Scope, Send

from gateway.admin.app import mount_admin
from gateway.admin.console import mount_console
from gateway.compiled import is_compiled
from gateway.config.root import Config
from gateway.server.proxy import Proxy
from gateway.server.reload import reloading
from gateway.services import Services
from gateway.telemetry.logs import flush_logs
from gateway.telemetry.probes import is_ready

log = logging.getLogger(__name__)

_OWN_ROOTS = frozenset(("admin", "console", "healthz", "readyz", "metrics", "api", "favicon.ico"))


class App:
    """Model calls go straight to the proxy: FastAPI's routing would cost as much as all the guards together."""

    def __init__(self, config: Config, host: str) -> None:
        self.services = Services(config)
        self._host = self.services.keys.host = host
        self._proxy = Proxy(self.services)
        # Behind a proxy, such a redirect would lose the prefix, and send a token on over plain HTTP.
        self._own = FastAPI(lifespan=self._lifespan, openapi_url=None, redirect_slashes=False)
        self._own.add_api_route("/healthz", self._health, methods=["GET", "HEAD"], include_in_schema=False)
        self._own.add_api_route("/api/hello", self._health, methods=["GET", "HEAD"], include_in_schema=False)
        self._own.add_api_route("/readyz", self._readiness, methods=["GET", "HEAD"], include_in_schema=False)
        self._own.add_api_route("/metrics", self._metrics, include_in_schema=False)
        mount_admin(self._own, self.services)
        mount_console(self._own)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http" and scope["path"][1:].partition("/")[0] not in _OWN_ROOTS:
            await self._proxy.serve(scope, receive, send)
        else:
            await self._own(scope, receive, send)

    @contextlib.asynccontextmanager
    async def _lifespan(self, _: FastAPI) -> AsyncIterator[None]:
        async with self.services.running(), reloading(self.services, self._host):
            log.info("ready", extra={"compiled": is_compiled()})
            yield
        flush_logs()

    async def _health(self) -> Response:
        return JSONResponse({"status": "ok"})

    async def _readiness(self) -> Response:
        if await is_ready(self.services):
            return JSONResponse({"status": "ok"})
        return JSONResponse({"status": "state_unavailable"}, 503)

    async def _metrics(self) -> Response:
        body, media_type = await self.services.telemetry.scrape()
        return Response(body, media_type=media_type)


def create_app(config: Config, host: str = "127.0.0.1") -> App:
    return App(config, host)
