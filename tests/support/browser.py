"""Headless Chromium that can reach only local files and 127.0.0.1."""

import shutil
from contextlib import contextmanager
from urllib.parse import urlsplit

import pytest

_CHROMIUM_FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]


def _is_external(url):
    parts = urlsplit(url)
    return parts.scheme in ("http", "https") and parts.hostname != "127.0.0.1"


@contextmanager
def open_browser(width=1280, height=900):
    """Yield a Playwright page of `width` by `height` pixels, or skip the test without Chromium.

    `page.script_errors` lists uncaught exceptions, and `page.blocked_urls` the external requests.
    """
    executable = shutil.which("chromium")
    if executable is None:
        pytest.skip("install chromium to run the browser tests")
    from playwright.sync_api import sync_playwright

    def block_request(route):
        page.blocked_urls.append(route.request.url)
        route.abort()

    with sync_playwright() as playwright:
        chromium = playwright.chromium.launch(executable_path=executable, args=_CHROMIUM_FLAGS)
        try:
            page = chromium.new_page(viewport={"width": width, "height": height})
            page.script_errors = []
            page.blocked_urls = []
            page.on("pageerror", lambda error: page.script_errors.append(str(error)))
            page.route(_is_external, block_request)
            yield page
        finally:
            chromium.close()
