"""Leave-one-out statistics against real refits, and the limits that their tails give."""

import numpy as np
import pytest
from scipy.signal import lfilter
from scipy.stats import chi2

from app.core.anomalies import ControlLimits, LeaveOneOut, Statistics
from app.core.fitting import Recipe, fit
from app.core.limits import is_serial, limits_at, simulated_tail, tail_of
from app.core.summary import summarise
from tests.core.tables import correlated, fitted, weights_for
from tests.support import assert_close


def both_ways(rows, recipe, weights=None):
    """(2, n) by the downdate, and (2, n) by a fit without each row."""
    weights = np.ones(len(rows)) if weights is None else weights
    found = LeaveOneOut(fit(summarise(rows, weights), recipe).pca, recipe).statistics(rows, weights / weights.sum())
    refits = (fit(summarise(np.delete(rows, i, 0), np.delete(weights, i)), recipe).pca for i in range(len(rows)))
    expected = [Statistics.of(pca, row[np.newaxis]) for pca, row in zip(refits, rows, strict=True)]
    return np.array([found.t2, found.q]), np.hstack([[each.t2, each.q] for each in expected])


@pytest.mark.parametrize("center", [True, False])
@pytest.mark.parametrize("count", [5, 6])
def test_with_at_most_one_axis_left_out_the_downdate_is_exact(count, center):
    found, expected = both_ways(correlated(25, 6), Recipe(n_components=count, scaling="none", center=center))
    assert_close(found[0], expected[0], 1e-4)
    assert found[1] == pytest.approx(expected[1], rel=1e-3, abs=1e-3)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("scaling", ["standard", "pareto", "none"])
@pytest.mark.parametrize(("shape", "count"), [((30, 50), 3), ((40, 300), 20), ((40, 300), 38), ((80, 10), 3)])
def test_the_downdate_is_close_to_a_refit_without_the_row(shape, count, scaling, weighted):
    weights = weights_for(shape[0]) if weighted else None
    found, expected = both_ways(correlated(*shape), Recipe(n_components=count, scaling=scaling), weights)
    assert np.median(found / expected, axis=1) == pytest.approx([1, 1], abs=0.1)
    assert np.abs(found[1] / expected[1] - 1).mean() < 0.06


@pytest.mark.parametrize("count", [1, 4, 8])
@pytest.mark.parametrize("size", [30, 1e4, 1e12])
@pytest.mark.parametrize("shape", [(21, 200), (21, 8), (300, 8)])
def test_a_gross_row_stands_out_though_it_has_a_component_to_itself(shape, size, count):
    rows = correlated(*shape)
    rows[9] += size * rows.std(axis=0) * np.resize([1, -1, -1], shape[1])
    model = LeaveOneOut(fitted(rows, n_components=count), Recipe())
    found = model.statistics(rows, np.full(len(rows), 1 / len(rows)))
    assert max(values[9] / np.delete(values, 9).max() for values in (found.t2, found.q)) > 5


@pytest.mark.parametrize("rate", [0.5, 0.1, 0.01, 0.001])
@pytest.mark.parametrize("count", [30, 2000])
def test_a_tail_gives_about_the_rate_that_is_asked_for(count, rate):
    samples = np.random.default_rng(0).chisquare(5, (200, 2, count))
    limits = [limits_at(tail_of(sample, np.ones(count)), rate, with_q=True) for sample in samples]
    passed = np.mean([1 - chi2.cdf(each.t2, 5) * chi2.cdf(each.q, 5) for each in limits])
    least = rate / 2.5 if rate * count > 0.1 else rate / 10  # far past its rows, a tail errs towards fewer alarms
    assert least < passed < rate * 1.5


def test_limits_rise_without_end_as_the_rate_falls():
    tail = tail_of(np.random.default_rng(0).chisquare(5, (2, 100)), np.ones(100))
    limits = [limits_at(tail, rate, with_q=False).t2 for rate in (0.999, 0.3, 1e-3, 1e-8, 1e-15)]
    assert (np.diff(limits) > 0).all()


def test_rows_of_slight_weight_set_no_limit():
    values = np.random.default_rng(0).chisquare(5, (2, 2000))
    wild = np.hstack([values, 50 * values[:, :5]])
    limits, expected = (
        limits_at(tail, 0.1, with_q=True)
        for tail in (tail_of(wild, np.repeat([1, 1e-9], [2000, 5])), tail_of(values, np.ones(2000)))
    )
    assert (limits.t2, limits.q) == pytest.approx((expected.t2, expected.q), rel=1e-3)


@pytest.mark.parametrize("shape", [(40, 300), (300, 20)])
def test_the_eigenvalues_alone_give_limits_for_normal_rows(shape):
    flagged = []
    for seed in range(6):
        old, new = np.split(correlated(shape[0] + 1000, shape[1], seed), [shape[0]])
        pca = fitted(old, n_components=5)
        limits, found = (
            limits_at(simulated_tail(LeaveOneOut(pca, Recipe()), 4000), 0.02, with_q=True),
            Statistics.of(pca, new),
        )
        flagged.append((found.t2 > limits.t2) | (found.q > limits.q))
    assert 0.01 < np.mean(flagged) < 0.045


def test_a_time_series_is_told_from_independent_rows():
    rows = correlated(300, 8)
    tables = rows, lfilter([1], [1, -0.7], rows - rows.mean(axis=0), axis=0)
    assert [is_serial(Statistics.of(fitted(table, n_components=3), table)) for table in tables] == [False, True]


def test_the_parts_sum_to_the_combined_index_and_the_largest_is_the_sensor_that_moved():
    old, new = np.split(correlated(1000, 12), 2)
    moved = np.arange(500) % 12
    new[np.arange(500), moved] += 6 * old.std(axis=0)[moved]
    found = Statistics.of(fitted(old, n_components=3), new)
    parts = found.parts(ControlLimits(12, 7), np.zeros(new.shape, bool))
    assert_close(parts.sum(axis=1), found.t2 / 12 + found.q / 7)
    assert np.mean(parts.argmax(axis=1) == moved) > 0.99


@pytest.mark.parametrize("scaling", ["standard", "none"])
@pytest.mark.parametrize("shape", [(30, 20), (80, 6), (15, 100)])
def test_one_wild_cell_leaves_the_statistics_positive_and_is_compared_with_a_sane_value(shape, scaling):
    for seed in range(20):
        rows, recipe = correlated(*shape, seed), Recipe(n_components=2, scaling=scaling)
        usual, size = rows[3, 1], (5 + 3 * seed) * rows[:, 1].std()
        rows[3, 1] += size
        pca = fit(summarise(rows), recipe).pca
        found = LeaveOneOut(pca, recipe).statistics(rows, np.full(len(rows), 1 / len(rows)))
        assert min(found.t2.min(), found.q.min()) >= 0
        assert abs(rows[3, 1] - found.image(found.residual_gains)[3, 1] * pca.scale[1] - usual) < size
