"""The console's files. They hold no data: the page asks the admin API for it, with the token."""

from pathlib import Path

from fastapi import FastAPI, Response
from fastapi.responses import RedirectResponse
from starlette.staticfiles import StaticFiles
from starlette.types import Scope

_HEADERS = {
    # Trusted types make the browser refuse to turn any string into markup.
    "content-security-policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; base-uri 'none'; "
        "form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"
    ),
    "x-content-type-options": "nosniff",
    "referrer-policy": "no-referrer",
    "cache-control": "no-cache",
}


class _Files(StaticFiles):
    async def get_response(self, path: str, scope: Scope) -> Response:
        response = await super().get_response(path, scope)
        response.headers.update(_HEADERS)
        return response


async def _to_folder() -> Response:
    """Relative, like every address in the console, so that it works behind a proxy with TLS or a path prefix."""
    return RedirectResponse("console/")


def mount_console(app: FastAPI) -> None:
    app.add_api_route("/console", _to_folder, methods=["GET", "HEAD"], include_in_schema=False)
    app.mount("/console", _Files(directory=Path(__file__).with_name("static"), html=True))
