"""The groups' centres and ellipses, found without drawing them."""

from functools import reduce

import numpy as np
import pytest
from matplotlib.path import Path

from app.core.associations import LevelSums
from app.report.plots.rows import ellipse_of
from app.report.survey import group_sums, groups_of
from tests.report.support import correlated


@pytest.mark.parametrize("size", [3, 64, 500])
def test_groups_are_weighted_and_do_not_depend_on_the_blocks(size):
    random = np.random.default_rng(1)
    scores, weights, kinds = correlated(500, 2), random.integers(0, 4, 500).astype(float), random.choice([*"ab"], 500)
    spans = [slice(start, start + size) for start in range(0, 500, size)]

    def groups(cells):
        return groups_of(reduce(LevelSums.merged, (group_sums(cells[at], scores[at], weights[at]) for at in spans)), 2)

    group, rows = groups(kinds.tolist())["b"], kinds == "b"
    np.testing.assert_allclose(group.centre, np.average(scores[rows], axis=0, weights=weights[rows]))
    np.testing.assert_allclose(group.covariance, np.cov(scores[rows].T, aweights=weights[rows]))
    assert not groups([f"n{row}" for row in range(500)])


def test_an_ellipse_holds_95_percent_of_normal_rows():
    scores = correlated(20_000, 2) + 5
    group = groups_of(group_sums(["a"] * len(scores), scores, None), 2)["a"]
    assert Path(ellipse_of(group)).contains_points(scores).mean() == pytest.approx(0.95, abs=0.005)
