"""A preview shows how a fit would read a table, in any format, and even where the fit would be refused."""

import io

import numpy as np
import pandas as pd
import pytest
import scipy.sparse

from tests.tables.test_workbook import workbook

ROWS = np.random.default_rng(0).normal(50, 5, (30, 2)).round(2)
FRAME = pd.DataFrame({"case": range(1, 31), "site": list("xyz") * 10, "a": ROWS[:, 0], "b": ROWS[:, 1], "w": 2})


def preview(client, body, **options):
    response = client.post("/v1/tables/preview", content=body, params=options)
    assert response.status_code == 200, response.text
    return response.json()


def roles(seen):
    return [column["role"] for column in seen["columns"]]


def saved(write, *what):
    write(sink := io.BytesIO(), *what)
    return sink.getvalue()


@pytest.mark.parametrize(
    "body",
    [
        FRAME.to_csv(index=False),
        FRAME.to_parquet(),
        FRAME.to_json(orient="records"),
        workbook({"S": [[*FRAME], *FRAME.to_numpy().tolist()]}),
    ],
    ids=["csv", "parquet", "json", "xlsx"],
)
def test_each_column_has_the_role_that_a_fit_gives_it(client, body):
    seen = preview(client, body, categorical_columns="site", weight_column="w", target_column="b")
    assert [column["name"] for column in seen["columns"]] == [*FRAME]
    assert roles(seen) == ["label", "category", "feature", "target", "weight"]
    assert (len(seen["rows"]), seen["rows"][1]) == (20, ["2", "y", str(ROWS[1, 0]), str(ROWS[1, 1]), "2"])


@pytest.mark.parametrize(
    "body", [saved(np.save, ROWS), saved(scipy.sparse.save_npz, scipy.sparse.csr_array(ROWS))], ids=["npy", "npz"]
)
def test_a_bare_matrix(client, body):
    seen = preview(client, body)
    assert (roles(seen), np.array(seen["rows"], float).tolist()) == (["feature"] * 2, ROWS[:20].tolist())


def test_a_long_table_is_shown_pivoted(client):
    body = "who,what,n\nann,tea,1\nann,jam,2\nbob,tea,3\n"
    seen = preview(client, body, pivot_index="who", pivot_columns="what", pivot_values="n")
    assert (roles(seen), [row[-1] for row in seen["rows"]]) == (["feature", "feature", "label"], ["ann", "bob"])


@pytest.mark.parametrize(
    ("body", "code"),
    [
        ("a,b\n1,\n2,oops\n3,4\n5,6\n", "not_a_number"),
        ("a,b\nx,y\nz,w\nq,r\n", "no_numeric_columns"),
        (FRAME.assign(a=[-999, *ROWS[1:, 0]]).to_csv(), "suspect_value"),
    ],
)
def test_a_refusal_becomes_the_first_warning(client, body, code):
    seen = preview(client, body)
    assert seen["rows"]
    assert seen["warnings"][0]["code"] == code
    assert seen["warnings"][0]["remedies"]


def test_a_cover_sheet_still_names_the_others(client):
    body = workbook({"Cover": [["Prepared by Ann"]], "Data": [["a", "b"], *ROWS.tolist()]})
    seen = preview(client, body)
    assert (seen["sheet"], seen["sheets"]) == ("Cover", ["Cover", "Data"])
    assert seen["warnings"][0]["remedies"][-1]["query"] == "sheet=Data"
    assert preview(client, body, sheet="data")["sheet"] == "Data"


def test_the_guides_command_runs(follow):
    follow("tables.md")  # which fails if a command does
