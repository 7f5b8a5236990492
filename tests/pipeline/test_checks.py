"""The checks on a fit's numbers find what is no data, anywhere in a table, and leave clean tables alone."""

import numpy as np
import pandas as pd
import pytest
from sklearn import datasets

from app.errors import InvalidInput
from tests.pipeline.tables import CLEAN, SHAPES, as_csv, as_npy, check
from tests.support import warning_codes

ROWS = np.random.default_rng(0).normal([100, 200, 50, 30], [2, 3, 1, 4], (30_000, 4)).round(2)
STATISTICS = {
    "sum": lambda rows: rows.sum(axis=0),
    "mean": lambda rows: rows.mean(axis=0),
    "sd": lambda rows: rows.std(axis=0, ddof=1),
    "median": lambda rows: np.median(rows, axis=0),
    "least": lambda rows: rows.min(axis=0),
    "greatest": lambda rows: rows.max(axis=0),
}


@pytest.fixture
def random():
    return np.random.default_rng(1)


def refusal(body, **options):
    with pytest.raises(InvalidInput) as refused:
        check(body, **options)
    assert refused.value.remedies[-1].options == (("checks", "warn"),)
    return refused.value


def codes(body, **options):
    return [notice.code for notice in check(body, **options)[2]]


def assert_reads_as(table, rows):
    np.testing.assert_array_equal(check(as_csv(np.round(table, 2).tolist()))[0], rows)


@pytest.mark.parametrize("kind", CLEAN)
def test_a_clean_table_is_neither_refused_nor_cut(kind, random):
    for shape in SHAPES * 2:
        rows = CLEAN[kind](random, *shape).astype(float)
        assert check(as_csv(rows.tolist()))[0].shape == rows.shape


@pytest.mark.parametrize("name", ["iris", "wine", "digits", "diabetes", "breast_cancer", "linnerud"])
def test_scikit_learns_tables_meet_no_check(name):
    assert codes(getattr(datasets, f"load_{name}")(as_frame=True).frame.to_csv(index=False).encode()) == []


@pytest.mark.parametrize("count", [12, 300, 3000])
@pytest.mark.parametrize("kind", STATISTICS)
def test_a_statistic_of_the_other_rows_at_either_end(kind, count):
    rows = ROWS[:count]
    assert_reads_as([*rows, STATISTICS[kind](rows)], rows)
    assert_reads_as([STATISTICS[kind](rows), *rows], rows)


@pytest.mark.parametrize("kind", STATISTICS)
def test_a_statistic_in_the_middle(kind):
    assert_reads_as([*ROWS[:25], STATISTICS[kind](ROWS[:60]), *ROWS[25:60]], ROWS[:60])


@pytest.mark.parametrize("count", [20, 3000])
def test_a_whole_description_under_the_table(count):
    assert_reads_as([*ROWS[:count], *pd.DataFrame(ROWS[:count]).describe().to_numpy()], ROWS[:count])


@pytest.mark.parametrize("cuts", [[6, 12, 18, 24], [5, 6, 9, 11, 30], [3, 6, 9, 12], [5000, 12_000, 30_000]])
@pytest.mark.parametrize("is_above", [False, True])
def test_subtotals_and_their_grand_total(cuts, is_above):
    groups = np.split(rows := ROWS[: cuts[-1]], cuts[:-1])
    parts = [[group.sum(axis=0), *group] if is_above else [*group, group.sum(axis=0)] for group in groups]
    assert_reads_as([*(row for part in parts for row in part), rows.sum(axis=0)], rows)


def test_totals_of_subtotals_and_statistics_of_each_group():
    table = []
    for region in np.split(ROWS[:40], 2):
        for site in np.split(region, 4):
            table += [*site, site.sum(axis=0)]
        table.append(region.sum(axis=0))
    assert_reads_as([*table, ROWS[:40].sum(axis=0)], ROWS[:40])
    groups = np.split(ROWS[:40], 4)
    assert_reads_as([row for g in groups for row in [*g, g.mean(axis=0), g.std(axis=0, ddof=1)]], ROWS[:40])


def test_a_total_of_counts_of_rounded_values_or_of_a_wide_table(random):
    counts, exact = random.poisson(6, (20, 5)), random.normal(20, 3, (50, 4))
    assert_reads_as([*counts, counts.sum(axis=0)], counts)
    assert_reads_as([*exact, exact.sum(axis=0)], exact.round(2))
    wide = random.normal(5, 1, (40, 2000)).round(2)
    assert_reads_as([*wide, wide.sum(axis=0)], wide)


