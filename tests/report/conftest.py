"""One browser, and pages that must stay quiet and on their own."""

import os
import shutil
from contextlib import contextmanager

import pytest
from playwright.sync_api import sync_playwright

FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


@pytest.fixture(scope="module")
def browser():
    path = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if path is None:
        give_up = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        give_up("no Chromium on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=FLAGS)


@pytest.fixture(scope="module")
def open_report(browser):
    """Opens a report on a desktop in the light theme, or on a phone in the dark one."""

    @contextmanager
    def opened(path, device="desktop"):
        is_phone = device == "phone"
        page = browser.new_page(
            viewport={"width": 390 if is_phone else 1280, "height": 800},
            has_touch=is_phone,
            is_mobile=is_phone,
            color_scheme="dark" if is_phone else "light",
            offline=True,
            permissions=["clipboard-read", "clipboard-write"],
        )
        page.set_default_timeout(120_000)
        page.complaints, requests = [], set()
        page.on("console", lambda line: line.type != "debug" and page.complaints.append(line.text))
        page.on("pageerror", lambda error: page.complaints.append(str(error)))
        page.on("request", lambda request: requests.add(request.url.partition("#")[0]))
        page.goto(path.as_uri())
        page.wait_for_selector("body[data-ready]")
        yield page
        assert page.evaluate("window.pwned") is None
        assert page.complaints == []
        assert {url for url in requests if not url.startswith(("data:", "blob:"))} == {path.as_uri()}
        page.close()

    return opened
