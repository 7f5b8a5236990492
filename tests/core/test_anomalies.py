from dataclasses import replace

import numpy as np
import pytest

from app.core import anomalies
from app.core.anomalies import ControlLimits, Statistics, leaves_variance_out
from app.core.fitting import Recipe, fit
from app.core.limits import calibrated_limits, control_limits
from app.core.summary import summarise
from app.errors import InvalidInput
from tests.core.tables import HARD, SCALINGS, correlated, fitted, with_singular_values
from tests.support import WINE_ROWS, assert_close, oracle


def find_anomalies(pca, rows, limits):
    return anomalies.find_anomalies(pca, rows, limits, Statistics.of(pca, rows), np.zeros(rows.shape, bool))


@pytest.mark.parametrize("whiten", [False, True])
def test_wine_has_the_statistics_and_limits_of_mdatools(whiten):
    """From mdatools 0.15.0. Its T² limit is for training rows, and so is ours times n ÷ (n + 1)."""
    pca = fitted(WINE_ROWS, n_components=3, scaling="standard_sample", whiten=whiten)
    found = find_anomalies(pca, WINE_ROWS[:5], control_limits(pca, 0.01))
    assert_close(found.t2, [3.173205615, 3.899640389, 2.426068092, 6.029692268, 3.34086781], 1e-9)
    assert_close(found.q, [2.875223583, 2.341900029, 2.656430085, 1.815984134, 1.228953474], 1e-9)
    for alpha, t2, q in (0.05, 8.059772710792348, 8.810233144250503), (0.01, 11.820018290707052, 11.931167023917824):
        limits = control_limits(pca, alpha)
        assert_close([limits.t2 * 178 / 179, limits.q], [t2, q], 1e-8)


@pytest.mark.parametrize("scaling", SCALINGS)
@pytest.mark.parametrize("name", ["tall", "wide", "offset by 1.7e12"])
def test_t2_and_q_follow_from_the_scores_of_a_full_svd(name, scaling):
    rows, _ = HARD[name]
    expected, scores = oracle(rows, scaling)
    pca = fitted(rows, n_components=2, scaling=scaling)
    found = find_anomalies(pca, rows, control_limits(pca, 0.01))
    assert_close(found.t2, (scores**2 / expected.explained_variance_)[:, :2].sum(axis=1))
    assert_close(found.q, (scores[:, 2:] ** 2).sum(axis=1))


def test_new_normal_rows_pass_each_limit_about_as_often_as_alpha():
    rows = correlated(60_000, 12)
    pca = fitted(rows[:20_000], n_components=3)
    limits = control_limits(pca, 0.05)
    found = find_anomalies(pca, rows[20_000:], limits)
    assert [(found.t2 > limits.t2).mean(), (found.q > limits.q).mean()] == pytest.approx([0.05, 0.05], abs=0.01)


def test_components_without_variance_count_for_nothing():
    rows, rank = HARD["rank-deficient"]
    exact, generous = (fitted(rows, n_components=count) for count in (rank, rank + 2))
    limits = control_limits(exact, 0.01)
    assert limits.q is None
    assert control_limits(generous, 0.01) == limits
    assert_close(find_anomalies(generous, rows, limits).t2, find_anomalies(exact, rows, limits).t2)


def test_the_q_limit_rises_as_alpha_falls_even_where_h0_would_be_negative():
    rows = with_singular_values(300, 102, np.sqrt([1000, 10, *[0.3] * 100]))
    pca = fitted(rows, n_components=1, scaling="none")
    limits = [control_limits(pca, alpha).q for alpha in (0.2, 0.01, 1e-15)]
    assert pca.eigenvalues[1:].sum() < limits[0] < limits[1] < limits[2] < np.inf


def test_the_blame_goes_to_the_column_that_moved_whichever_statistic_is_over_its_limit():
    pca = fitted(correlated(200, 3), n_components=1)
    for limits in ControlLimits(1e6, 1), ControlLimits(1e-6, 1), ControlLimits(0, 0):
        found = find_anomalies(pca, pca.mean + pca.std * [[0, -9, 0]], limits)
        assert (found.blamed[0, 0], found.contributions[0, 0]) == (1, pytest.approx(1))
        assert_close(found.deviations[0], [-9, 0, 0])


def test_a_blamed_cell_is_compared_with_its_reconstruction_for_q_and_with_the_mean_for_t2():
    pca = fitted(correlated(200, 3), n_components=1)
    odd = pca.mean + pca.std * [[0, -9, 0]]
    for limits, expected in (ControlLimits(1e6, 1), pca.reconstruct(odd)[0]), (ControlLimits(1e-6, 1), pca.mean):
        found = find_anomalies(pca, odd, limits)
        assert_close(found.seen[0], odd[0, found.blamed[0]])
        assert_close(found.expected[0], expected[found.blamed[0]])


@pytest.mark.parametrize("center", [True, False])
def test_a_small_fit_has_the_right_t2_limit_for_new_rows(center):
    new = []
    for rows in np.random.default_rng(0).normal(size=(400, 40, 3)):
        pca = fitted(rows[:8], n_components=3, center=center)
        new.append(find_anomalies(pca, rows[8:], control_limits(pca, 0.1)).flagged)
    assert np.mean(new) == pytest.approx(0.1, abs=0.015)


def test_limits_count_weighted_rows_by_their_effective_number():
    rows = correlated(60, 5)
    weighted = fit(summarise(rows, np.repeat([1, 1e-12], 30)), Recipe(n_components=2)).pca
    assert_close(control_limits(weighted, 0.01).t2, control_limits(fitted(rows[:30], n_components=2), 0.01).t2)


def test_a_partial_model_has_a_q_but_no_formula_for_its_limit():
    for rows, left_out in (correlated(50, 6), True), (HARD["rank-deficient"][0], False):
        whole = fitted(rows, n_components=3)
        partial = replace(whole, eigenvalues=whole.explained_variance, total=whole.total_variance)
        assert leaves_variance_out(whole) == leaves_variance_out(partial) == left_out
        assert control_limits(partial, 0.01) == ControlLimits(control_limits(whole, 0.01).t2, None)


@pytest.mark.parametrize(("rate", "has_q", "needed"), [(0.01, True, 199), (0.01, False, 99), (0.07, True, 28)])
def test_calibration_on_the_fewest_rows_takes_the_largest(rate, has_q, needed):
    values = np.arange(needed, 0.0, -1)
    assert calibrated_limits(values, values if has_q else None, np.ones(needed), rate).t2 == needed
    with pytest.raises(InvalidInput, match=f"at least {needed} rows"):
        calibrated_limits(values[1:], values[1:] if has_q else None, np.ones(needed - 1), rate)


@pytest.mark.parametrize(("count", "rate", "place"), [(960, 0.01, 957), (99, 0.9, 55), (999, 0.1, 950)])
def test_a_calibrated_limit_is_an_order_statistic(count, rate, place):
    values = np.random.default_rng(0).permutation(count) + 1.0
    assert calibrated_limits(values, 2 * values, np.full(count, 0.3), rate) == ControlLimits(place, 2 * place)
