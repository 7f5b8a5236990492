"""Weights, indicators, an uncentred fit and single precision, each against NumPy."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.sparse import csc_array

from app.core.fitting import Recipe, fit
from app.core.imported import inconsistency
from app.core.summary import merge, summarise
from app.errors import InvalidInput
from tests.core.tables import HARD, correlated, fitted, ill_conditioned, weights_for
from tests.support import assert_close


def in_parts(rows, weights, parts=3):
    return merge(summarise(rows[at], weights[at]).rotated() for at in np.array_split(np.arange(len(rows)), parts))


@pytest.mark.parametrize("offset", [0, 1e9])
@pytest.mark.parametrize("shape", [(6, 20), (12, 5), (300, 8), (40_000, 4)])
def test_weights_are_numpys_aweights_however_the_rows_are_split(shape, offset):
    rows, weights = correlated(*shape) + offset, weights_for(shape[0])
    covariance = np.cov((rows - offset).T, aweights=weights)
    variances = np.cov((rows - offset).T, aweights=weights, ddof=0).diagonal()
    expected = np.linalg.eigvalsh(covariance / np.sqrt(np.outer(variances, variances)))[::-1]
    for summary in summarise(rows, weights), in_parts(rows, weights):
        pca = fit(summary, recipe := Recipe(n_components=3)).pca
        assert_close(pca.eigenvalues, expected[: shape[0] - 1])
        assert_close(np.cov(pca.transform(rows).T, aweights=weights), np.diag(expected[:3]))
        assert_close(pca.effective_count, weights.sum() ** 2 / (weights**2).sum())
        scaled = pca.standardise(rows) * np.sqrt(weights / weights.mean())[:, np.newaxis]
        assert_close(pca.singular_values[:3], np.linalg.svd(scaled, compute_uv=False)[:3])
        assert inconsistency(pca, summary, recipe) is None
        assert inconsistency(pca, replace(summary, weight_squares=summary.weight_squares * 2), recipe)


def test_a_far_row_of_little_weight_costs_no_digits():
    rows, weights = correlated(200, 4), np.ones(200)
    rows[0], weights[0] = 1e9, 1e-30
    assert_close(summarise(rows, weights).scatter_or_factor, summarise(rows[1:]).scatter_or_factor, 1e-9)


@pytest.mark.parametrize("weights", [[1e200] * 3, [1e-200] * 3, [1e20, 1, 1]])
def test_weights_that_doubles_cannot_use_are_refused(weights):
    with np.errstate(all="ignore"), pytest.raises(InvalidInput, match="weight"):
        fit(summarise(correlated(3, 2), np.array(weights)), Recipe())


@pytest.mark.parametrize("count", [1, 3, 6, 9, 10, 40])
def test_embedding_adds_columns_of_zeros(count):
    rows, weights, places = correlated(count, 4), weights_for(count), [7, 0, 2, 3]
    padded = np.zeros((count, 9))
    padded[:, places] = rows
    found, expected = summarise(rows, weights).embed(places, 9), summarise(padded, weights)
    assert (found.scatter_or_factor.shape, found.weight_sum) == (expected.scatter_or_factor.shape, expected.weight_sum)
    assert_close(found.mean, expected.mean)
    np.testing.assert_allclose(found.times(np.eye(9)), expected.times(np.eye(9)), rtol=1e-10)


@pytest.mark.parametrize("scaling", ["standard", "none"])
def test_an_indicator_is_divided_by_the_root_of_its_share(scaling):
    levels, weights = np.arange(60) % 7 % 3, weights_for(60)
    rows = np.column_stack([correlated(60, 2), np.eye(4)[levels]])
    summary, recipe = summarise(rows, weights), Recipe(scaling=scaling, indicators=4, variables=1)
    pca = fit(summary, recipe).pca
    assert_close(pca.scale[2:], [*np.sqrt(np.bincount(levels, weights) / weights.sum()), 1])
    assert np.count_nonzero(pca.eigenvalues) == 4
    assert inconsistency(pca, summary, recipe) is None


@pytest.mark.parametrize("name", [name for name in HARD if "1.7e12" not in name and name != "wide and offset"])
def test_an_uncentred_fit_is_the_svd_of_the_rows(name):
    rows = np.insert(HARD[name][0], 0, 3.0, axis=1)  # a constant column counts here
    _, singular, axes = np.linalg.svd(rows, full_matrices=False)
    rank = np.linalg.matrix_rank(rows)
    summary, recipe = summarise(rows).rotated(), Recipe(n_components=rank, center=False)
    for pca in fitted(rows, n_components=rank, center=False), fit(summary, recipe).pca:
        assert len(pca.eigenvalues) == min(rows.shape)
        np.testing.assert_allclose(pca.singular_values[:rank], singular[:rank], rtol=1e-6)
        assert_close(np.abs(pca.transform(rows)), np.abs(rows @ axes[:rank].T))
        assert_close(pca.std**2, (rows**2).sum(axis=0) / (len(rows) - 1))
        assert inconsistency(pca, summary, recipe) is None
        assert inconsistency(pca, summary, Recipe())


def test_an_uncentred_fit_keeps_tiny_singular_values():
    rows = ill_conditioned(300, 9) + 0.1
    found = fitted(rows, n_components=9, center=False).singular_values
    np.testing.assert_allclose(found, np.linalg.svd(rows, compute_uv=False), rtol=1e-6)


@pytest.mark.parametrize("shape", [(5, 9), (3000, 40)])
def test_float32_rows_lose_nothing_more(shape):
    rows = (correlated(*shape) + 1e4).astype(np.float32)
    assert_close(fitted(rows).transform(rows), fitted(rows.astype(float)).transform(rows.astype(float)))


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(
    ("dtype", "unit", "offset"),
    [
        ("f4", 1, 0),
        ("f4", 1, 1e6),
        ("f8", 1, 1e12),
        ("f4", 1e30, 0),
        ("f4", 1e-30, 0),
        ("f8", 1e-100, 0),
        ("f8", 1e100, 0),
    ],
)
def test_single_precision_is_good_to_a_millionth_of_the_first_eigenvalue(dtype, unit, offset, weighted):
    rows = (correlated(5000, 64) * unit + offset).astype(dtype)
    weights, recipe = weights_for(len(rows)) if weighted else None, Recipe(n_components=3, single=True, whiten=True)
    exact = fit(summarise(rows, weights), replace(recipe, single=False)).pca
    summary = summarise(rows, weights, single=True)
    pca = fit(summary, recipe).pca
    np.testing.assert_allclose(pca.eigenvalues, exact.eigenvalues, rtol=0, atol=1e-6 * exact.eigenvalues[0])
    assert inconsistency(pca, summary, recipe) is None
    scores = exact.transform(rows, 2, single=True)
    assert scores.dtype == np.float32
    assert_close(scores, exact.transform(rows, 2), 1e-6)


def test_single_precision_takes_its_rounding_for_no_variance():
    rows = correlated(5000, 3) @ correlated(3, 64)
    summary = summarise(rows, single=True)
    assert not np.array_equal(summary.scatter_or_factor, summarise(rows).scatter_or_factor)
    pca = fit(summary, recipe := Recipe(n_components=5, single=True)).pca
    assert np.count_nonzero(pca.eigenvalues) == 3
    assert inconsistency(pca, summary, recipe) is None


@pytest.mark.parametrize("single", [False, True])
@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize("count", [1, 3, 100])
def test_a_cell_that_is_not_finite_shows_in_its_columns_mean(count, bad, single):
    for row in 0, count - 1, count // 2:
        rows = correlated(count, 4)
        rows[row, 2] = bad
        with np.errstate(all="ignore"):
            assert np.isfinite(summarise(rows, single=single).mean).tolist() == [True, True, False, True]


def test_sparse_rows_score_as_their_dense_twin():
    rows = np.maximum(correlated(50, 12), 0)
    rows[:, 3] += 1e9
    pca = fitted(rows, n_components=4)
    assert_close(pca.transform(csc_array(rows), 3), pca.transform(rows, 3), 1e-12)


@pytest.mark.parametrize("width", [4, 64, 300])
@pytest.mark.parametrize("kind", ["indicators", "ratings", "a wild first row"])
def test_single_precision_keeps_its_promise_where_roundings_do_not_cancel(kind, width):
    random = np.random.default_rng(0)
    rows = {
        "indicators": lambda: np.eye(width)[random.integers(0, width, 20_000)],
        "ratings": lambda: random.integers(1, 6, (20_000, width)).astype(float),
        "a wild first row": lambda: random.normal(size=(2000, width)) + 1e7 * (np.arange(2000) == 0)[:, None],
    }[kind]()
    single, double = (fit(summarise(rows, single=each), Recipe(single=each)).pca.eigenvalues for each in (True, False))
    assert np.abs(single - double).max() < 1e-6 * double[0]


@pytest.mark.parametrize("scaling", ["standard", "none"])
@pytest.mark.parametrize("seed", range(8))
def test_single_precision_keeps_its_promise_beside_repeated_values_of_any_size(seed, scaling):
    random = np.random.default_rng(seed)
    count, size = random.choice([300, 2000]), 10 ** random.uniform(1, 8)
    noise, first, some = random.normal(size=(count, 64)), np.arange(count) == 0, random.random(count) < 0.3
    for rows in (
        np.eye(64)[random.integers(0, 64, count)],
        (noise > 2.7) * random.uniform(1, 2),
        noise + size * first[:, np.newaxis],
        noise + size * some[:, np.newaxis],
        noise + size * np.outer(some, np.arange(64) == 3),
    ):
        single, double = (fit(summarise(rows, single=s), Recipe(single=s, scaling=scaling)).pca for s in (True, False))
        assert np.abs(single.eigenvalues - double.eigenvalues).max() < 1e-6 * double.eigenvalues[0]
