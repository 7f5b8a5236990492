import pickle

import numpy as np
import pytest

from app.core.imputation import fit_imputer, imputer_of_pca, imputer_of_summary
from app.core.summary import summarise
from tests.core.tables import HARD, correlated, fitted
from tests.support import WINE_ROWS, assert_close

IMPUTERS = {
    "summary": lambda rows: imputer_of_summary(summarise(rows)),
    "pca": lambda rows: imputer_of_pca(fitted(rows)),
    "sample": lambda rows: fit_imputer(np.vstack([rows, with_gaps(rows)])),
}


def with_gaps(rows, share=0.3):
    return np.where(np.random.default_rng(0).random(rows.shape) < share, np.nan, rows)


def error(filled, rows):
    """Over the gaps, in sds; the mean gives 1."""
    return np.sqrt((((filled - rows) / rows.std(axis=0))[filled != rows] ** 2).mean())


def regressed(rows, mean, covariance):
    """Each row's conditional mean, and the sum of the conditional covariances."""
    filled, lacking = rows.copy(), np.zeros_like(covariance)
    for row, gaps in zip(filled, np.isnan(rows), strict=True):
        slopes = np.linalg.solve(covariance[~gaps][:, ~gaps], covariance[~gaps][:, gaps])
        row[gaps] = mean[gaps] + (row - mean)[~gaps] @ slopes
        lacking[np.ix_(gaps, gaps)] += covariance[gaps][:, gaps] - covariance[gaps][:, ~gaps] @ slopes
    return filled, lacking


@pytest.mark.parametrize("kind", IMPUTERS)
@pytest.mark.parametrize("name", HARD)
def test_values_stay_and_each_row_is_filled_alone(name, kind):
    rows = HARD[name][0][:300]
    rows = np.column_stack([rows, np.full(len(rows), 0.1)])
    imputer, gappy = pickle.loads(pickle.dumps(IMPUTERS[kind](rows))), with_gaps(rows)
    filled = imputer.fill(gappy)
    assert np.isfinite(filled).all()
    assert (filled == gappy)[~np.isnan(gappy)].all()
    assert (filled[:, -1] == 0.1).all()
    assert_close(imputer.fill(gappy[-1:]), filled[-1:])
    for_fit = imputer.fill_for_fit(np.vstack([gappy, rows]))[0]
    assert_close(for_fit[: len(rows)][np.isnan(gappy)], filled[np.isnan(gappy)], 1e-8)
    assert (for_fit[len(rows) :] == rows).all()
    assert (imputer.fill(rows[:1] * np.nan) == imputer.mean).all()


def test_a_summary_gives_the_ridge_regression_and_its_covariance():
    imputer, gappy, covariance = imputer_of_summary(summarise(WINE_ROWS)), with_gaps(WINE_ROWS), np.cov(WINE_ROWS.T)
    ridge = imputer.ridge * np.diag(covariance.diagonal())
    filled, lacking = regressed(gappy, WINE_ROWS.mean(axis=0), covariance + ridge)
    found = imputer.fill_for_fit(gappy, np.full(178, 2.0))
    assert_close(found[0], filled)
    assert_close(found[1], 2 * (lacking - ridge * np.isnan(gappy).sum(axis=0)))


@pytest.mark.parametrize("center", [True, False])
@pytest.mark.parametrize("count", [3, 8])
def test_a_pca_gives_the_regression_under_its_components_and_equal_noise(count, center):
    rows = correlated(100, 8)
    pca, whole = (fitted(rows, n_components=kept, center=center) for kept in (count, 8))
    values = np.append(whole.eigenvalues[:count], [whole.eigenvalues[min(count, 7) :].mean()] * (8 - count))
    axes = whole.components * pca.scale
    assert_close(
        imputer_of_pca(pca).fill(with_gaps(rows)), regressed(with_gaps(rows), pca.mean, axes.T * values @ axes)[0]
    )


@pytest.mark.parametrize(
    ("count", "width", "sampled"),
    [(400, 20, 400), (2_000, 20, 200), (70, 60, 70), (40, 300, 40), (600, 100, 60)],
    ids=["tall", "sampled", "square", "wide", "wide sample of a tall table"],
)
def test_a_fit_with_gaps_keeps_the_shares_of_the_variance(count, width, sampled):
    random = np.random.default_rng(1)
    rows = random.normal(size=(count, 3)) @ random.normal(size=(3, width)) + 0.6 * random.normal(size=(count, width))
    rows += 1e8
    gappy = with_gaps(rows)
    filled, lacking = fit_imputer(gappy[:sampled], n_rows=count).fill_for_fit(gappy)
    assert (lacking is None) == (count <= width)
    assert error(filled, rows) < 0.6

    def share(scatter):
        return np.linalg.eigvalsh(scatter)[-3:].sum() / scatter.trace()

    scatter = np.cov(filled.T) + (0 if lacking is None else lacking / (count - 1))
    assert share(scatter) == pytest.approx(share(np.cov(rows.T)), abs=0.015)


@pytest.mark.parametrize(("lost", "within"), [(0.1, 0.03), (0.5, 0.1), (0.8, 0.25)])
def test_missing_values_do_not_inflate_a_wide_tables_first_share(lost, within):
    random = np.random.default_rng(2)
    rows = random.normal(size=(150, 400)) + 0.45 * random.normal(size=(150, 3)) @ random.normal(size=(3, 400))
    filled, _ = fit_imputer(gappy := with_gaps(rows, lost)).fill_for_fit(gappy)
    assert fitted(filled).ratios[0] == pytest.approx(fitted(rows).ratios[0], rel=within)


def test_smooth_spectra_are_filled_closely():
    random = np.random.default_rng(0)
    peaks = np.exp(-(((np.arange(300) - np.linspace(0, 300, 8)[:, np.newaxis]) / 40) ** 2))
    rows = random.normal(size=(50, 8)) @ peaks + 0.02 * random.normal(size=(50, 300))
    assert error(fit_imputer(with_gaps(rows)).fill(with_gaps(rows)), rows) < 0.1
    assert error(imputer_of_summary(summarise(rows[:30])).fill(with_gaps(rows[30:])), rows[30:]) < 0.1


def test_the_estimates_of_a_missing_category_sum_to_one():
    numbers = correlated(200, 4)
    rows = np.hstack([numbers, np.eye(3)[numbers[:, :3].argsort(axis=0).argmax(axis=1)]])
    rows[::4, 4:] = np.nan
    filled, lacking = fit_imputer(rows).fill_for_fit(rows)
    assert_close(filled[:, 4:].sum(axis=1), np.ones(200))
    assert abs(lacking[4:, 4:].sum()) < 1e-9


def test_rows_of_no_weight_do_not_move_the_estimates():
    gappy = with_gaps(correlated(100, 5))
    weighted = fit_imputer(np.vstack([gappy, with_gaps(correlated(100, 5, seed=1))]), np.repeat([7, 1e-12], 100))
    assert_close(weighted.fill(gappy), fit_imputer(gappy).fill(gappy), 1e-2)


def test_a_column_with_no_value_in_the_sample_needs_the_tables_mean():
    rows = correlated(30, 3) * [1, np.nan, 1]
    assert (fit_imputer(rows, mean=np.full(3, 5e8)).fill(rows)[:, 1] == 5e8).all()


@pytest.mark.parametrize("shape", [(1, 1), (1, 4), (2, 4), (9, 2)])
def test_a_sample_that_does_not_vary_fills_with_its_values(shape):
    assert (fit_imputer(np.full(shape, 0.3)).fill(np.full(shape, np.nan)) == 0.3).all()
