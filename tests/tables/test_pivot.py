"""Long tables, which have a line for each cell."""

import io

import numpy as np
import pandas as pd
import polars as pl
import pytest

from app.errors import InvalidInput, TooLarge
from app.model.markers import Markers
from app.settings import Limits
from app.tables.options import ReadOptions
from app.tables.readers.reshaping import Pivot
from app.tables.source import Scratch, Spool
from app.tables.table import ReadContext
from app.tables.upload import recognise
from tests.support import answer, assert_close, oracle, problem, wait_until, warning_codes
from tests.tables.support import read
from tests.tables.test_formats import saved

PIVOT = {"pivot_index": "user", "pivot_columns": "item", "pivot_values": "rating"}
BYTES = "application/octet-stream"
RANDOM = np.random.default_rng(0)
RATED = RANDOM.random((900, 40)) < 0.3
LONG = pl.DataFrame(
    {
        "when": "today",
        "user": RATED.nonzero()[0] * 3,
        "item": np.array(["NA", "id", "aB", "ab", *map(str, range(36))])[RATED.nonzero()[1]],
        "rating": RANDOM.integers(1, 11, RATED.sum()) / 2,
    }
).sample(fraction=1, shuffle=True, seed=0)
WIDE = LONG.pivot("item", index="user", values="rating")  # in order of first appearance
FILLED = WIDE.drop("user").fill_null(0).to_numpy()
CSV = LONG.write_csv()


@pytest.mark.parametrize("fill", [None, 0, 2.5])
@pytest.mark.parametrize(
    "body",
    [
        CSV,
        saved(LONG.write_parquet, row_group_size=1000),
        saved(LONG.cast({"item": pl.Categorical}).write_ipc),
        LONG.write_ndjson(),
        LONG.write_json(),
        saved(pd.DataFrame(LONG.to_dict(as_series=False)).to_excel, index=False),
    ],
    ids=["csv", "parquet", "arrow", "jsonl", "json", "xlsx"],
)
def test_a_long_table_reads_as_polars_pivots_it(body, fill):
    table, wide = read(body, pivot_fill=fill, **PIVOT), WIDE.drop("user")
    assert (table.names, table.labels) == (wide.columns, {"user": WIDE["user"].cast(str).to_list()})
    np.testing.assert_array_equal(table.values, wide if fill is None else wide.fill_null(fill))


def test_a_missing_value_is_an_absent_cell():
    table = read("user,item,rating\nu,a,1\nu,b,\nv,a,-9\nv,b,4\n", na_values=["-9"], pivot_fill=0, **PIVOT)
    assert table.values.tolist() == [[1, 0], [0, 4]]


@pytest.mark.parametrize(
    ("lines", "options", "cause"),
    [
        ("u,a,1\nv,a,2\nv,b,3\nv,a,2\n", {}, "Rows 2 and 4 both give the cell of 'v' and 'a'"),
        ("u,a,1\nv,a,2\n,b,3\n", {}, "Row 3 .*no value in 'user'"),
        ("u,a,1\nv,a,2\nw,a,high\n", {}, "Row 3 .*'high'"),
        ("u,a,1\n", {"pivot_values": "stars"}, "pivot_values names 'stars'"),
        ("u,a,1\n", {"pivot_columns": "user"}, "three different columns"),
    ],
)
def test_a_bad_line_is_pointed_at(lines, options, cause):
    with pytest.raises(InvalidInput, match=cause):
        read(f"user,item,rating\n{lines}", **PIVOT | options)


@pytest.mark.parametrize("limit", [{"max_columns": 30}, {"max_cells": 5000}])
def test_a_pivot_too_large_to_hold_is_refused(limit):
    with pytest.raises(TooLarge, match="A pivot of"):
        read(CSV, limits=Limits(**limit), **PIVOT)


