"""The figures for wine come from R 4.5.3: FactoMineR 2.13's PCA, and stats::varimax run to convergence."""

import threading
from contextvars import copy_context
from dataclasses import replace

import numpy as np
import pytest

from app.cancellation import stop_signal
from app.core.loadings import loadings_of
from app.errors import Cancelled, InvalidInput
from tests.core.tables import SCALINGS, correlated, fitted
from tests.support import WINE_ROWS, assert_close

SOME = [0, 6, 12]  # alcohol, flavanoids, proline


def correlations(columns, scores):
    return np.corrcoef(columns.T, scores.T)[: columns.shape[1], columns.shape[1] :]


def unevenness(loadings):
    """What varimax maximises."""
    return (loadings**2 / (loadings**2).sum(axis=1, keepdims=True)).var(axis=0).sum()


def test_wine_has_the_loadings_of_factominer():
    found = loadings_of(fitted(WINE_ROWS), 3)
    coordinates = [
        [0.31309335, 0.764257253, -0.249383272],
        [0.917470177, -0.005309113, 0.181199102],
        [0.622050797, 0.576612723, -0.152415429],
    ]
    assert_close(found.correlations[SOME], coordinates, 1e-8)
    assert_close(found.cos2[0], [0.098027446, 0.584089149, 0.062192017], 1e-8)
    assert_close(found.contributions[6] * 100, [17.887341933, 0.001128834, 2.270503496], 1e-8)
    assert found.top_columns(0)[0] == 6


def test_wine_has_the_varimax_of_r():
    found = loadings_of(fitted(WINE_ROWS), 3, "varimax")
    expected = [
        [-0.030350266, -0.856755144, -0.096737248],
        [-0.902429915, -0.245393279, -0.003900421],
        [-0.391410775, -0.759495914, -0.112354134],
    ]
    assert_close(found.correlations[SOME] * [-1, -1, 1], expected, 1e-6)
    assert_close(found.ratios * 13, [4.343000790755863, 2.671390999792279, 1.634504165565963], 1e-6)


@pytest.mark.parametrize("scaling", SCALINGS)
@pytest.mark.parametrize("shape", [(60, 7), (8, 20)])
def test_loadings_are_the_correlations_of_columns_with_scores(shape, scaling):
    rows = correlated(*shape)
    pca = fitted(rows, n_components=7, scaling=scaling)
    found = loadings_of(pca)
    assert_close(found.correlations, correlations(rows, pca.transform(rows)))
    assert_close(found.contributions.sum(axis=0), np.ones(7))
    assert_close(found.communalities, np.ones(shape[1]))


@pytest.mark.parametrize("shape", [(200, 40), (20, 40)])
def test_a_small_column_beside_huge_ones_has_its_true_correlations(shape):
    rows = correlated(*shape) * np.random.default_rng(0).permutation(np.logspace(0, 20, 40))
    pca = fitted(rows, n_components=2, scaling="none")
    assert_close(loadings_of(pca).correlations, correlations(rows, pca.transform(rows)))


@pytest.mark.parametrize("scaling", SCALINGS)
@pytest.mark.parametrize("count", [1, 2, 3, 6])
def test_varimax_keeps_the_variance_and_no_small_turn_improves_it(count, scaling):
    random = np.random.default_rng(count)
    pca = fitted(correlated(50, 9, count), n_components=count, scaling=scaling)
    plain, rotated = loadings_of(pca), loadings_of(pca, rotation="varimax")
    assert_close(rotated.correlations @ rotated.correlations.T, plain.correlations @ plain.correlations.T)
    assert_close(rotated.ratios.sum(), pca.retained_ratio)
    assert (np.diff(rotated.ratios) <= 0).all()
    for _ in range(20):
        turn = np.linalg.qr(np.eye(count) + 1e-4 * random.normal(size=(count, count))).Q
        assert unevenness(rotated.correlations @ turn) <= unevenness(rotated.correlations) + 1e-15


def test_varimax_leaves_the_symmetric_start_of_two_columns():
    rows = correlated(50, 2)
    found = loadings_of(fitted(rows, n_components=2), rotation="varimax")
    half_angle = np.arcsin(np.corrcoef(rows.T)[0, 1]) / 2
    assert_close(found.correlations.max(axis=0), [np.cos(half_angle)] * 2)


def test_varimax_notices_a_hang_up_but_refuses_a_costly_shape_before_any_sweep():
    context, signal = copy_context(), threading.Event()
    context.run(stop_signal.set, signal)
    signal.set()
    pca = fitted(correlated(200, 4_000), n_components=190)
    with pytest.raises(InvalidInput, match="too costly"):
        context.run(loadings_of, pca, rotation="varimax")
    with pytest.raises(Cancelled):
        context.run(loadings_of, pca, 5, "varimax")


@pytest.mark.parametrize("rotation", ["none", "varimax"])
def test_a_partial_model_has_the_loadings_of_a_whole_one(rotation):
    whole = fitted(WINE_ROWS, n_components=3)
    partial = replace(whole, eigenvalues=whole.explained_variance, total=whole.total_variance)
    found, expected = (loadings_of(pca, rotation=rotation) for pca in (partial, whole))
    assert_close(found.correlations, expected.correlations)
    assert_close(found.ratios, expected.ratios)


def test_uncentred_loadings_are_the_cosines_between_columns_and_scores():
    rows = correlated(30, 5)
    pca = fitted(rows, n_components=3, center=False)
    columns, scores = (table / np.linalg.norm(table, axis=0) for table in (rows, pca.transform(rows)))
    assert_close(loadings_of(pca).correlations, columns.T @ scores)
