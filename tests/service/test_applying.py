"""Later tables against a model, over HTTP: matching, missing values, and the answer's formats."""

import io
import json

import numpy as np
import polars as pl
import pytest

from tests.support import Server, answer, assert_close, oracle, problem, warning_codes

CROSS = "2,0\n-2,0\n0,1\n0,-1\n"  # unscaled, its scores are the rows themselves
AXES = {"scaling": "none", "n_components": 2}


@pytest.mark.parametrize(
    ("training", "later"),
    [
        ("é,b\n" + CROSS, "B,other,E\u0301\n4,x,3\n"),
        ("é,b\n" + CROSS, "3,4\n"),
        ("é,b\n" + CROSS, "3;4;\n"),
        ("é,b\n" + CROSS, "Title\n\nb,é\nkg,kg\n4,3\n,\n"),
        ("a,A\n" + CROSS, "A,a\n4,3\n"),
        ("2019,2020\n" + CROSS, "2020,2019\n4,3\n"),
        (CROSS, "site,p,q\nx,3,4\n"),
        (CROSS, [[3, 4]]),
        (CROSS.replace("\n", ",x\n"), "3,4,y\n"),
        (CROSS.replace("\n", ",x\n"), [[3, 4]]),
        ("x," + CROSS.replace("\n", "\nx,")[:-2], "y,3,4\n"),
        ("x," + CROSS.replace("\n", "\nx,")[:-2], "3,4\n"),
    ],
)
def test_columns_are_found_by_name_or_else_by_position(client, training, later):
    assert_close(client.scores(client.fit(training, **AXES), later), [[3, 4]])


@pytest.mark.parametrize(
    ("training", "later", "code"),
    [
        ("a,b\n" + CROSS, "a,c\n3,4\n", "missing_column"),
        ("a,A\n" + CROSS, "a,c\n3,4\n", "missing_column"),
        ("a,b\n" + CROSS, "a,b,b\n3,4,5\n", "repeated_name"),
        ("a,b\n" + CROSS, "3,4,5\n", "wrong_column_count"),
        ("a,b\n" + CROSS, "a,b\n", "no_rows"),
        ("a,b\n" + CROSS, "a,b\nfoo,bar\n1,2\n", "not_a_number"),
        ("a,b\n" + CROSS, "a,b\nNA,NA\n", "missing_value"),
        (CROSS, "p,q,r\n3,4,5\n", "wrong_column_count"),
        (CROSS, "3,oops\n1,2\n", "unclear_layout"),
    ],
)
def test_a_table_that_does_not_fit_the_model_is_refused(client, training, later, code):
    problem(client.apply(client.fit(training, **AXES), "transform", later), 422, code)


def test_an_empty_row_gets_nulls_and_a_warning(client):
    result = answer(client.apply(client.fit("a,b\n" + CROSS, **AXES), "transform", "a,b\n1,2\n,\n1,2\n"))
    assert result["data"] == [[1, 2], [None, None], [1, 2]]
    assert [warning["code"] for warning in result["warnings"]] == ["rows_dropped"]


def test_chosen_columns_of_a_nameless_table_keep_their_places(client):
    model = client.fit([[0, 2], [0, -2], [1, 0], [-1, 0]], feature_columns=["x2", "x1"], **AXES)
    assert_close(client.scores(model, [[4, 3]]), [[3, 4]])
    assert_close(client.scores(model, "p,q\n4,3\n"), [[3, 4]])


@pytest.mark.parametrize("repeats", [1, 200_000])
def test_every_row_sent_gets_one_back_in_order(client, repeats):
    model = client.fit("site,a,b\n" + CROSS.replace("\n", "\nx,").join(["x,", ""])[:-2], missing="drop", **AXES)
    table = answer(client.apply(model, "transform", "site,a,b\n" + ",,\nx,1,NA\n\nTotal,3,4\n" * repeats + ",,\n"))
    assert table["labels"] == {"site": ["", "x", "Total"] * repeats}
    assert table["data"] == [[None, None], [None, None], [3, 4]] * repeats
    assert warning_codes(table)[-1] == "rows_dropped"


def test_the_model_remembers_its_markers_in_every_format(client):
    model = client.fit("a,b\n" + CROSS + "-200,?\n", na_values=["-200", "?"], missing="mean", **AXES)
    content = io.BytesIO()
    np.save(content, [[-200, 4]])
    for later in "a;b\n-200,0;4\n", "a,b\n?,4\n", [[-200, 4]], [["?", 4]], content.getvalue():
        assert_close(client.scores(model, later, media_type="application/octet-stream"), [[0, 4]])
    problem(client.apply(model, "transform", [[-200, 4]], missing="error"), 422, "missing_value")
    assert_close(answer(client.apply(model, "inverse-transform", [[-200, 4]]))["data"], [[-200, 4]])


@pytest.mark.parametrize("missing", ["drop", "mean"])
def test_gaps_over_many_blocks_are_dropped_or_filled(client, missing):
    random = np.random.default_rng(0)
    rows = random.normal(size=(300_000, 3)) @ random.normal(size=(3, 3)) + 1e6
    rows[random.random(rows.shape) < 0.1] = np.nan
    rows[:100_000, 0] = np.nan
    content = io.BytesIO()
    np.save(content, rows)
    model = client.fit(content.getvalue(), media_type="application/x-npy", missing=missing, n_components=3)
    complete = rows[~np.isnan(rows).any(axis=1)]
    expected = complete if missing == "drop" else np.where(np.isnan(rows), np.nanmean(rows - 1e6, axis=0) + 1e6, rows)
    assert (model["n_samples"], model["n_rows_dropped"]) == (len(expected), len(rows) - len(expected))
    assert_close(model["explained_variance"], oracle(expected)[0].explained_variance_)
    assert "Most gaps: 'x1'" in model["warnings"][0]["message"]


