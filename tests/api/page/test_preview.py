"""The table as it was read: roles, sheets, and refusals beside their cells."""

from playwright.sync_api import expect

from tests.api.page.driver import SMALL, as_csv, as_workbook, factors
from tests.support import WINE, WINE_COLUMNS

ROWS = factors(40, 4).tolist()


def test_a_clean_file_goes_to_its_result_and_roles_are_changed_above_its_rows(drop, client):
    page = drop(WINE)
    page.expect_result()
    expect(page.preview.get_by_role("columnheader")).to_have_text(["Row", *WINE_COLUMNS, "cultivar"])
    expect(page.preview.locator("tbody tr")).to_have_count(20)
    expect(page.preview.locator("tbody td").first).to_have_text("14.23")
    expect(page.field("Role of cultivar")).to_have_value("label_columns")

    page.set({"Role of cultivar": "Category", "Role of ash": "Label", "Role of hue": "Weight"})
    page.set({"Find a column": "phenols", "Role of the columns found": "Leave out"})
    page.press("Apply the roles")
    expect(page.button("Apply the roles")).to_be_hidden()
    model = page.stored_model(client)
    assert (model["categorical_columns"], model["weight_column"]) == (["cultivar"], "hue")
    assert set(WINE_COLUMNS) - set(model["columns"]) == {"ash", "hue", "total_phenols", "nonflavanoid_phenols"}


def test_analysing_a_column_that_was_taken_for_a_label_keeps_the_others(drop, client):
    page = drop(as_csv(["id", *"abcd"], *([7 * n % 41, *row] for n, row in enumerate(ROWS))))
    page.expect_result()
    expect(page.field("Role of id")).to_have_value("label_columns")
    page.set({"Role of id": "Analyse", "Role of d": "Leave out"})
    page.press("Apply the roles")
    expect(page.button("Apply the roles")).to_be_hidden()
    assert page.stored_model(client)["columns"] == ["id", "a", "b", "c"]


def test_a_refusal_marks_its_cells_however_far_down_and_across(drop):
    rows = factors(60, 70).tolist()
    rows[2][65] = rows[49][65] = ""
    page = drop(as_csv([f"c{n}" for n in range(70)], *rows), refusals=[422])
    marked = page.preview.locator("tr", has=page.locator("mark"))
    expect(marked.locator("th")).to_have_text(["3 (line 4)", "50 (line 51)"])
    expect(page.preview.locator("thead .bad")).to_have_text("c65")
    expect(marked.first.locator("mark")).to_be_in_viewport()
    expect(page.preview).to_contain_text("40 of 70 columns")
    page.remedy("missing=drop").click()
    page.expect_result()
    expect(marked).to_have_count(0)


def test_every_sheet_has_a_button_though_the_first_is_refused(drop, client):
    sheets = {"Cover": [["Soil survey"], ["Do not edit"]]} | {
        f"Farm {n}": [["a", "b"], [1, None], [2, 3]] for n in range(10)
    }
    page = drop(as_workbook(**sheets, **{"Farmers' data": [list("abcd"), *ROWS]}), "soil.xlsx", refusals=[422])
    expect(page.refusal).to_be_visible()
    buttons = page.get_by_role("group", name="Sheets").get_by_role("button")
    expect(buttons).to_have_text([*sheets, "Farmers' data"])
    buttons.last.click()
    expect(page.locator("#result-name")).to_have_text("soil.xlsx, sheet “Farmers' data”")
    assert page.stored_model(client)["n_samples"] == 40


def test_another_sheet_keeps_only_the_roles_and_the_colour_that_it_has_columns_for(drop, client):
    def sheet(*names):
        return [names, *([*row, "xy"[n % 2]] for n, row in enumerate(ROWS))]

    page = drop(as_workbook(Old=sheet(*"abcd", "site"), New=sheet(*"abyz", "farm")), "book.xlsx")
    page.expect_result()
    page.unfold("Reading the file")
    page.set({"Role of a": "Label", "Role of c": "Leave out", "Lines below the table": "1"})
    page.press("Apply the roles")
    expect(page.button("Apply the roles")).to_be_hidden()
    page.set({"Colour by": "d"})
    page.get_by_role("button", name="New", exact=True).click()
    expect(page.field("Colour by")).to_have_value("farm")
    model = page.stored_model(client)
    assert (model["columns"], model["n_samples"]) == (["b", "y", "z"], 40)


def test_a_column_of_text_can_become_a_category_and_is_not_called_missing(drop, client):
    regions = ["North", "South", "East"]
    page = drop(
        as_csv([*"abcd", "region"], *([*row, regions[n % 3] if n > 24 else n % 2] for n, row in enumerate(ROWS))),
        refusals=[422],
    )
    page.refusal.get_by_role("button").first.click()
    page.expect_result()
    assert page.stored_model(client)["categorical_columns"] == ["region"]


def test_the_first_button_for_a_blank_weight_keeps_the_weighting(drop, client):
    page = drop(
        as_csv([*"abcd", "w"], *([*row, "" if n == 5 else 1 + n % 3] for n, row in enumerate(ROWS))), refusals=[422]
    )
    page.set({"Role of w": "Weight"})
    with page.expect_response("**/v1/models"):
        page.press("Apply the roles")
    page.refusal.get_by_role("button").first.click()
    page.expect_result()
    model = page.stored_model(client)
    assert (model["weight_column"], model["n_samples"]) == ("w", 39)


def test_first_buttons_lead_past_a_column_that_is_all_one_code(drop, client):
    page = drop(
        as_csv([*"abcd", "dead"], *([*row[:3], -999 if n % 9 == 4 else row[3], -999] for n, row in enumerate(ROWS))),
        refusals=[422],
    )
    for _ in range(4):
        expect(page.refusal.or_(page.result)).to_be_visible()
        if page.result.is_visible():
            break
        page.refusal.get_by_role("button").first.click()
    model = page.stored_model(client)
    assert (model["columns"], model["na_values"]) == (list("abcd"), ["-999"])


def test_clearing_a_count_brings_the_chosen_rule_back(drop, client):
    page = drop(SMALL)
    page.expect_result()
    page.set({"If automatic, keep": "By Kaiser's rule", "Number of components": "2"})
    page.set({"Number of components": ""})
    with page.expect_response("**/v1/models") as fitted:
        page.press("Apply settings")
    assert fitted.value.json()["selection"] == "kaiser"
