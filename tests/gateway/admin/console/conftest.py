import contextlib

import pytest
from playwright.sync_api import expect

from tests.support.browser import chromium, chromium_path, loaded, visit
from tests.support.gateways import ADMIN_TOKEN

expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    """For one module only: Playwright keeps an event loop running, beside which no async test could start."""
    if not chromium_path():
        pytest.skip("chromium is not installed")
    with chromium() as browser:
        yield browser


@pytest.fixture
def console(browser):
    """Opens a gateway's console. A script error, a breach of the CSP or a request to another host fails the test."""
    faults = []

    def open_console(gateway, address="", token=ADMIN_TOKEN, **options):
        page = stack.enter_context(browser.new_context(**options)).new_page()
        page.on("pageerror", faults.append)
        page.on("console", lambda line: "Content Security Policy" in line.text and faults.append(line.text))
        page.on("request", lambda request: request.url.startswith(f"{gateway.url}/") or faults.append(request.url))
        page.goto(f"{gateway.url}/console" + (f"#token={token}" if token else ""))
        if token:
            loaded(page)
        return visit(page, address) if address else page

    with contextlib.ExitStack() as stack:
        yield open_console
    assert not faults
