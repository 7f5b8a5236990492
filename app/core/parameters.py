"""A PCA that was fitted elsewhere, from its parameters."""

import numpy as np
from numpy.typing import ArrayLike

from app.core.arrays import Matrix, Vector
from app.core.consistency import SINGLE_TOLERANCE
from app.core.pca import PCA
from app.errors import InvalidInput

_LARGEST = 1e100  # so that no product of three members overflows


def pca_from_parameters(
    mean: ArrayLike,
    components: ArrayLike,
    explained_variance: ArrayLike,
    total_variance: float,
    n_samples: int,
    scale: ArrayLike | None,
    whiten: bool,
) -> tuple[PCA, bool]:
    """The PCA, with its signs and values as they were sent; and whether the columns' sds had to be estimated."""
    axes = _numbers("components", components)
    _require(axes.ndim == 2 and axes.size > 0, "components must be a list of rows, one for each component.")
    count, width = axes.shape
    _require(
        count <= width, f"components has {count} rows of {width}. It needs a row for each component: transpose it."
    )
    centre = _vector("mean", mean, width, "column")
    divisors = np.ones(width) if scale is None else _vector("scale", scale, width, "column")
    variances = _vector("explained_variance", explained_variance, count, "row")
    total = float(_numbers("total_variance", total_variance))

    _require(count <= n_samples >= 2, f"n_samples is {n_samples}, which is too few rows for {count} components.")
    if count == n_samples and centre.any() and variances[-1] <= SINGLE_TOLERANCE**2 * variances[0]:
        # scikit-learn keeps min(n, d) components, though n centred rows span one fewer. The last is rounding alone.
        axes, variances, count = axes[:-1], variances[:-1], count - 1
    _require(
        count < n_samples or not centre.any(), f"n_samples is {n_samples}. That gives at most {count - 1} components."
    )
    _require(divisors.min() > 1 / _LARGEST, "scale must be positive, and 1 for a constant column.")
    _require(variances[0] > 1 / _LARGEST and variances.min() >= 0, "explained_variance must be positive.")
    _require((np.diff(variances) <= 0).all(), "explained_variance must not rise. Sort it, and components with it.")
    _require(
        variances[-1] > 1 / _LARGEST or not whiten,
        "explained_variance has a 0, which cannot be whitened. Leave that component out.",
    )
    _require(
        variances.sum() <= total * (1 + SINGLE_TOLERANCE),
        f"total_variance is {total:.6g}, less than the sum of explained_variance, {variances.sum():.6g}. "
        "It must be the sum of the variances of all the scaled columns.",
    )
    error = np.abs(axes @ axes.T - np.eye(count)).max()
    _require(
        error <= SINGLE_TOLERANCE,
        f"components must be orthonormal, but the products of its rows are off by {error:.1g}. "
        "It needs rows of length 1, not loadings, and with all their digits.",
    )

    column_variances, estimated = _column_variances(axes, variances, total, n_samples, scaled=scale is not None)
    std = np.sqrt(column_variances) * divisors
    pca = PCA(
        n_samples, whiten, centre, np.zeros(width), divisors, std, axes, variances, count < n_samples, total=total
    )
    return pca, estimated


def _column_variances(
    axes: Matrix, variances: Vector, total: float, count: int, *, scaled: bool
) -> tuple[Vector, bool]:
    """(d,): the variance of each scaled column, and whether it is an estimate.

    It is known when the components hold all the variance, or when the columns were standardised: each then has
    n ÷ (n − 1) or 1, by the sd that was used, and a constant one has none. Otherwise the variance that is left out is
    taken to be equal in every direction left out, as in probabilistic PCA (Tipping and Bishop, 1999).
    """
    explained: Vector = variances @ axes**2
    left = total - float(variances.sum())
    if len(axes) == axes.shape[1] or left <= min(1e-6 * total, 1e-3 * variances[-1]):
        return explained * (total / explained.sum()), False
    varies = explained > 1e-13  # as much as float32's rounding leaves in a constant column
    each = total / max(int(np.count_nonzero(varies)), 1)
    standardised = min(abs(each - 1), abs(each - count / (count - 1))) <= 1e-5
    if scaled and standardised and explained.max() <= each * (1 + SINGLE_TOLERANCE):
        return np.where(varies, each, 0.0), False
    outside = np.maximum(1 - (axes**2).sum(axis=0), 0)
    return explained + left * outside / outside.sum(), True


def _vector(name: str, values: ArrayLike, length: int, each: str) -> Vector:
    vector = _numbers(name, values)
    detail = f"{name} has {vector.size} values. It needs {length}, one for each {each} of components."
    _require(vector.shape == (length,), detail)
    return vector


def _numbers(name: str, values: ArrayLike) -> Matrix:
    try:
        array = np.array(values, dtype=np.float64, order="C")
    except (TypeError, ValueError, OverflowError):
        raise InvalidInput("invalid_parameters", f"{name} must hold numbers only, in rows of one length.") from None
    _require((np.abs(array) < _LARGEST).all(), f"{name} must be finite, and under {_LARGEST:g} in size.")
    return array


def _require(holds: bool | np.bool_, detail: str) -> None:
    if not holds:
        raise InvalidInput("invalid_parameters", detail)
