"""Keys, the page's policy, and a proxy's prefix."""

import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest
from playwright.sync_api import expect

from tests.api.page.driver import SMALL
from tests.support import READ_KEY, WINE, Server, problem


@pytest.fixture
def proxied(tmp_path):
    """A service behind a reverse proxy that strips /pca from each path."""

    class Proxy(BaseHTTPRequestHandler):
        def do_GET(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            path = self.path.removeprefix("/pca")
            response = server.client.request(self.command, path, headers=self.headers.items(), content=body)
            self.send_response_only(response.status_code)
            for header in response.headers.items():
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(response.content)

        do_POST = do_GET

    with Server(tmp_path, PCA_ROOT_PATH="/pca") as server, ThreadingHTTPServer(("127.0.0.1", 0), Proxy) as proxy:
        threading.Thread(target=proxy.serve_forever).start()
        yield SimpleNamespace(url=f"http://127.0.0.1:{proxy.server_port}/pca")
        proxy.shutdown()


def test_the_page_works_behind_a_prefix(proxied, visit):
    page = visit(proxied)
    page.press("Try the wine example")
    page.expect_result(10)
    assert page.url == f"{proxied.url}/#model={page.model_id}"
    assert len(page.scores()) == 179
    assert page.get_by_role("link", name="API docs").evaluate("link => link.href") == f"{proxied.url}/docs"


def test_the_page_needs_no_key_and_allows_nothing_inline_or_from_elsewhere(keyed_server):
    keyless = {"Authorization": "none"}
    response = keyed_server.client.get("/", headers=keyless)
    policy = response.headers["content-security-policy"]
    assert response.status_code == 200
    assert policy.startswith("default-src 'none'; script-src 'self';")
    assert not re.search(r"unsafe|\*|http", policy)
    assert keyed_server.client.get("/page/wine.csv", headers=keyless).content == WINE
    assert "MIT License" in keyed_server.client.get("/page/vendor/uplot/LICENSE.txt", headers=keyless).text
    problem(keyed_server.client.send_table("/page/models/any/points", SMALL, headers=keyless), 401)


def test_each_kind_of_key_is_named_and_refused_work_goes_on_with_a_full_one(visit, keyed_server):
    page = visit(keyed_server, refusals=[401, 403, 404])
    note = page.locator("#key-note")
    expect(note).to_have_text("This service needs an API key.")
    page.drop(SMALL)
    expect(page.refusal).to_contain_text("needs a valid API key")
    expect(page.field("API key")).to_be_focused()
    page.enter_key("a guess")
    expect(note).to_contain_text("not accepted")
    page.enter_key(READ_KEY)
    expect(note).to_contain_text("Read-only key")
    expect(page.refusal).to_contain_text("Your key is read-only")
    page.enter_key()
    expect(note).to_contain_text("full access")
    page.expect_result()


def test_a_key_that_the_service_stops_taking_is_no_longer_called_accepted(visit, keyed_server):
    page = visit(keyed_server, refusals=[401, 404])
    page.enter_key()
    expect(page.locator("#key-note")).to_contain_text("Key accepted")
    page.route("**/v1/**", lambda route: route.continue_(headers={"authorization": "Bearer withdrawn"}))
    page.evaluate("document.dispatchEvent(new Event('visibilitychange'))")
    expect(page.locator("#key-note")).to_contain_text("no longer accepts that key")
