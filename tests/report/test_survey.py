"""The figures behind the plots of rows, found without drawing them."""

import numpy as np
import pytest
from matplotlib.path import Path

from app.report.plots.rows import ellipse_of
from app.report.supplementary import LabelTotals
from app.report.wording import apart
from tests.report.support import correlated


def totals_in_blocks(scores, labels, numbers, weights, size):
    spans = [slice(start, start + size) for start in range(0, len(scores), size)]
    parts = [
        LabelTotals.of(
            scores[span],
            [0, 1],
            {name: cells[span] for name, cells in labels.items()},
            {name: column[span] for name, column in numbers.items()},
            weights[span],
        )
        for span in spans
    ]
    return sum(parts[1:], parts[0])


@pytest.mark.parametrize("size", [3, 64, 500])
def test_groups_and_correlations_are_weighted_and_do_not_depend_on_the_blocks(size):
    random = np.random.default_rng(1)
    scores, weights, kinds = correlated(500, 3), random.integers(0, 4, 500).astype(float), random.choice([*"ab"], 500)
    price = 1e9 + scores[:, 1] + random.normal(size=500)
    price[:70] = np.nan
    labels = {"kind": kinds.tolist(), "name": [f"n{row}" for row in range(500)]}
    numbers = {"price": price, "counter": np.arange(500.0), "constant": np.ones(500)}
    totals = totals_in_blocks(scores, labels, numbers, weights, size)

    covariance = np.cov(price[70:] - 1e9, scores[70:].T, aweights=weights[70:])
    [(name, found)] = totals.correlations().items()
    assert name == "price"
    np.testing.assert_allclose(found, covariance[0, 1:] / np.sqrt(covariance[0, 0] * covariance.diagonal()[1:]))
    group, rows = totals.groups_of("kind")["b"], kinds == "b"
    np.testing.assert_allclose(group.centre, np.average(scores[rows, :2], axis=0, weights=weights[rows]))
    np.testing.assert_allclose(group.covariance, np.cov(scores[rows, :2].T, aweights=weights[rows]))
    assert not totals.groups_of("name")


def test_an_ellipse_holds_95_percent_of_normal_rows():
    scores = correlated(20_000, 2) + 5
    group = LabelTotals.of(scores, [0, 1], {"kind": ["a"] * len(scores)}, {}, None).groups_of("kind")["a"]
    assert Path(ellipse_of(group)).contains_points(scores).mean() == pytest.approx(0.95, abs=0.005)


@pytest.mark.parametrize(
    ("seen", "expected", "shown"),
    [
        (162, 99.74, ("162", "100")),
        (120.36, 120.4481, ("120.360", "120.448")),
        (1700, -0.2, ("1,700", "0")),
        (2e-9, -1.234e-9, ("2e−09", "−1.23e−09")),
        (3, 3, ("3", "3")),
    ],
)
def test_a_seen_and_an_expected_value_get_the_digits_that_tell_them_apart(seen, expected, shown):
    assert apart(seen, expected) == shown
