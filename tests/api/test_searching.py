"""Recall and recommendations."""

import io

import numpy as np
import polars as pl
import pytest

from app.core.recall import recall_at
from tests.support import answer, assert_close, problem
from tests.tables.test_formats import saved
from tests.tables.test_pivot import BYTES, CSV, FILLED, LONG, PIVOT, WIDE

SPARSE = PIVOT | {"pivot_fill": 0}
ITEMS = WIDE.columns[1:]


def test_recall_is_of_the_scores_that_transform_gives(client):
    vectors = np.random.default_rng(0).normal(size=(6000, 24)) * 0.9 ** np.arange(24)
    model = client.fit(vectors, n_components=20, center=False)
    found = answer(client.apply(model, "recall", vectors[:400]))
    assert (found["n_rows"], found["n_components"]) == (400, [8, 16, 20])
    assert_close(found["recall"], recall_at(vectors[:400], np.array(client.scores(model, vectors[:400])), [8, 16, 20]))
    assert answer(client.apply(model, "recall", vectors))["n_rows"] == 5000
    problem(client.apply(model, "recall", vectors[:1]), 422, "too_few_rows")


@pytest.mark.parametrize("options", [{"center": False}, {"whiten": True}, {"preprocess": "log1p"}])
@pytest.mark.parametrize("count", [3, 100])
def test_the_best_of_a_rows_absent_cells_are_recommended(client, options, count):
    model = client.fit(CSV, n_components=4, **SPARSE, **options)
    expected = np.array(answer(client.apply(model, "reconstruct", FILLED))["data"])
    found = answer(client.apply(model, "recommend", CSV, count=count, **SPARSE))
    assert (found["labels"]["user"], found["warnings"]) == (WIDE["user"].cast(str).to_list(), [])
    for items, sent, scores in zip(found["items"], FILLED, expected, strict=True):
        best = [place for place in np.argsort(-scores) if not sent[place]][:count]
        assert [item["column"] for item in items] == [ITEMS[place] for place in best]
        assert_close([item["score"] for item in items], scores[best])


def test_missing_cells_of_a_wide_table_are_recommended_too(client):
    model = client.fit(WIDE.write_csv(), feature_columns=ITEMS, missing="mean", n_components=2)
    items = answer(client.apply(model, "recommend", WIDE.write_csv(), count=40))["items"]
    assert [{item["column"] for item in row} for row in items] == [set(np.array(ITEMS)[row == 0]) for row in FILLED]


@pytest.mark.parametrize(("kind", "load"), [("parquet", pl.read_parquet), ("csv", pl.read_csv)])
def test_a_flat_format_has_a_line_for_each_item(client, kind, load):
    body = saved(LONG.write_parquet)
    model = client.fit(body, media_type=BYTES, n_components=4, **SPARSE)
    found = answer(client.apply(model, "recommend", body, media_type=BYTES, count=2, **SPARSE))
    response = client.apply(model, "recommend", body, media_type=BYTES, count=2, format=kind, **SPARSE)
    rows = zip(WIDE["user"], found["items"], strict=True)
    expected = [(user, item["score"], item["column"]) for user, items in rows for item in items]
    assert load(io.BytesIO(response.content)).rows() == expected


@pytest.mark.parametrize("kind", [pl.String, pl.Categorical, pl.UInt16])
@pytest.mark.parametrize("write", ["write_parquet", "write_ipc"])
def test_a_label_of_any_type_stands_beside_each_item(client, kind, write):
    for table, options in (LONG, SPARSE), (WIDE, {"missing": "mean", "label_columns": ["user", "id"]}):
        table = table.with_columns(pl.col("user").cast(pl.String).cast(kind))
        body = saved(getattr(table, write))
        model = client.fit(body, media_type=BYTES, n_components=2, **options)
        response = client.apply(model, "recommend", body, media_type=BYTES, count=2, format="parquet", **options)
        assert pl.read_parquet(io.BytesIO(response.content))["user"][::2].to_list() == [
            *table["user"].unique(maintain_order=True)
        ]


def test_the_guide_gives_each_user_ten_items_to_their_taste(follow, tmp_path):
    taste = np.arange(600)[:, np.newaxis] % 20 == np.arange(800) % 20
    rated = np.random.default_rng(0).random(taste.shape) < np.where(taste, 0.5, 0.01)
    users, items = rated.nonzero()
    pl.DataFrame({"user": users, "item": items, "rating": 3 + users % 3}).write_csv(tmp_path / "ratings.csv")
    follow("recommending.md")
    found = pl.read_csv(tmp_path / "items.csv")
    assert found["user"].value_counts()["count"].to_list() == [10] * 600
    assert not rated[found["user"], found["column"]].any()
    assert taste[found["user"], found["column"]].mean() > 0.95
