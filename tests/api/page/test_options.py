"""The fit, reading and download options, as a person sets them."""

import io
import uuid

import numpy as np
import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
from playwright.sync_api import expect

from tests.api.page.driver import SMALL
from tests.support import WINE, WINE_COLUMNS, WINE_ROWS, assert_close

OFFERED = """async () => {
    const [{takes}, {fieldOf}] = await Promise.all([import("./page/schema.js"), import("./page/fields.js")]);
    const names = new Set(Object.values(takes).flatMap((options) => [...options.keys()]));
    return [...names].filter((name) => {
        const {role} = fieldOf(name);
        return !document.querySelector(role ? `#preview option[value=${name}]` : `#field-${name}`);
    });
}"""


def test_every_option_of_the_api_has_a_control(visit, server):
    page = visit(server)
    page.drop(SMALL)
    page.expect_result()
    page.preview.wait_for()
    for summary in page.locator("summary").all():
        summary.click()
    # The rules share the threshold's list, the plot has its own controls, and the page names the table itself.
    assert set(page.evaluate(OFFERED)) == {
        "selection",
        "x_component",
        "y_component",
        "color_by",
        "row",
        "table_name",
        "count",
    }


def test_columns_are_given_their_roles_after_a_refusal(visit, server, client):
    page = visit(server, refusals=[422])
    page.drop("a,b,c,kind,w,junk\n1,2,7,x,1,0\n2,,3,x,2,1\n4,5,4,y,1,0\n6,2,9,y,3,5\n3,8,1,x,1,2\n5,5,5,y,2,2\n")
    expect(page.refusal).to_contain_text("has no value in 'b'")
    page.unfold("Gaps and outliers", "Method")
    page.set({"Role of kind": "Category", "Role of w": "Weight", "Role of junk": "Leave out"})
    page.apply({"Missing values": "Estimate from the other columns", "Preprocessing": "log1p"})
    model = page.stored_model(client)
    assert model["columns"] == ["a", "b", "c", "kind=x", "kind=y"]
    assert (model["weight_column"], model["missing"], model["preprocess"]) == ("w", "estimate", "log1p")
    assert len(page.scores()) == 7

    page.reload()
    expect(page.result).to_contain_text("Category: kind · Weight: w")
    page.apply({"Number of components": "1"}, 1)


def test_a_workbooks_warnings_are_mended_by_their_buttons(visit, server, client):
    rows = np.column_stack([np.arange(1, 179), WINE_ROWS[:, :4]])
    rows[10:170:16, 2] = -200
    book = openpyxl.Workbook()
    for row in ["racks", "casks"], [1, 4], [3, 2], [4, 7]:
        book.active.append(row)
    sheet = book.create_sheet("Wine data")
    for row in [["Lot no. 2", *WINE_COLUMNS[:4]], *rows.tolist(), [179, *WINE_ROWS[:, :4].sum(axis=0).tolist()]]:
        sheet.append(row)
    book.save(saved := io.BytesIO())

    page = visit(server, refusals=[422])
    page.drop(saved.getvalue(), "cellar.xlsx")
    for remedy in "sheet=Wine+data", "na_values=-200", "missing=drop":
        page.remedy(remedy).click()
    page.expect_result()
    model = page.stored_model(client)
    assert (model["n_samples"], model["columns"], model["na_values"]) == (168, WINE_COLUMNS[:4], ["-200"])

    assert len(page.scores()) == 180
    expect(page.locator("#download-note")).to_contain_text("totals")


def test_a_warnings_button_replaces_a_setting(drop, client):
    page = drop(WINE)
    page.expect_result()
    page.apply({"Scaling": "none"})
    page.remedy("scaling=standard").click()
    page.expect_result()
    assert page.stored_model(client)["scaling"] == "standard"


def test_vectors_come_back_uncentred_narrow_and_of_unit_length(visit, server, client):
    vectors = np.random.default_rng(0).normal(1, 1, (30, 8))
    pq.write_table(pa.table({"title": list("abc") * 10, "embedding": vectors.tolist()}), saved := io.BytesIO())
    page = visit(server)
    page.drop(saved.getvalue(), "vectors.parquet")
    page.unfold("Method", "Download options")
    expect(page.preview.get_by_role("columnheader")).to_have_text(["Row", "title", "embedding"])
    page.apply({"Number of components": "3", "Precision": "single"}, 3)
    model = page.stored_model(client)
    assert (model["center"], model["precision"]) == (False, "single")

    page.set({"Format": "Parquet", "Numbers": "32 bits", "Rows of scores": "Scaled to length 1"})
    scores = pq.read_table(page.download("Download scores"))["embedding"]
    assert scores.type.value_type == pa.float32()
    assert_close(np.linalg.norm(scores.to_pylist(), axis=1), np.ones(30), 1e-6)


def test_a_truncated_model_offers_no_settings_once_its_table_is_gone(visit, server):
    page = visit(server, refusals=[422])
    page.drop(WINE)
    page.unfold("Method", "Gaps and outliers")
    page.set({"Number of components": "2", "Solver": "truncated", "Outliers": "drop"})
    page.press("Apply settings")
    expect(page.refusal).to_contain_text("cannot go together")
    page.apply({"Outliers": "keep"}, 2)
    page.reload()
    page.expect_result(2)
    expect(page.locator("#settings")).to_contain_text("fit the table again")
    expect(page.field("Number of components")).to_have_count(0)


def test_tags_find_a_model_and_its_expiry_passes_to_a_changed_one(visit, server, client):
    tag = uuid.uuid4().hex
    client.fit(SMALL, description=f"not tagged {tag}")
    page = visit(server)
    page.drop(SMALL)
    page.unfold("Keeping the model")
    page.apply({"Name": "kept briefly", "Tags": f"trial\n{tag}\n", "Delete it": "After a day"})
    expect(page.result).to_contain_text("expires")
    page.result.get_by_role("button", name=tag).click()
    expect(page.locator("#models").get_by_role("link")).to_have_text(["kept briefly"])

    page.reload()
    page.apply({"Number of components": "1"}, 1)
    model = page.stored_model(client)
    assert model["tags"] == ["trial", tag]
    assert model["expires_at"]
