"""The Chromium on PATH, kept from calling its maker's hosts."""

import contextlib
import shutil

from playwright.sync_api import sync_playwright

_QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]


def chromium_path():
    return shutil.which("chromium") or shutil.which("chromium-browser")


@contextlib.contextmanager
def chromium():
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium_path(), args=_QUIET)
        try:
            yield browser
        finally:
            browser.close()


def loaded(page):
    """Waits until the console shows the page that its address names."""
    page.wait_for_selector("#page[aria-busy=false]")
    return page


def visit(page, address):
    """Goes to one of the console's pages, such as `runs?status=refused`."""
    page.evaluate(
        "to => new Promise(done => { addEventListener('hashchange', () => done()); location.hash = to })",
        f"#/{address}",
    )
    return loaded(page)
