"""Whether a PCA that came from elsewhere really is the decomposition of its summary."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import ArrayLike

from app.core.arrays import EPSILON
from app.core.decomposition import Scaling, cell_noise, decompose, scale_of
from app.core.fitting import check_usable
from app.core.pca import PCA, signs_of
from app.core.summary import Summary
from app.errors import InvalidInput

_TOLERANCE = 1e-7  # far above what another machine's rounding explains


def inconsistency(pca: PCA, summary: Summary, scaling: Scaling) -> str | None:
    """The first thing found wrong, or None."""
    with np.errstate(all="ignore"):
        try:
            check_usable(summary)
        except InvalidInput:
            return "spread gives no usable variances"
        return next((fault for holds, fault in _checks(pca, summary, scaling) if not holds), None)


def _checks(pca: PCA, summary: Summary, scaling: Scaling) -> Iterator[tuple[bool, str]]:
    """Whether each rule holds, and what is wrong if not. A check may rely on those before it."""
    yield summary.is_wide or _is_scatter(summary), "spread is not a scatter matrix"
    yield (
        np.array_equal(pca.mean, summary.mean)
        and _near(pca.mean_remainder, summary.mean_remainder, 4 * EPSILON * np.abs(summary.offset)),
        "mean does not follow from origin and offset",
    )
    scale = scale_of(summary, scaling)
    yield (
        np.allclose([pca.scale, pca.deviation], [scale, summary.deviation], rtol=_TOLERANCE, atol=0),
        "scale and deviation do not follow from spread",
    )

    eigenvalues, expected = pca.eigenvalues, decompose(summary, scale).eigenvalues
    # Another machine may disagree on whether an eigenvalue near the rounding of the cells is 0.
    margin = _TOLERANCE * expected[0] + 2 * cell_noise(summary, scale).sum()
    yield (
        _near(eigenvalues, expected, margin)
        and bool((np.diff(eigenvalues, append=0) <= 0).all())
        and bool(((eigenvalues == 0) | (eigenvalues / eigenvalues[0] > EPSILON**2)).all())
        and _near(eigenvalues.sum(), ((summary.deviation / scale) ** 2).sum(), margin * len(expected)),
        "eigenvalues are not those of spread",
    )
    yield bool(pca.explained_variance.all()) or not pca.whiten, "a whitened component has no variance"

    axes, weights = pca.components, summary.varies / scale
    yield _near(axes @ axes.T, np.eye(len(axes)), _TOLERANCE), "components are not orthonormal"
    yield bool((signs_of(axes) > 0).all()), "a component has the wrong sign"
    images = summary.times(axes * weights) * weights / (summary.count - 1)
    yield (
        _near(images, axes * pca.explained_variance[:, np.newaxis], margin),
        "components are not the eigenvectors of spread",
    )


def _is_scatter(summary: Summary) -> bool:
    """Symmetric, with no correlation past 1."""
    size = np.sqrt(summary.squares)
    bound = np.outer(size, size)
    return _near(summary.spread, summary.spread.T, _TOLERANCE * bound) and _near(summary.spread / 1.001, 0, bound)


def _near(actual: ArrayLike, expected: ArrayLike, margin: ArrayLike) -> bool:
    return bool((np.abs(np.subtract(actual, expected)) <= np.asarray(margin)).all())
