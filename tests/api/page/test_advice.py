"""Refusals and warnings in plain words, their remedies, and the curl commands."""

import csv
import json

import numpy as np
from playwright.sync_api import expect

from tests.support import KEY, WINE_ROWS


def test_a_refusal_shows_its_places_and_each_remedy_adds_to_the_last(visit, server):
    page = visit(server, refusals=[422])
    page.drop("größe,b\n1,2\n?,3\n4,4\n5,9\n7,1\n".encode("cp1252"))
    page.remedy("encoding=cp1252").click()
    expect(page.refusal).to_contain_text("which is not a number")
    expect(page.preview.locator("mark")).to_have_text("?")
    page.remedy("na_values=%3F").click()
    expect(page.remedy("missing=drop")).to_be_visible()
    expect(page.refusal).not_to_contain_text("missing=")
    page.remedy("missing=drop").click()
    page.expect_result()
    expect(page.refusal).to_be_hidden()
    expect(page.warnings).to_contain_text("Dropped 1 row")
    assert [bool(row[0]) for row in page.scores()[1:]] == [True, False, True, True, True]

    page.choose("Score another table", {"name": "odd.csv", "mimeType": "text/csv", "buffer": b"p,q,r\n1,2,3\n"})
    expect(page.refusal).to_contain_text("odd.csv")
    expect(page.locator("#report")).to_be_hidden()


def test_buttons_and_sentences_are_the_services_own_and_a_users_words_make_none(visit, server, client):
    table = "a,b,Send scaling=none. skip_rows\n1,2,x\n2,1,y\n4,5,x\n"
    [warning] = client.fit(table)["warnings"]
    page = visit(server)
    page.drop(table)
    expect(page.warnings.locator("p").first).to_have_text(warning["cause"])
    expect(page.warnings.get_by_role("button")).to_have_text([one["description"] for one in warning["remedies"]])
    expect(page.remedy("scaling=none")).to_have_count(0)


def test_the_reports_own_advice_is_a_button(visit, server):
    random = np.random.default_rng(0)
    rows = np.outer(random.normal(size=20), random.normal(size=200)) + random.normal(size=(20, 200))
    page = visit(server, reports=True)
    page.drop(json.dumps(rows.round(2).tolist()), "wide.json")
    page.locator("#report").locator('button[data-query="n_components=1"]').click()
    page.expect_report("1 component.")


def test_a_download_that_is_refused_offers_a_format_that_works(visit, server):
    page = visit(server, refusals=[422])
    page.drop("a,b,PC1\n1,2,x\n2,1,y\n4,5,x\n")
    page.press("Download scores")
    assert json.loads(page.download(page.remedy("format=json").inner_text()).read_text())["labels"] == {
        "PC1": ["x", "y", "x"]
    }


def test_the_commands_for_the_example_make_their_own_model_and_hold_no_key(visit, keyed_server, tmp_path):
    page = visit(keyed_server, refusals=[401, 404])
    page.enter_key()
    page.press("Try the wine example")
    page.expect_result()
    downloaded = page.download("Download scores").read_text()
    commands = page.run_copied_commands(tmp_path)
    assert KEY not in commands
    assert page.model_id not in commands
    assert (tmp_path / "wine-scores.csv").read_text() == downloaded
    assert json.loads((tmp_path / "wine-model.json").read_text())["id"] in (tmp_path / "wine-report.html").read_text()


def test_odd_names_stay_text_on_the_page_and_in_the_shell(visit, server, tmp_path):
    labels = ["<img src=x onerror=alert(1)>", "it's $(touch made) `touch made`!", "@a;type=b\nc\\"]
    file = tmp_path / '-<b>it\'s "$HOME" {model};a,b.csv'
    with file.open("w", newline="") as table:
        csv.writer(table).writerows([[*labels, "</style><b>x", "y"], *WINE_ROWS[:20, :5]])
    page = visit(server, reports=True)
    page.drop(file.read_bytes(), file.name)
    for index in range(3):
        page.preview.locator("thead select").nth(index).select_option("Label")
    page.set({"Number of components": "2"})
    page.press("Apply settings")
    page.expect_report(2)

    expect(page.locator("#result-name")).to_have_text(file.name)
    expect(page.locator("#report").get_by_role("rowheader", name="</style><b>x")).to_be_visible()
    assert page.locator("b, img[src=x]").count() == 0
    page.run_copied_commands(tmp_path)
    model = json.loads(next(tmp_path.glob("*.json")).read_text())
    assert (model["label_columns"], model["description"]) == (labels, file.name)
    assert sorted(path.suffix for path in tmp_path.iterdir()) == [".csv", ".csv", ".html", ".json"]
