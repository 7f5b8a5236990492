"""Stored models: the address, deleting, searching and aliases."""

import uuid

from playwright.sync_api import expect

from tests.api.page.driver import SMALL
from tests.support import ROOT, WINE, Server, answer, assert_close


def test_the_address_follows_the_model_through_back_forward_and_a_reload(visit, server):
    page = visit(server)
    page.drop(SMALL)
    page.expect_result(3)
    first = page.model_id
    page.apply({"Number of components": "2"}, 2)
    second = page.model_id

    page.go_back()
    page.expect_result(3)
    expect(page.field("Number of components")).to_have_value("")
    assert (page.model_id, len(page.scores())) == (first, 6)
    page.go_back()
    expect(page.result).to_be_hidden()
    page.go_forward()
    page.go_forward()
    page.expect_result(2)
    page.reload()
    page.expect_result(2)
    assert page.model_id == second


def test_a_stored_model_is_changed_without_its_table_and_names_the_table_that_it_scores(visit, server, client):
    model = client.fit(WINE, description="last year", scaling="standard_sample", n_components=4)
    page = visit(server, reports=True)
    page.get_by_role("link", name="last year").click()
    page.expect_report()
    expect(page.button("Download scores")).to_be_hidden()
    page.set({"Number of components": ""})
    page.press("Apply settings")
    page.expect_report(10)
    page.reload()
    page.expect_report()
    page.choose("Score a table", ROOT / "examples" / "wine.csv")
    expect(page.locator("#result-name")).to_have_text("wine.csv, scored by last year (changed)")
    expect(page.locator("#report")).to_contain_text("wine.csv")
    assert_close([row[1:5] for row in page.scores()[1:]], client.scores(model, WINE))


def test_a_deleted_model_is_closed_and_its_table_can_be_fitted_again(visit, server, client):
    page = visit(server, refusals=[404])
    page.drop(SMALL, "brief.csv")
    page.expect_result()
    page.accept_dialogs()
    page.press("Delete brief.csv")
    expect(page.refusal).to_contain_text("brief.csv has been deleted")
    expect(page.result.or_(page.locator("#report"))).to_have_count(0)
    assert "#" not in page.url

    page.press("Fit it again")
    page.expect_result()
    assert client.delete(f"/v1/models/{page.model_id}").is_success
    page.evaluate("document.dispatchEvent(new Event('visibilitychange'))")
    expect(page.result).to_be_hidden()


def test_a_newcomer_sees_a_drop_zone_alone_and_later_finds_any_model(visit, tmp_path):
    with Server(tmp_path) as server:
        page = visit(server)
        page.wait_for_load_state("networkidle")
        expect(page.get_by_role("button")).to_have_text(["Choose a file", "Try the wine example"])
        expect(page.get_by_role("heading")).to_have_count(1)

        ids = [server.client.fit(SMALL, description=f"model {letter}")["id"] for letter in "abcdefghijkl"]
        answer(server.client.put("/v1/aliases/best", json={"model_id": ids[1]}))
        page.reload()
        links = page.locator("#models").get_by_role("link")
        expect(links).to_have_text([f"model {letter}" for letter in "lkjihgfedc"])
        for search, found in {"BEST": ["model b"], ids[0]: ["model a"], "no such": []}.items():
            page.set({"Search the models": search})
            expect(links).to_have_text(found)
        page.set({"Search the models": ""})
        page.press("Show more models")
        expect(links).to_have_count(12)
        page.close()


def test_aliases_are_set_moved_and_removed_and_guard_their_model(visit, server, client):
    name = uuid.uuid4().hex
    old, new = (client.fit(SMALL, description=f"{age} {name}")["id"] for age in ("old", "new"))
    page = visit(server, refusals=[409])
    page.press(f"Delete new {name}")  # not confirmed
    page.accept_dialogs()
    for model in old, new:
        row = page.locator("#models li", has_text=model)
        row.get_by_role("button", name="Add an alias").click()
        page.keyboard.type(f"{name}\n")
        expect(row.locator(".alias")).to_contain_text(name)
        assert answer(client.get(f"/v1/aliases/{name}"))["model_id"] == model

    page.press(f"Delete new {name}")
    expect(row.get_by_role("alert")).to_contain_text("Remove the alias first")
    page.press(f"Remove the alias {name}")
    expect(row.get_by_role("alert").or_(row.locator(".alias"))).to_have_count(0)
    page.press(f"Delete new {name}")
    expect(row).to_have_count(0)
    assert [client.get(f"/v1/models/{model}").status_code for model in (old, new)] == [200, 404]


def test_an_alias_that_someone_else_has_just_taken_is_not_overwritten(visit, server, client):
    name = uuid.uuid4().hex
    mine, theirs = (client.fit(SMALL)["id"] for _ in range(2))

    def lose_the_race(route):
        answer(client.put(f"/v1/aliases/{name}", json={"model_id": theirs}))
        route.continue_()

    page = visit(server, f"#model={mine}", refusals=[412])
    page.route(f"**/v1/aliases/{name}?*", lose_the_race)
    page.expect_result()
    page.result.get_by_role("button", name="Add an alias").click()
    page.keyboard.type(f"{name}\n")
    expect(page.result.get_by_role("alert")).to_contain_text("Someone else has just changed that alias")
    expect(page.locator("#models li", has_text=theirs)).to_contain_text(name)


def test_a_refused_table_is_not_called_scored_and_its_remedies_leave_the_model_alone(visit, server, client):
    model = client.fit(SMALL)
    page = visit(server, f"#model={model['id']}", refusals=[422])
    table = {"name": "new.csv", "mimeType": "text/csv", "buffer": b"a,b,c\n1,2,3\n4,oops,6\n2,2,2\n"}
    page.choose("Score a table", table)
    expect(page.refusal).to_contain_text("new.csv could not be scored")
    expect(page.result).not_to_contain_text("new.csv")
    expect(page.button("Download")).to_have_count(0)
    expect(page.remedy("label_columns=b")).to_have_count(0)

    page.remedy("na_values=oops").click()
    page.remedy("missing=drop").click()
    expect(page.locator("#result-name")).to_have_text(f"new.csv, scored by {model['id']}")
    assert [bool(row[-1]) for row in page.scores()[1:]] == [True, False, True]
    assert answer(client.get("/v1/models?limit=1"))["items"][0]["id"] == model["id"]


def test_removing_the_alias_that_alone_keeps_a_model_says_so(visit, server, client):
    name = uuid.uuid4().hex
    model = client.fit(SMALL, ttl_seconds=2)
    answer(client.put(f"/v1/aliases/{name}", json={"model_id": model["id"]}))
    page = visit(server)
    said = []
    page.on("dialog", lambda dialog: (said.append(dialog.message), dialog.dismiss()))
    page.press(f"Remove the alias {name}")
    assert "will be deleted for good" in said[0]


def test_a_search_puts_the_whole_name_first_and_looks_for_no_short_word_in_ids(visit, server, client):
    word = "setosa"
    for number in [4, *range(5, 20), 40]:
        client.fit(SMALL, description=f"{word} run {number}")
    page = visit(server)
    page.set({"Search the models": f"{word} run 4"})
    expect(page.locator("#models").get_by_role("link")).to_have_text([f"{word} run {n}" for n in (4, 40, 14)])