def test_an_absent_cell_is_refused_by_its_rows_name_with_the_fill_as_remedy(client):
    refusal = problem(client.try_fit(CSV, **PIVOT), 422, "missing_value")
    assert f"'{WIDE['user'][0]}'" in refusal["detail"]
    assert refusal["remedies"][0]["query"] == "pivot_fill=0"
    assert "pivot_values" in problem(client.try_fit(CSV, pivot_index="user"), 422)["detail"]


@pytest.mark.parametrize("solver", ["exact", "truncated"])
def test_a_sparse_pivot_gives_the_wide_tables_scores_and_keeps_its_ids(client, solver):
    options = PIVOT | {"pivot_fill": 0, "n_components": 3, "solver": solver, "format": "parquet"}
    response = client.send_table("/v1/fit-transform", saved(LONG.write_parquet), BYTES, **options)
    scores = pl.read_parquet(io.BytesIO(response.content))
    assert scores["user"].equals(WIDE["user"], check_dtypes=True)
    assert_close(scores.drop("user").to_numpy(), oracle(FILLED, n_components=3)[1], 1e-5)


@pytest.mark.parametrize("write", ["write_parquet", "write_ipc"])
@pytest.mark.parametrize(
    "kind",
    [pl.String, pl.Categorical, pl.Enum([str(user) for user in range(2700, -1, -1)])],
    ids=["text", "categorical", "enum"],
)
def test_an_index_keeps_its_type_in_scores_and_in_recommendations(client, write, kind):
    long = LONG.cast({"user": pl.String}).cast({"user": kind})
    body, options = saved(getattr(long, write)), PIVOT | {"pivot_fill": 0, "format": "arrow"}
    path = f"/v1/models/{client.fit(CSV, pivot_fill=0, n_components=3, **PIVOT)['id']}"
    for route, more in ("transform", {}), ("recommend", {"count": 1}):
        users = pl.read_ipc_stream(client.send_table(f"{path}/{route}", body, BYTES, **options | more).content)["user"]
        assert users.equals(long["user"].unique(maintain_order=True), check_dtypes=True)


@pytest.mark.parametrize("order", [1, -1])
def test_files_whose_indexes_differ_in_type_give_them_as_text(order):
    pivot = Pivot(ReadContext(ReadOptions(**PIVOT), Limits(), Markers()))
    for body in [LONG[:100].write_csv().encode(), saved(LONG[100:].write_parquet)][::order]:
        pivot.add(recognise(Spool(body), Scratch(), Limits()).open)
    table = pivot.table()
    assert (table.row_count, table.columns[-1].arrow_type) == (len(WIDE), None)


def test_a_later_table_may_lack_columns_and_have_others(client):
    model = client.fit(CSV, pivot_fill=0, n_components=3, **PIVOT)
    later = answer(client.apply(model, "transform", "user,item,rating\nnew,ab,4\nnew,AB,5\n", pivot_fill=0, **PIVOT))
    assert [(warning["code"], warning["columns"]) for warning in later["warnings"]] == [("unknown_columns", ["AB"])]
    assert_close(later["data"], client.scores(model, [[4.0 * (name == "ab") for name in model["columns"]]]))


def test_a_job_pivots_all_its_files_together(job_server, job_folder):
    def run(kind, **options):
        request = {"source": f"{job_folder}/*.parquet", "pivot_fill": 0} | PIVOT | options
        path = f"/v1/jobs/{answer(client.post(f'/v1/jobs/{kind}', json=request), 202)['id']}"
        wait_until(lambda: answer(client.get(path))["status"] not in ("queued", "running"))
        return answer(client.get(path))

    client = job_server.client
    for number, part in enumerate(LONG.iter_slices(4000)):
        part.write_parquet(job_folder / f"{number}.parquet")
    job = run("transform", model=run("fit", n_components=3)["model_id"], destination=f"{job_folder}/scores")
    assert (job["status"], warning_codes(job)) == ("succeeded", [])
    scores = pl.read_parquet(job_folder / "scores" / "*.parquet")
    assert scores["user"].equals(WIDE["user"], check_dtypes=True)
    assert_close(scores.drop("user").to_numpy(), oracle(FILLED, n_components=3)[1], 1e-8)