@pytest.mark.parametrize(("shape", "least", "greatest"), [((10, 3), 1, 5), ((20, 5), 0, 1), ((50, 3), 0, 1)])
def test_a_total_of_a_few_ratings_or_ticks(random, shape, least, greatest):
    for _ in range(10):
        rows = random.integers(least, greatest + 1, shape)
        assert_reads_as([*rows, rows.sum(axis=0)], rows)


def test_no_real_row_goes_with_the_mean_and_sd_of_small_counts(random):
    for _ in range(40):
        counts = random.poisson(8, (12, 4))
        assert_reads_as([*counts, counts.mean(axis=0), counts.std(axis=0, ddof=1)], counts)


def test_a_total_that_averages_or_skips_some_columns():
    total = [*ROWS[:30, :2].sum(axis=0), ROWS[:30, 2].mean(), np.nan]
    assert_reads_as([*ROWS[:30], total], ROWS[:30])


@pytest.mark.parametrize("count", [24, 5000])
@pytest.mark.parametrize(
    ("name", "numbers"),
    [
        ("n", lambda count: np.arange(count)),
        ("subject", lambda count: np.delete(np.arange(1, count + 3), [4, 9])),
        ("n", lambda count: np.random.default_rng(2).permutation(count) + 1),
        ("Order date", lambda count: 45_292 + np.arange(count) % 28),
        ("ID number", lambda count: np.random.default_rng(2).permutation(count) * 37 + 7000),
    ],
)
def test_a_counter_becomes_a_label(name, numbers, count):
    body = as_csv(np.c_[numbers(count), ROWS[:count]].tolist(), [name, *"abcd"])
    assert check(body)[1] == [*"abcd"]
    assert codes(body, checks="warn") == ["suspect_column"]
    assert check(body, feature_columns=[name, "a"])[1] == [name, "a"]


def test_a_counter_that_starts_again_late_is_no_counter():
    assert len(check(as_csv(np.c_[np.arange(30_000) % 20_000, ROWS].tolist()))[1]) == 5


@pytest.mark.parametrize("values", [900 + 3.91 * np.arange(30), np.cumsum(np.arange(30) % 7 + 1) + 1950])
def test_a_column_that_only_rises_is_a_weak_sign(values):
    assert codes(as_csv(np.c_[values.round(2), ROWS[:30]].tolist())) == ["suspect_column"]


@pytest.mark.parametrize("places", [[29_000], [7, 8], slice(None, None, 3), slice(6000, None)], ids=str)
@pytest.mark.parametrize("code", [-999, -200, 9999, -999.9, 999])
def test_a_code_for_no_reading_anywhere(code, places):
    rows = ROWS.copy()
    rows[places, 1], rows[50, 1] = code, np.nan
    for body in as_npy(rows), as_npy(rows.astype(np.float32)):
        error = refusal(body)
        assert (error.columns, error.remedies[0].options) == (["x2"], (("na_values", str(code)),))
        assert codes(body, na_values=[code]) == []


def test_a_code_within_its_columns_range(random):
    rows = random.normal(0, 900, (30_000, 3)).round(2)
    rows[20_000:20_012, 2] = -999
    assert refusal(as_npy(rows)).columns == ["x3"]
    incomes = random.lognormal(8, 1, (300, 3)).round()
    for code in -1, 9999:
        incomes[::20, 0] = code
        assert refusal(as_npy(incomes)).columns == ["x1"]


def test_a_family_of_codes_among_ratings(random):
    rows = random.choice([1, 2, 3, 4, 5, 98, 99.0], (200, 4), p=[0.19] * 5 + [0.025] * 2)
    assert refusal(as_npy(rows)).remedies[0].options == (("na_values", "99"),)


@pytest.mark.parametrize("code", [0, 5000])
def test_another_far_value_that_repeats_is_a_weak_sign(code):
    rows = ROWS[:100].copy()
    rows[::20, 0] = code
    assert codes(as_npy(rows)) == ["suspect_value"]


