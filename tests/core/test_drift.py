import numpy as np
import pytest

from app.core.drift import drift_moments, drift_of
from app.core.moments import merge_moments
from tests.core.tables import correlated, fitted
from tests.support import assert_close


@pytest.mark.parametrize("recipe", [{}, {"whiten": True}, {"scaling": "pareto"}, {"center": False}], ids=str)
@pytest.mark.parametrize("weighted", [False, True])
def test_drift_from_blocks_follows_its_definitions(recipe, weighted):
    old, new = correlated(100, 6), correlated(50, 6, seed=1)
    weights = np.random.default_rng(0).uniform(0.1, 3, 50) if weighted else np.ones(50)
    pca, mean, sd = fitted(old, n_components=2, **recipe), old.mean(axis=0), old.std(axis=0, ddof=1)
    first, second = (drift_moments(pca, new[part], weights[part] if weighted else None) for part in np.s_[:1, 1:])
    drift = drift_of(merge_moments([first, second]), pca, mean, sd)

    z = (new - mean) / pca.scale
    chance = ((sd / pca.scale) ** 2).sum() * (1 / 100 + (weights**2).sum() / weights.sum() ** 2)
    assert_close(drift.mean_shift, (np.average(z, 0, weights) ** 2).sum() / chance)
    assert_close(drift.retained_variance_ratio, (weights @ (z @ pca.components.T) ** 2).sum() / (weights @ z**2).sum())
    assert_close(drift.shifts, (np.average(new, 0, weights) - mean) / sd)
    assert_close(drift.spread_ratios, np.sqrt(np.cov(new.T, aweights=weights).diagonal()) / sd)


def test_the_fitted_rows_have_not_drifted_even_far_from_zero():
    rows = correlated(300, 6) + 1.7e12
    pca = fitted(rows, n_components=2)
    drift = drift_of(drift_moments(pca, rows), pca, pca.mean, pca.std)
    assert drift.mean_shift < 1e-20
    assert_close(drift.retained_variance_ratio, pca.retained_ratio)
    assert_close(drift.spread_ratios, np.ones(6))


def test_what_is_undefined_is_nan():
    pca = fitted(np.array([[1.0, 2, 7], [3, 6, 7]]))
    drift = drift_of(drift_moments(pca, np.array([[2.0, 4, 7]])), pca, pca.mean, pca.std)
    assert np.isnan([drift.retained_variance_ratio, *drift.spread_ratios]).all()
    assert np.isnan(drift.shifts).tolist() == [False, False, True]
