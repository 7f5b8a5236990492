"""The figures for wine come from R 4.5.3: varimax run to convergence, promax, and GPArotation's normalised oblimin."""

import threading
from contextvars import copy_context

import numpy as np
import pytest

from app.cancellation import stop_signal
from app.core.loadings import loadings_of, rotation_matrix, rotation_of
from app.errors import Cancelled, InvalidInput
from tests.core.tables import SCALINGS, correlated, fitted
from tests.support import WINE_ROWS, assert_close

# The pattern of alcohol, flavanoids and proline; and the correlations of components 1 and 2, 1 and 3, and 2 and 3.
IN_R = {
    "varimax": (
        [[-0.03035, -0.856755, -0.096737], [-0.90243, -0.245393, -0.0039], [-0.391411, -0.759496, -0.112354]],
        [0.0, 0.0, 0.0],
    ),
    "promax": (
        [[0.042571, -0.879175, -0.120864], [-0.93408, -0.100524, 0.093423], [-0.338544, -0.723912, -0.093746]],
        [0.189614, 0.313858, -0.130041],
    ),
    "oblimin": (
        [[0.016116, -0.871224, -0.100851], [-0.912006, -0.14401, 0.071772], [-0.355376, -0.734167, -0.085489]],
        [0.142171, 0.174163, -0.117192],
    ),
}


def rotated(pca, method, count=None):
    return loadings_of(pca, count, rotation_of(pca, method))


def criterion(method, pattern, communalities):
    squares = pattern**2 / communalities[:, np.newaxis]
    return (
        -squares.var(axis=0).sum()
        if method == "varimax"
        else (squares.sum(axis=1) ** 2 - (squares**2).sum(axis=1)).sum()
    )


@pytest.mark.parametrize("method", IN_R)
def test_wine_is_rotated_as_in_r(method):
    found, (pattern, correlations) = rotated(fitted(WINE_ROWS, n_components=3), method), IN_R[method]
    signs = np.sign((found.pattern[[0, 6, 12]] * pattern).sum(axis=0))
    assert_close(found.pattern[[0, 6, 12]] * signs, pattern, 1e-5)
    between = (found.component_correlations * np.outer(signs, signs))[np.triu_indices(3, 1)]
    np.testing.assert_allclose(between, correlations, atol=1e-5)
    assert found.is_oblique == (method != "varimax")


@pytest.mark.parametrize("method", IN_R)
@pytest.mark.parametrize("scaling", SCALINGS)
@pytest.mark.parametrize("count", [1, 2, 6])
def test_rotated_loadings_are_those_of_the_rotated_scores(count, scaling, method):
    rows = correlated(50, 9, count)
    pca = fitted(rows, n_components=count, scaling=scaling, whiten=True)
    found, scores = rotated(pca, method), pca.transform(rows) @ rotation_of(pca, method)
    columns = (rows - rows.mean(axis=0)) / rows.std(axis=0, ddof=1)
    assert_close(found.component_correlations, scores.T @ scores / 49, 1e-8)
    assert_close(found.correlations, columns.T @ scores / 49, 1e-8)
    assert_close(found.pattern, np.linalg.lstsq(scores, columns)[0].T, 1e-8)
    assert_close(found.communalities, loadings_of(pca).communalities)
    assert_close(rotated(pca, method, 1).communalities, found.correlations[:, 0] ** 2)
    assert_close(found.ratios.sum(), pca.retained_ratio)
    assert (np.diff(found.ratios) <= 0).all()


@pytest.mark.parametrize("method", ["varimax", "oblimin"])
@pytest.mark.parametrize("seed", range(5))
def test_the_optimum_does_not_depend_on_where_the_loadings_start(method, seed):
    random = np.random.default_rng(seed)
    loadings, values = random.normal(size=(14, 4)), []
    for _ in range(6):
        turned = loadings @ np.linalg.qr(random.normal(size=(4, 4))).Q
        pattern = turned @ np.linalg.inv(rotation_matrix(turned, method)).T
        values.append(criterion(method, pattern, (loadings**2).sum(axis=1)))
    assert_close(values, [min(values)] * 6, 1e-8)


def test_varimax_leaves_the_symmetric_start_of_two_columns():
    rows = correlated(50, 2)
    half_angle = np.arcsin(np.corrcoef(rows.T)[0, 1]) / 2
    found = rotated(fitted(rows, n_components=2), "varimax")
    assert_close(found.correlations.max(axis=0), [np.cos(half_angle)] * 2, 1e-8)


def test_a_rotation_notices_a_hang_up_but_refuses_a_costly_shape_before_any_step():
    context, signal = copy_context(), threading.Event()
    context.run(stop_signal.set, signal)
    signal.set()
    loadings = np.random.default_rng(0).normal(size=(4000, 190))
    with pytest.raises(InvalidInput, match="too costly") as refused:
        context.run(rotation_matrix, loadings, "varimax")
    assert refused.value.remedies[0].options == (("n_components", "10"),)
    with pytest.raises(Cancelled):
        context.run(rotation_matrix, loadings[:, :5], "varimax")
