"""From a dropped table to a result, and what is on screen meanwhile."""

import re

import pytest
from playwright.sync_api import expect

from tests.api.page.driver import SMALL
from tests.support import WINE, WINE_ROWS, assert_close, oracle


def tab_to(page, target, key="Tab"):
    for _ in range(80):
        page.keyboard.press(key)
        if target.evaluate("element => element === document.activeElement"):
            return
    pytest.fail(f"Tab never reaches {target}")


def test_a_dropped_file_gives_a_report_and_scores_that_follow_the_settings(visit, server):
    page = visit(server, reports=True)
    page.drop(WINE, "wine.csv")
    page.expect_report()
    expect(page.warnings).to_contain_text("cultivar")
    expect(page.locator("#report .report")).to_have_css("box-sizing", "border-box")
    plot = page.locator("#report").get_by_role("img", name="Scores:")
    assert plot.evaluate("image => image.decode().then(() => image.naturalWidth)")
    assert page.download("Download report").read_text().startswith("<!doctype html>")

    page.set({"Number of components": "2", "Scaling": "pareto", "Role of proline": "Label"})
    page.press("Apply settings")
    page.expect_report(2)
    header, *rows = page.scores()
    assert header == ["proline", "cultivar", "PC1", "PC2"]
    assert_close([row[2:] for row in rows], oracle(WINE_ROWS[:, :12], "pareto", n_components=2)[1])


def test_settings_that_are_typed_or_refused_are_marked_as_not_applied(visit, server):
    page = visit(server, refusals=[422])
    page.drop(SMALL)
    page.expect_result()
    model, note = page.model_id, page.locator("#unapplied")
    page.set({"Scaling": "none"})
    expect(note).to_contain_text("Not applied: “Scaling”.")
    page.set({"Scaling": ""})
    expect(note).to_be_hidden()

    page.set({"Number of components": "9"})
    page.press("Apply now")
    expect(page.refusal).to_be_visible()
    expect(note).to_contain_text("Not applied: “Number of components”.")
    page.press("Undo the changes")
    expect(page.field("Number of components")).to_have_value("")
    expect(note.or_(page.refusal)).to_have_count(0)
    assert page.model_id == model


def test_the_reading_settings_reach_the_fit_and_the_scores(visit, server):
    page = visit(server, refusals=[422])
    page.drop("a title\nx:1,200:2,400:3,100\ny:5:3:9\n")
    expect(page.refusal).to_be_visible()
    page.unfold("Reading the file")
    page.set({"Between fields": ":", "Lines above the table": "1", "Decimal mark": ".", "Thousands mark": ","})
    page.apply({"First row": "true", "Variables are in": "true", "Scaling": "none"})
    assert [round(float(row[-1])) for row in page.scores()[1:]] == [-1033, 167, 867]


def test_the_whole_way_works_by_keyboard_at_a_phones_width(visit, server):
    page = visit(server)
    page.set_viewport_size({"width": 320, "height": 640})
    tab_to(page, page.button("Try the wine example"))
    page.keyboard.press("Enter")
    page.expect_result(10)
    expect(page.get_by_role("heading", name="wine.csv")).to_be_focused()
    tab_to(page, page.field("Number of components"))
    page.keyboard.type("11\n")
    page.expect_result(11)
    expect(page.field("Number of components")).to_be_focused()
    assert page.evaluate("document.documentElement.scrollWidth") <= 320
    tab_to(page, page.button("Download scores"), "Shift+Tab")
    with page.expect_download() as started:
        page.keyboard.press("Enter")
    assert started.value.suggested_filename == "wine-scores.csv"


def test_a_stopped_upload_is_named_and_leaves_the_drop_zone_in_view(visit, server):
    page = visit(server)
    page.slow_uploads(50_000)
    page.choose("Choose a file", {"name": "long.csv", "mimeType": "text/csv", "buffer": b"1,2\n3,5\n" * 500_000})
    expect(page.get_by_role("progressbar", name="Uploading long.csv")).to_have_attribute("value", re.compile(r"0\.\d"))
    with page.expect_event("requestfailed"):
        page.press("Stop")
    expect(page.refusal).to_contain_text(re.compile("Stopped.*long.csv"))
    expect(page.locator("#drop")).to_be_in_viewport(ratio=1)
    expect(page.get_by_role("progressbar", name="long.csv")).to_have_count(0)


def test_a_download_leaves_the_report_being_drawn(visit, server):
    page = visit(server, reports=True)
    held = []
    page.route("**/report", lambda route: held.append(route))
    page.drop(SMALL)
    expect(page.status).to_contain_text("Drawing the report on table.csv")
    assert len(page.scores()) == 6
    expect(page.status).to_contain_text("Drawing the report on table.csv")
    held[0].continue_()
    expect(page.locator("#report")).to_contain_text("PCA report")


def test_a_second_file_a_folder_and_an_edited_file_are_each_explained(visit, server, tmp_path):
    first, second = tmp_path / "first.csv", tmp_path / "second.csv"
    for file in first, second:
        file.write_text(SMALL)
    page = visit(server, refusals=["ERR_UPLOAD_FILE_CHANGED"])
    page.drop_from_disk(tmp_path)
    expect(page.refusal).to_contain_text("It is a folder")

    page.drop_from_disk(first, second)
    expect(page.locator("#passed-over")).to_contain_text("leaves out second.csv")
    page.press("Analyse second.csv instead")
    expect(page.locator("#result-name")).to_have_text("second.csv")
    page.expect_result()

    second.write_text(f"{SMALL}9,9,2,y,p\n")
    page.set({"Number of components": "1"})
    page.press("Apply settings")
    expect(page.refusal).to_contain_text("second.csv has been changed")
    page.choose("Choose it again", second)
    page.expect_result(1)
    assert len(page.scores()) == 7
