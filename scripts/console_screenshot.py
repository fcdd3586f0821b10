"""Makes docs/console.png from the demo's timestamp incident: `python -m scripts.console_screenshot`."""

import socket
from pathlib import Path

from gateway.demo.hosting import hosted_gateway
from gateway.demo.traffic import play
from tests.support.browser import chromium, loaded

PICTURE = Path(__file__).parents[1] / "docs" / "console.png"
REPLY_SECONDS = 0.7  # nearer to a hosted model than the demo, which is in a hurry


def main() -> None:
    with socket.create_server(("127.0.0.1", 0)) as listener, hosted_gateway(listener, REPLY_SECONDS) as gateway:
        run = play(gateway.url).incidents["timestamp"].run
        with chromium() as browser:
            page = browser.new_page(viewport={"width": 1280, "height": 910}, color_scheme="light")
            page.goto(gateway.console_url)
            loaded(page).get_by_role("link", name="Runs", exact=True).click()
            page.get_by_role("link", name=run).click()
            page.wait_for_selector(".waterfall")
            page.mouse.move(0, 0)
            page.screenshot(path=PICTURE)


if __name__ == "__main__":
    main()
