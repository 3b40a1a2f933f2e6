"""A client of the real server's API, and a real browser on its page."""

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.web.support import PATIENCE_SECONDS, Api, Playground

# Left alone, Chromium calls home at start.
QUIET_CHROMIUM = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-gpu",
    "--disable-quic",
    "--disable-sync",
    "--no-first-run",
]


@pytest.fixture
def api(playground):
    return Api(playground.url)


@pytest.fixture(scope="module")
def browser(chromium_path):
    with sync_playwright() as playwright:
        chromium = playwright.chromium.launch(executable_path=chromium_path, args=QUIET_CHROMIUM)
        yield chromium
        chromium.close()


@pytest.fixture
def lab(browser, playground):
    """The page as a first visitor sees it. Any error in its console, a CSP violation included, fails the test."""
    expect.set_options(timeout=PATIENCE_SECONDS * 1000)
    context = browser.new_context(
        viewport={"width": 1280, "height": 720},
        reduced_motion="reduce",
        permissions=["clipboard-read", "clipboard-write"],
    )
    lab = Playground(context.new_page())
    lab.page.goto(playground.url)
    lab.wait_until_done()
    yield lab
    context.close()
    assert lab.console_errors == []