@pytest.mark.parametrize(
    "top", [[[700, 720, 740, 760]], [[5, 5, 2, 1]], [[90, 190, 45, 10]], [[1e4, 2e4, 3e4, 4e4]] * 2]
)
def test_header_lines_of_numbers_are_refused_only_where_there_are_lines(top):
    rows = np.vstack([top, ROWS[:40]])
    assert refusal(as_csv(rows.tolist())).remedies[0].options == (("header_rows", "2"),)
    assert len(check(as_npy(rows))[0]) == len(rows)


def test_a_gross_outlier_at_either_end_is_only_pointed_out():
    for rows in [ROWS[0] + 500, *ROWS[1:40]], [*ROWS[1:40], ROWS[0] + 500]:
        assert codes(as_csv(np.round(rows, 2).tolist())) == ["suspect_row"]


def test_a_correlation_matrix_whole_or_as_a_triangle(random):
    matrix = np.corrcoef(random.normal(size=(6, 30))).round(3)
    for table in matrix, np.tril(matrix), np.where(np.tri(6), matrix, np.nan):
        assert refusal(as_npy(table)).code == "correlation_matrix"
    assert codes(as_npy(np.eye(6))) == []


def test_no_values_break_the_checks(random):
    odd = [0, 1, 1, 2, -1, 99, -999, 0.5, 1e308, -1e308, 1e-320, np.nan, np.nan]
    for _ in range(150):
        shape = random.choice([1, 2, 4, 5, 6, 9, 13, 40, 2500], p=[0.12] * 8 + [0.04]), random.choice([1, 2, 5, 9])
        rows = random.choice(random.choice(odd, random.integers(1, 6)), shape)
        rows[0] = 1  # so that no column is empty
        for body in as_npy(rows), as_csv(rows.tolist()):
            assert check(body, checks="warn")[0].shape[1] == shape[1]


def test_a_table_of_categories_alone(client):
    assert client.fit("g,h\n" + "x,p\ny,q\nx,q\n" * 20, categorical_columns=["g", "h"])["n_samples"] == 60


def labelled(*extra):
    lines = [[n + 1, "xy"[n % 2], *row] for n, row in enumerate(ROWS[:30].tolist())]
    return as_csv([*lines, *extra], ["case", "group", *"abcd"])


def test_a_fit_leaves_out_what_is_proven_and_later_uses_know_it(client):
    body = labelled(
        [np.nan, "Mittel", *ROWS[:30].mean(axis=0).round(2)], [np.nan, "Summe", *ROWS[:30, :3].sum(axis=0), np.nan]
    )
    answer = client.post("/v1/fit-transform", content=body, params={"categorical_columns": "group"}).json()
    model = answer["model"]
    assert (model["n_samples"], model["columns"]) == (30, [*"abcd", "group=x", "group=y"])
    assert (answer["labels"]["case"][:2], len(answer["data"])) == (["1", "2"], 32)
    scored = client.post(f"/v1/models/{model['id']}/transform", content=body).json()
    assert "total_row" in warning_codes(scored)
    np.testing.assert_allclose(scored["data"][:30], answer["data"][:30])
    plot = client.post(f"/v1/models/{model['id']}/report", content=body)
    assert (plot.status_code, "Summe" in plot.text) == (200, False)
    grown = client.post(f"/v1/models/{model['id']}/append", content=body).json()
    assert (grown["n_samples"], grown["columns"]) == (60, model["columns"])


def test_checks_warn_fits_the_table_as_it_stands(client):
    model = client.fit(labelled([31, "Total", *ROWS[:30].sum(axis=0)]), checks="warn")
    assert (model["n_samples"], model["n_features"]) == (31, 5)
    assert {"suspect_row", "suspect_column"} <= {*warning_codes(model)}


@pytest.mark.parametrize("role", ["categorical_columns", "target_column"])
def test_a_code_in_a_category_or_a_target(client, role):
    body = as_csv(np.c_[[*[1, 2, 3] * 13, -999], ROWS[:40]].tolist())
    problem = client.try_fit(body, **{role: "v0"}).json()
    assert (problem["columns"], problem["remedies"][0]["query"]) == (["v0"], "na_values=-999")


def test_a_dominant_column(client):
    [warning] = client.fit(ROWS[:40] * [1, 1, 100, 1], scaling="none")["warnings"]
    assert (warning["code"], warning["columns"]) == ("dominant_column", ["x3"])
