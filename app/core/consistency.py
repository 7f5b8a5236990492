"""Whether a PCA that came from elsewhere really is the decomposition of its summary."""

from collections.abc import Iterator
from itertools import chain

import numpy as np
from numpy.typing import ArrayLike

from app.core.arrays import EPSILON
from app.core.decomposition import cell_noise, decompose
from app.core.fitting import SINGLE_ROUNDING, Recipe, check_usable
from app.core.pca import PCA, signs_of
from app.core.regression import Regression, regress
from app.core.summary import Summary
from app.errors import InvalidInput

_TOLERANCE = 1e-7  # far above what another machine's rounding explains
SINGLE_TOLERANCE = 1e-4  # the same, for a PCA that was computed in float32


def inconsistency(pca: PCA, summary: Summary | None, recipe: Recipe) -> str | None:
    """The first thing found wrong, or None. Without a summary, the PCA can only be checked against itself."""
    with np.errstate(all="ignore"):
        checks = _partial_checks(pca) if summary is None else _checks(pca, summary, recipe)
        return next((fault for holds, fault in chain(checks, _rotation_checks(pca)) if not holds), None)


def regression_inconsistency(regression: Regression, pca: PCA, joint: Summary) -> str | None:
    """The outputs that each score, at one sd, and the intercepts give must be those that the summary gives."""
    with np.errstate(all="ignore"):
        if not (joint.varies[len(pca.mean) :].all() and (joint.is_wide or _is_scatter(joint))):
            return "spread gives the target no usable variance"
        sds = np.ones(pca.n_components) if pca.whiten else np.sqrt(pca.explained_variance)
        sent, expected = (
            np.vstack([each.coefficients * sds[:, np.newaxis], each.intercepts])
            for each in (regression, regress(joint, pca, has_classes=regression.has_classes))
        )
    return (
        None
        if _near(sent, expected, SINGLE_TOLERANCE * np.abs(expected).max())
        else "coefficients do not follow from spread"
    )


def _rotation_checks(pca: PCA) -> Iterator[tuple[bool, str]]:
    if pca.rotation is not None:
        yield bool(pca.explained_variance.all()), "a rotated component has no variance"
        yield _near((pca.rotation**2).sum(axis=0), 1, _TOLERANCE), "rotation does not give scores of variance 1"
        yield np.linalg.matrix_rank(pca.rotation) == pca.n_components, "rotation cannot be undone"


def _partial_checks(pca: PCA) -> Iterator[tuple[bool, str]]:
    """Whether each rule holds, and what is wrong if not. The parameters may have been through float32."""
    eigenvalues, axes = pca.eigenvalues, pca.components
    yield pca.is_partial, "there is neither a summary nor a total variance"
    yield 1 < pca.effective_count <= pca.n_samples * (1 + _TOLERANCE), "the effective count does not fit n_samples"
    yield (
        _near(pca.mean_remainder, 0, EPSILON * np.abs(pca.mean)) and (pca.center or not pca.mean.any()),
        "mean does not fit mean_remainder and center",
    )
    yield bool((pca.scale > 0).all() and np.isfinite(1 / pca.scale).all()), "scale is not positive"
    yield bool(eigenvalues[0] > 0 and (np.diff(eigenvalues, append=0) <= 0).all()), "eigenvalues are not in order"
    yield bool(eigenvalues.all()) or not pca.whiten, "a whitened component has no variance"
    margin = SINGLE_TOLERANCE * pca.total_variance
    yield bool(eigenvalues.sum() <= pca.total_variance + margin < np.inf), "eigenvalues exceed the total variance"
    yield (
        bool((pca.std >= 0).all()) and _near(((pca.std / pca.scale) ** 2).sum(), pca.total_variance, margin),
        "deviation does not add up to the total variance",
    )
    yield _near(axes @ axes.T, np.eye(len(axes)), SINGLE_TOLERANCE), "components are not orthonormal"


def _checks(pca: PCA, summary: Summary, recipe: Recipe) -> Iterator[tuple[bool, str]]:
    """Whether each rule holds, and what is wrong if not. A check may rely on those before it."""
    yield (
        not pca.is_partial and pca.center == recipe.center,
        "the eigenvalues are not of the kind that the options give",
    )
    yield (
        (summary.weight_sum is None) == (summary.weight_squares is None)
        and summary.total_weight > 0
        and (summary.weight_squares is None or summary.weight_squares > 0)
        and summary.effective_count <= summary.count * (1 + _TOLERANCE)
        and _near(pca.effective_count, summary.effective_count, _TOLERANCE * summary.count),
        "the sums of the weights do not fit the count",
    )
    centred, summary = summary, summary if recipe.center else summary.about_zero()
    try:
        check_usable(summary)
    except InvalidInput:
        yield False, "spread gives no usable variances"
    yield centred.is_wide or _is_scatter(centred), "spread is not a scatter matrix"
    yield (
        np.array_equal(pca.mean, summary.mean)
        and _near(pca.mean_remainder, summary.mean_remainder, 4 * EPSILON * np.abs(summary.offset)),
        "mean does not follow from origin and offset",
    )
    scale = recipe.scale_of(summary)
    yield (
        np.allclose([pca.scale, pca.std], [scale, summary.std], rtol=_TOLERANCE, atol=0),
        "scale and deviation do not follow from spread",
    )

    eigenvalues, expected = pca.eigenvalues, decompose(summary, scale).eigenvalues
    # Another machine may disagree on whether an eigenvalue near the rounding of the cells is 0.
    margin = (_TOLERANCE + recipe.single * SINGLE_ROUNDING) * expected[0] + 2 * cell_noise(summary, scale).sum()
    yield (
        _near(eigenvalues, expected, margin)
        and bool((np.diff(eigenvalues, append=0) <= 0).all())
        and bool(((eigenvalues == 0) | (eigenvalues / eigenvalues[0] > EPSILON**2)).all())
        and _near(eigenvalues.sum(), ((summary.std / scale) ** 2).sum(), margin * len(expected)),
        "eigenvalues are not those of spread",
    )
    yield bool(pca.explained_variance.all()) or not pca.whiten, "a whitened component has no variance"

    axes, weights = pca.components, summary.varies / scale
    yield _near(axes @ axes.T, np.eye(len(axes)), _TOLERANCE), "components are not orthonormal"
    yield bool((signs_of(axes) > 0).all()), "a component has the wrong sign"
    images = summary.times(axes * weights) * weights / summary.degrees_of_freedom
    yield (
        _near(images, axes * pca.explained_variance[:, np.newaxis], margin),
        "components are not the eigenvectors of spread",
    )


def _is_scatter(summary: Summary) -> bool:
    """Symmetric, with no correlation past 1."""
    size = np.sqrt(summary.squares)
    bound = np.outer(size, size)
    return _near(summary.scatter_or_factor, summary.scatter_or_factor.T, _TOLERANCE * bound) and _near(
        summary.scatter_or_factor / 1.001, 0, bound
    )


def _near(actual: ArrayLike, expected: ArrayLike, margin: ArrayLike) -> bool:
    return bool((np.abs(np.subtract(actual, expected)) <= np.asarray(margin)).all())
