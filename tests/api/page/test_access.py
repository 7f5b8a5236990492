"""Keys, the page's policy, and a proxy's prefix."""

import re

from playwright.sync_api import expect

from tests.api.page.driver import READ_KEY, SMALL
from tests.support import WINE, problem


def test_the_page_needs_no_key_and_allows_nothing_inline_or_from_elsewhere(keyed):
    keyless = {"Authorization": "none"}
    response = keyed.client.get("/", headers=keyless)
    policy = response.headers["content-security-policy"]
    assert response.status_code == 200
    assert policy.startswith("default-src 'none'; script-src 'self';")
    assert not re.search(r"unsafe|\*|http", policy)
    assert keyed.client.get("/page/wine.csv", headers=keyless).content == WINE
    problem(keyed.client.send_table("/page/columns", SMALL, headers=keyless), 401)


def test_each_kind_of_key_is_named_and_refused_work_goes_on_with_a_full_one(visit, keyed):
    page = visit(keyed, refusals=[401, 403, 404])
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
    page.expect_report()
