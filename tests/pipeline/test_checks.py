"""The checks on a fit's numbers point out what was misread, and leave ordinary data alone."""

from functools import reduce
from urllib.parse import urlencode

import numpy as np
import pytest

from app.errors import remedy
from app.pipeline.checks import Edges, suspicions
from app.tables.table import Column
from tests.support import warning_codes

ROWS = np.random.default_rng(0).normal([100, 200, 50], [2, 3, 1], (3000, 3)).round(2)


def messages(rows, block=1000):
    names = [f"v{place}" for place in range(rows.shape[1])]
    edges = reduce(Edges.then, (Edges.of(rows[start : start + block]) for start in range(0, len(rows), block)))
    found = suspicions(
        edges,
        names,
        np.nanmean(rows, axis=0),
        np.nanstd(rows, axis=0),
        scale=None,
        columns=[Column(name, "number") for name in names],
        end_remedies=(remedy("", header=True), remedy("", skip_footer=1)),
        allows_gaps=True,
    )
    return ["=".join(notice.remedies[0].options[0]) + "." for notice in found]


@pytest.mark.parametrize("block", [7, 1000])
@pytest.mark.parametrize("count", [12, 3000])
def test_an_odd_row_at_either_end(count, block):
    rows = ROWS[:count]
    assert messages(rows, block) == []
    assert messages(np.vstack([[5, 5, 2], rows]), block) == ["header=true."]
    assert messages(np.vstack([rows, rows.std(axis=0)]), block) == ["skip_footer=1."]
    centred = rows - [100, 200, 50] + 1
    assert messages(np.vstack([centred, centred.sum(axis=0)]), block) == ["skip_footer=1."]


def test_odd_rows_do_not_hide_each_other():
    assert messages(np.vstack([[[1e7, 2e7, 3e7], [1.1e7, 2.1e7, 3.1e7]], ROWS])) == ["header=true."]


def test_codes_above_series_that_trend():
    assert messages(np.vstack([[5, 5, 2], ROWS.cumsum(axis=0) + 20_000])) == ["header=true."]
    assert messages(np.vstack([[0, 1, 0], [5, 5, 2], ROWS.cumsum(axis=0) + 20_000])) == ["header=true."]


@pytest.mark.parametrize("share", [0.005, 0.3, 0.8])
@pytest.mark.parametrize("code", [-200, 9999, -999.9, 1e30, 5000])
def test_a_code_for_no_reading(code, share):
    rows = ROWS.copy()
    rows[np.random.default_rng(1).random(len(rows)) < share, 1] = code
    rows[50, 1] = np.nan
    assert messages(rows) == [f"na_values={code}."]


def test_a_family_of_codes_among_ratings():
    rows = np.random.default_rng(2).choice([1, 2, 3, 4, 5, 98, 99.0], (200, 4), p=[0.19] * 5 + [0.025] * 2)
    assert messages(rows) == ["na_values=99."]


ORDINARY = {
    "skewed": lambda random, shape: random.lognormal(3, 1.5, shape).round(),
    "zero-inflated": lambda random, shape: random.lognormal(3, 1, shape).round(1) * (random.random(shape) < 0.2),
    "ratings": lambda random, shape: random.integers(1, 6, shape),
    "counts": lambda random, shape: random.negative_binomial(0.3, 0.02, shape),
    "doses": lambda random, shape: random.choice([0, 1, 10, 100, 1000], shape),
    "walks": lambda random, shape: random.normal(0, 5, shape).cumsum(axis=0).round(),
    "sorted by size": lambda random, shape: (
        np.sort(random.lognormal(5, 1.5, (shape[0], 1)), axis=0) * random.lognormal(0, 0.3, shape)
    ),
}


@pytest.mark.parametrize("kind", ORDINARY)
def test_ordinary_data_raises_no_suspicion(kind):
    random = np.random.default_rng(3)
    for shape in [(30, 3), (50, 200), (400, 10)] * 30:
        assert messages(ORDINARY[kind](random, shape).astype(float)) == []


@pytest.mark.parametrize(
    ("name", "cell", "options", "code", "remedy"),
    [
        ("subject", lambda row: f"{7 * row:04}", {}, "suspect_column", {"label_columns": "subject"}),
        ("X", lambda row: row + 1, {}, "suspect_column", {"label_columns": "X"}),
        ("Order date", lambda row: 45294 + 7 * row, {}, "suspect_column", {"label_columns": "Order date"}),
        ("co", lambda row: row / 10 if row % 5 else -200, {}, "suspect_value", {"na_values": -200, "missing": "mean"}),
        ("income", lambda row: 900 * row, {"scaling": "none"}, "dominant_column", {"scaling": "standard"}),
    ],
)
def test_sending_the_remedy_ends_the_warning(client, name, cell, options, code, remedy):
    text = f"{name},a,b,c\n" + "".join(f"{cell(row)},{a},{b},{c}\n" for row, (a, b, c) in enumerate(ROWS[:40]))
    [warning] = client.fit(text, **options)["warnings"]
    assert warning["code"] == code
    assert warning["remedies"][0]["query"] == urlencode(remedy)
    assert code not in warning_codes(client.fit(text, **options | remedy))
