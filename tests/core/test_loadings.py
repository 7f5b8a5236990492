"""The figures for wine come from R 4.5.3: FactoMineR 2.13's PCA."""

from dataclasses import replace

import numpy as np
import pytest

from app.core.loadings import axis_uncertainty, loadings_of, rotation_of
from tests.core.tables import SCALINGS, correlated, fitted
from tests.support import WINE_ROWS, assert_close

SOME = [0, 6, 12]  # alcohol, flavanoids, proline


def correlations(columns, scores):
    return np.corrcoef(columns.T, scores.T)[: columns.shape[1], columns.shape[1] :]


def test_wine_has_the_loadings_of_factominer():
    found = loadings_of(fitted(WINE_ROWS), 3)
    coordinates = [
        [0.31309335, 0.764257253, -0.249383272],
        [0.917470177, -0.005309113, 0.181199102],
        [0.622050797, 0.576612723, -0.152415429],
    ]
    assert_close(found.correlations[SOME], coordinates, 1e-8)
    assert_close(found.correlations[0] ** 2, [0.098027446, 0.584089149, 0.062192017], 1e-8)
    assert_close(found.contributions[6] * 100, [17.887341933, 0.001128834, 2.270503496], 1e-8)
    assert found.top_columns(0)[0] == 6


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


@pytest.mark.parametrize("rotation", ["none", "varimax"])
def test_a_partial_model_has_the_loadings_of_a_whole_one(rotation):
    whole = fitted(WINE_ROWS, n_components=3)
    partial = replace(whole, eigenvalues=whole.explained_variance, total=whole.total_variance)
    matrices = (None if rotation == "none" else rotation_of(pca, rotation) for pca in (partial, whole))
    found, expected = map(loadings_of, (partial, whole), (3, 3), matrices)
    assert_close(found.correlations, expected.correlations)
    assert_close(found.ratios, expected.ratios)


def test_uncentred_loadings_are_the_cosines_between_columns_and_scores():
    rows = correlated(30, 5)
    pca = fitted(rows, n_components=3, center=False)
    columns, scores = (table / np.linalg.norm(table, axis=0) for table in (rows, pca.transform(rows)))
    assert_close(loadings_of(pca).correlations, columns.T @ scores)


def test_an_axis_uncertainty_is_how_far_samples_turn_it():
    random, deviations = np.random.default_rng(0), np.sqrt([6, 3, 1, 0.5])
    models = [fitted(random.normal(size=(400, 4)) * deviations, n_components=3, scaling="none") for _ in range(200)]
    turns = np.degrees(np.arccos(np.abs([pca.components.diagonal() for pca in models])))
    stated = np.mean([axis_uncertainty(pca) for pca in models], axis=0)
    np.testing.assert_allclose(stated, np.sqrt((turns**2).mean(axis=0)), rtol=0.15)


def test_tied_axes_are_arbitrary_though_their_plane_is_not():
    rows = np.tile(np.vstack([np.diag([3, 3, 1, 0]), -np.diag([3, 3, 1, 0])]), (50, 1)).astype(float)
    assert_close(axis_uncertainty(fitted(rows, n_components=4, scaling="none"))[[0, 1, 3]], [90, 90, 90])
    pca = fitted(rows, n_components=2, scaling="none")
    assert (axis_uncertainty(pca, out_of_model=True) < 2).all()
    partial = replace(pca, eigenvalues=pca.explained_variance, total=pca.total_variance)
    assert_close(axis_uncertainty(partial, out_of_model=True), axis_uncertainty(pca, out_of_model=True), 0.1)