def test_fit_transform_answers_for_the_rows_that_the_fit_left_out(client):
    table = answer(client.send_table("/v1/fit-transform", "s,a,b\nx,1,2\n,,\ny,2,1\nz,3,5\nTotal,6,8\n"), 201)
    assert table["model"]["n_samples"] == 3
    assert table["labels"] == {"s": ["x", "", "y", "z", "Total"]}
    assert [row[0] is None for row in table["data"]] == [False, True, False, False, False]


@pytest.mark.parametrize(
    ("form", "load"), [("csv", pl.read_csv), ("parquet", pl.read_parquet), ("arrow", pl.read_ipc_stream)]
)
def test_every_format_out_is_exact_and_can_be_sent_back(client, form, load):
    rows = np.random.default_rng(1).normal(size=(150_000, 3)) * [1, 1e-9, 1e12]
    frame = pl.DataFrame(rows, schema=list("abc")).with_columns(site=pl.format('a,"{}"\nb', pl.int_range(150_000)))
    frame[5, "a"] = None
    model = client.fit(sent := frame.write_csv(), missing="drop", n_components=3)
    expected = answer(client.apply(model, "transform", sent))
    body = client.apply(model, "transform", sent, format=form).content
    assert load(body).columns == ["site", "PC1", "PC2", "PC3"]
    assert [list(row) for row in load(body).drop("site").rows()] == expected["data"]
    back = client.apply(model, "inverse-transform", body, media_type="application/octet-stream", format="parquet")
    restored = pl.read_parquet(back.content)
    assert restored["site"].equals(frame["site"])
    np.testing.assert_allclose(
        restored.drop("site").to_numpy()[6:] / [1, 1e-9, 1e12], rows[6:] / [1, 1e-9, 1e12], atol=1e-12
    )


def test_text_that_a_spreadsheet_would_run_is_marked_in_csv(client):
    labels = ["=1+1", "+cmd", "-2+3", "@SUM(A1)", "-5", "007"]
    table = {"columns": ["=a", "b"], "data": [[i, i * i] for i in range(6)], "labels": {"@site": labels}}
    text = client.apply(client.fit(table), "reconstruct", table, format="csv").text
    assert text.startswith("'@site,'=a,b\n")
    assert [line.split(",")[0] for line in text.splitlines()[1:]] == [
        "'=1+1",
        "'+cmd",
        "'-2+3",
        "'@SUM(A1)",
        "-5",
        "007",
    ]


@pytest.mark.parametrize(
    ("scores", "code"), [("PC2\n1\n", "missing_column"), ("PC1,PC2,PC3\n1,2,3\n", "wrong_column_count")]
)
def test_scores_must_be_the_first_few(client, scores, code):
    problem(client.apply(client.fit(CROSS, **AXES), "inverse-transform", scores), 422, code)


def test_a_result_that_overflows_is_refused_and_not_written_as_null(client):
    model = client.fit([[1e-100, 0], [0, 1e-100], [0, 0]])
    assert problem(client.apply(model, "transform", [[0, 0], [1, 1e300]]), 422, "overflow")["errors"][0]["row"] == 2


def test_an_answer_past_the_limit_is_refused_and_stores_nothing(tmp_path):
    with Server(tmp_path, PCA_MAX_UPLOAD_BYTES=100_000) as server:
        problem(server.client.send_table("/v1/fit-transform", "1,2\n2,1\n3,5\n" * 5000, n_components=2), 413)
        assert answer(server.client.get("/v1/models"))["items"] == []
        model = server.client.fit(np.eye(3, 1000))
        for scores, kind in ("PC1\n" + "1\n" * 5000, "text/csv"), (json.dumps([[1]] * 5000), "application/json"):
            problem(server.client.apply(model, "inverse-transform", scores, media_type=kind), 413, "max_upload_bytes")


def test_an_answer_with_rows_of_nulls_can_be_posted_back(client):
    model = client.fit(CROSS, **AXES)
    scores = answer(client.apply(model, "transform", [[1, None], [3, 4]], missing="drop"))
    assert answer(client.apply(model, "inverse-transform", scores))["data"] == [[None, None], [3, 4]]


def test_a_total_is_scored_with_a_warning_but_not_drawn(client):
    table = "site,a,b\nx,1,2\ny,2,1\nz,3,5\nw,4,4\nTotal,10,12\n"
    model = client.fit(table, n_components=2)
    assert warning_codes(answer(client.apply(model, "transform", table))) == ["total_row"]
    assert "Total" not in client.apply(model, "plots/scores", table, color_by="site").text


@pytest.mark.parametrize("form", ["csv", "ipc"])
def test_a_large_file_in_a_form_is_read_whole(client, form):
    frame = pl.DataFrame({"a": np.arange(200_000.0) / 3, "b": np.arange(200_000.0) % 7, "note": "x\r\n--edge-"})
    getattr(frame, f"write_{form}")(content := io.BytesIO())
    headers = {"content-type": "multipart/form-data; boundary=edge-0"}
    model = answer(client.post("/v1/models", files={"file": content.getvalue()}, data=AXES, headers=headers), 201)
    assert_close(model["explained_variance"], oracle(frame.drop("note").to_numpy(), "none")[0].explained_variance_)
