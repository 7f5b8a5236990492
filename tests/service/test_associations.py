"""Labels against components, checked against SciPy's tests."""

import io

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from tests.report.support import correlated
from tests.support import WINE, answer, assert_close, warning_codes


def labels_of(client, model, table, **options):
    found = answer(client.apply(model, "associations", table, **options))
    return {label["column"]: label for label in found["labels"]}, found


def table_of(count, width=4):
    """Its label `batch` shifts the rows, and `price` follows the first column."""
    random = np.random.default_rng(1)
    batch, rows = random.integers(1, 4, count), correlated(count, width)
    frame = pd.DataFrame(rows + 3 * (batch == 2)[:, np.newaxis]).add_prefix("c")
    return frame.assign(
        batch=batch, kind=random.choice([*"abc"], count), price=1e9 + rows[:, 0] + random.normal(size=count)
    )


@pytest.mark.parametrize("count", [60, 40_000], ids=["one block", "many"])
def test_numbers_are_regressed_and_groups_analysed_over_the_rows_that_have_a_value(client, count):
    frame = table_of(count, 20)
    frame.loc[: count // 2, "price"], frame.loc[::7, "kind"] = np.nan, "NA"
    table = frame.to_csv(index=False, sep=";", decimal=",")
    model = client.fit(table, label_columns=["batch", "price"], n_components=3, rotation="promax")
    scores, (found, _) = np.array(client.scores(model, table)), labels_of(client, model, table)

    known = frame["price"].notna()
    expected = {"price": [stats.pearsonr(frame["price"][known] - 1e9, score[known]) for score in scores.T]}
    assert_close(found["price"]["r_squared"], [test.statistic**2 for test in expected["price"]], 1e-6)
    for name, levels in ("kind", "abc"), ("batch", (1, 2, 3)):
        expected[name] = [stats.f_oneway(*(score[frame[name] == level] for level in levels)) for score in scores.T]
    for name, tests in expected.items():
        assert found[name]["kind"] == ("numeric" if name == "price" else "categorical")
        np.testing.assert_allclose(found[name]["p_value"], [test.pvalue for test in tests], rtol=1e-5, atol=1e-300)


def test_whole_numbers_that_follow_a_line_stay_numbers_and_json_labels_are_read_as_csv_is(client):
    rows = correlated(200, 4)
    labels = {"stars": np.rint(rows[:, 0] / rows[:, 0].std()).tolist(), "mixed": [1, 2, "late", None] * 50}
    table = {"data": rows.tolist(), "labels": labels}
    text = pd.DataFrame(rows, columns=["x1", "x2", "x3", "x4"]).assign(**labels).to_csv(index=False)
    found = [labels_of(client, client.fit(each, label_columns=list(labels)), each)[0] for each in (table, text)]
    for name, kind in ("stars", "numeric"), ("mixed", "categorical"):
        assert found[0][name]["kind"] == found[1][name]["kind"] == kind
        assert_close(found[0][name]["r_squared"], found[1][name]["r_squared"])


def test_a_weight_counts_as_repeats_of_its_row(client):
    frame = table_of(90).assign(w=np.arange(90) % 3)
    model = client.fit(frame.to_csv(index=False), label_columns=["batch", "price"], weight_column="w")
    repeated = frame.loc[frame.index.repeat(frame["w"])].drop(columns="w")
    weighted, plain = (labels_of(client, model, each.to_csv(index=False))[0] for each in (frame, repeated))
    assert list(weighted) == ["batch", "kind", "price"]
    for name, label in weighted.items():
        assert_close(label["r_squared"], plain[name]["r_squared"], 1e-6)


@pytest.mark.parametrize("count", [30, 30_000])
def test_labels_that_name_or_number_the_rows_or_never_vary_are_passed_over(client, count):
    useless = {"name": [f"n{row}" for row in range(count)], "line": range(1, count + 1), "site": "here", "year": 2020}
    table = table_of(count, 20).assign(**useless).to_csv(index=False)
    model = client.fit(table, label_columns=["batch", "price", "line", "year"])
    found, whole = labels_of(client, model, table)
    assert list(found) == ["batch", "kind", "price"]
    assert [notice["columns"] for notice in whole["warnings"] if notice["code"] == "labels_passed_over"] == [[*useless]]


def test_the_csv_has_a_row_for_each_label_and_no_label_is_a_warning(client):
    model = client.fit(WINE)
    found = labels_of(client, model, WINE, n_components=2)[0]["cultivar"]
    frame = pd.read_csv(io.BytesIO(client.apply(model, "associations", WINE, n_components=2, format="csv").content))
    assert list(frame) == ["column", "kind", "PC1_r_squared", "PC2_r_squared", "PC1_p_value", "PC2_p_value"]
    assert_close(frame.iloc[0, 2:], found["r_squared"] + found["p_value"])
    rows = correlated(9, 3)
    assert warning_codes(labels_of(client, client.fit(rows), rows)[1]) == ["no_labels"]
