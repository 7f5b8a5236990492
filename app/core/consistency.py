"""Whether a PCA that came from elsewhere really is the decomposition of its summary."""

import numpy as np

from app.core.decomposition import Scaling, decompose, scale_of
from app.core.pca import PCA
from app.core.summary import Summary

_TOLERANCE = 1e-7  # far above what another machine's rounding explains


def inconsistency(pca: PCA, summary: Summary, scaling: Scaling) -> str | None:
    """The first thing found wrong, or None."""
    with np.errstate(all="ignore"):
        spread, eigenvalues, axes = summary.spread, pca.eigenvalues, pca.components
        if not (np.isfinite(summary.squares.sum()) and (summary.squares >= 0).all() and summary.varies.any()):
            return "spread gives no usable variances"
        size = np.sqrt(summary.squares)
        if (
            not summary.is_wide
            and not (
                np.abs(spread + spread.T) + np.abs(spread - spread.T) / _TOLERANCE <= 2.001 * np.outer(size, size)
            ).all()
        ):
            return "spread is not a scatter matrix"
        remainder = (summary.origin - summary.mean) + summary.offset
        if not (np.array_equal(pca.mean, summary.mean) and np.array_equal(pca.mean_remainder, remainder)):
            return "mean does not follow from origin and offset"
        scale, deviation = scale_of(summary, scaling), size / np.sqrt(summary.count - 1) * summary.varies
        if not np.allclose([pca.scale, pca.deviation], [scale, deviation], rtol=_TOLERANCE, atol=0):
            return "scale and deviation do not follow from spread"
        expected = decompose(summary, scale).eigenvalues
        margin = _TOLERANCE * expected[0]
        in_order = (np.diff(eigenvalues, append=0) <= 0).all() and (pca.explained_variance.all() or not pca.whiten)
        if not (in_order and margin > 0 and np.allclose(eigenvalues, expected, rtol=0, atol=margin)):
            return "eigenvalues are not those of spread"
        if not np.allclose(axes @ axes.T, np.eye(len(axes)), rtol=0, atol=_TOLERANCE):
            return "components are not orthonormal"
        weights = summary.varies / scale
        images = (axes * weights) @ spread.T @ spread if summary.is_wide else (axes * weights) @ spread
        if not np.allclose(
            images * weights / (summary.count - 1), axes * pca.explained_variance[:, np.newaxis], rtol=0, atol=margin
        ):
            return "components are not the eigenvectors of spread"
    return None
