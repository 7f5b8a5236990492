"""The page at /, driven in headless Chromium against a real server."""

import os
import re
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.api.page.driver import Visitor

QUIET = ["--disable-background-networking", "--disable-component-update", "--no-proxy-server", "--no-pings"]
NO_OTHER_HOSTS = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"


@pytest.fixture(scope="package")  # not the session: while Playwright runs, its thread can start no event loop
def browser():
    found = map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])
    if not (path := os.environ.get("PCA_TEST_CHROMIUM") or next(filter(None, found), None)):
        give_up = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        give_up("no Chromium on PATH or in PCA_TEST_CHROMIUM")
    expect.set_options(timeout=60_000)
    with sync_playwright() as playwright:
        chromium = playwright.chromium.launch(executable_path=path, args=[*QUIET, NO_OTHER_HOSTS])
        yield chromium
        chromium.close()


@pytest.fixture
def visit(browser):
    """Opens the page, and fails the test on any error, policy violation or request to outside its own address."""
    context = browser.new_context(permissions=["clipboard-read", "clipboard-write"], has_touch=True)
    context.set_default_timeout(60_000)
    context.add_init_script("addEventListener('securitypolicyviolation', (e) => console.error(e.violatedDirective))")
    faults = []

    def visit(server, fragment="", refusals=(), reports=False):
        def check_message(message):
            # Chromium itself logs each refused request.
            if message.type == "error" and not any(str(refusal) in message.text for refusal in refusals):
                faults.append(message.text)

        page = context.new_page()
        page.on("console", check_message)
        page.on("pageerror", faults.append)
        page.on("request", lambda request: request.url.startswith(f"{server.url}/") or faults.append(request.url))
        if not reports:  # one costs the service more than all else on the page, so its request is left waiting
            page.route(re.compile(r"/report($|\?)"), lambda route: None)
        page.goto(f"{server.url}/{fragment}")
        return Visitor(page)

    yield visit
    context.close()
    assert faults == []


@pytest.fixture
def drop(visit, server):
    """Opens the page and drops a table on it."""

    def drop(table, name="table.csv", refusals=()):
        page = visit(server, refusals=refusals)
        page.drop(table, name)
        return page

    return drop
