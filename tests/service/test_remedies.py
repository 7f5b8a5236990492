"""Following a refusal's first remedy ends in a sound model."""

from urllib.parse import parse_qsl

import numpy as np
import polars as pl
import pytest

from tests.support import WINE_COLUMNS, WINE_ROWS, answer, problem

WINE = pl.DataFrame(WINE_ROWS, schema=WINE_COLUMNS)


def followed(client, table, **options):
    for _ in range(4):
        if (response := client.try_fit(table, **options)).is_success:
            return response.json()
        options |= dict(parse_qsl(response.json()["remedies"][0]["query"]))
    pytest.fail(response.text)


def with_gaps(share):
    rows = np.where(np.random.default_rng(0).random(WINE_ROWS.shape) < share, np.nan, WINE_ROWS)
    return pl.DataFrame(rows, schema=WINE_COLUMNS, nan_to_null=True)


@pytest.mark.parametrize(("share", "missing"), [(0.003, "drop"), (0.05, "estimate")])
def test_dropping_rows_comes_first_only_where_it_keeps_nine_tenths(client, share, missing):
    frame = with_gaps(share)
    refusal = problem(client.try_fit(frame.write_csv()), 422, "missing_value")
    assert refusal["columns"] == [column.name for column in frame if column.null_count()]
    model = followed(client, frame.write_csv())
    assert model["missing"] == missing
    assert model["n_samples"] >= 0.9 * len(frame)


@pytest.mark.parametrize("missing", ["error", "drop", "mean"])
def test_a_column_with_no_values_is_left_out(client, missing):
    model = followed(client, WINE.with_columns(broken=-999).write_csv(), na_values=-999, missing=missing)
    assert (model["columns"], model["n_samples"]) == (WINE_COLUMNS, len(WINE))


@pytest.mark.parametrize(
    "options",
    [
        {"n_components": 99},
        {"center": False, "scaling": "standard"},
        {"solver": "truncated", "outliers": "drop", "missing": "estimate"},
        {"preprocess": "snv", "missing": "mean"},
    ],
    ids=str,
)
def test_options_that_cannot_work_lead_to_ones_that_can(client, options):
    assert followed(client, WINE.write_csv(), **options)["n_samples"] == len(WINE)


def test_names_in_another_case_mean_the_same_on_append(client):
    table = WINE.with_columns(Kind=pl.Series(["x", "y"] * 89)).write_csv()
    options = {"weight_column": "HUE", "categorical_columns": "kind", "label_columns": "Ash"}
    model = client.fit(table, **options)
    child = answer(client.apply(model, "append", table, **options), 201)
    assert (child["columns"], child["label_columns"]) == (model["columns"], model["label_columns"])
