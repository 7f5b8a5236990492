"""A PCA that came from elsewhere: building one from its parameters, and checking one against its summary."""

from collections.abc import Iterator
from itertools import chain

import numpy as np
from numpy.typing import ArrayLike

from app.core.arrays import EPSILON, Matrix, Vector
from app.core.fitting import SINGLE_ROUNDING, Recipe, cell_noise, check_usable, decompose
from app.core.pca import PCA, signs_of
from app.core.regression import Regression, regress
from app.core.summary import Summary
from app.errors import InvalidInput

Checks = Iterator[tuple[bool | np.bool_, str]]  # whether each rule holds, and what is wrong if not

_LARGEST = 1e100  # so that no product of three members overflows
_TOLERANCE = 1e-7  # far above what another machine's rounding explains
SINGLE_TOLERANCE = 1e-4  # the same, for a PCA that was computed in float32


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
    _require(count <= width, f"components has {count} rows of {width}. Each component must be a row: transpose it.")
    centre = _vector("mean", mean, width, "column")
    divisors = np.ones(width) if scale is None else _vector("scale", scale, width, "column")
    variances = _vector("explained_variance", explained_variance, count, "row")
    total = float(_numbers("total_variance", total_variance))

    _require(count <= n_samples >= 2, f"n_samples is {n_samples}, which is too few rows for {count} components.")
    if count == n_samples and centre.any() and variances[-1] <= SINGLE_TOLERANCE**2 * variances[0]:
        # scikit-learn keeps min(n, d) components, though n centred rows span one fewer. The last is rounding alone.
        axes, variances, count = axes[:-1], variances[:-1], count - 1
    is_centred, kept_variance = count < n_samples, variances.sum()
    _require(is_centred or not centre.any(), f"n_samples is {n_samples}. That gives at most {count - 1} components.")
    _require(divisors.min() > 1 / _LARGEST, "scale must be positive, and 1 for a constant column.")
    _require(variances[0] > 1 / _LARGEST and variances.min() >= 0, "explained_variance must be positive.")
    _require((np.diff(variances) <= 0).all(), "explained_variance must not rise. Sort it, and components with it.")
    detail = "explained_variance has a 0, which cannot be whitened. Leave that component out."
    _require(variances[-1] > 1 / _LARGEST or not whiten, detail)
    detail = f"total_variance is {total:.6g}, less than the sum of explained_variance, {kept_variance:.6g}."
    _require(kept_variance <= total * (1 + SINGLE_TOLERANCE), f"{detail} It must sum all scaled columns' variances.")
    error = np.abs(axes @ axes.T - np.eye(count)).max()
    detail = f"components must be orthonormal, but the products of its rows are off by {error:.1g}."
    _require(error <= SINGLE_TOLERANCE, f"{detail} It needs rows of length 1, not loadings, and with all their digits.")

    column_variances, estimated = _column_variances(axes, variances, total, n_samples, scaled=scale is not None)
    std, remainder = np.sqrt(column_variances) * divisors, np.zeros(width)
    return PCA(n_samples, whiten, centre, remainder, divisors, std, axes, variances, is_centred, total=total), estimated


def _column_variances(axes: Matrix, variances: Vector, total: float, count: int, scaled: bool) -> tuple[Vector, bool]:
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


@np.errstate(all="ignore")
def inconsistency(pca: PCA, summary: Summary | None, recipe: Recipe) -> str | None:
    """The first thing found wrong, or None. Without a summary, the PCA can only be checked against itself."""
    checks = _partial_checks(pca) if summary is None else _summary_checks(pca, summary, recipe)
    tolerance = SINGLE_TOLERANCE if summary is None else _TOLERANCE
    return next((fault for holds, fault in chain(_own_checks(pca, tolerance), checks) if not holds), None)


@np.errstate(all="ignore")
def regression_inconsistency(regression: Regression, pca: PCA, joint: Summary) -> str | None:
    """The outputs that each score, at one sd, and the intercepts give must be those that the summary gives."""
    if not (joint.varies[len(pca.mean) :].all() and _is_scatter(joint)):
        return "spread gives the target no usable variance"
    sds = np.ones(pca.n_components) if pca.whiten else np.sqrt(pca.explained_variance)
    both = regression, regress(joint, pca, has_classes=regression.has_classes)
    sent, expected = (np.vstack([each.coefficients * sds[:, np.newaxis], each.intercepts]) for each in both)
    margin = SINGLE_TOLERANCE * np.abs(expected).max()
    return None if _near(sent, expected, margin) else "coefficients do not follow from spread"


def _own_checks(pca: PCA, tolerance: float) -> Checks:
    axes = pca.components
    yield pca.eigenvalues[0] > 0 and (np.diff(pca.eigenvalues, append=0) <= 0).all(), "eigenvalues are not in order"
    yield pca.explained_variance.all() or not pca.whiten, "a whitened component has no variance"
    yield _near(axes @ axes.T, np.eye(len(axes)), tolerance), "components are not orthonormal"
    if pca.rotation is not None:
        yield pca.explained_variance.all(), "a rotated component has no variance"
        yield _near((pca.rotation**2).sum(axis=0), 1, _TOLERANCE), "rotation does not give scores of variance 1"
        yield np.linalg.matrix_rank(pca.rotation) == pca.n_components, "rotation cannot be undone"


def _partial_checks(pca: PCA) -> Checks:
    """The parameters may have been through float32."""
    yield pca.is_partial, "there is neither a summary nor a total variance"
    yield 1 < pca.effective_count <= pca.n_samples * (1 + _TOLERANCE), "the effective count does not fit n_samples"
    yield _near(pca.mean_remainder, 0, EPSILON * np.abs(pca.mean)), "mean does not fit mean_remainder"
    yield pca.center or not pca.mean.any(), "mean does not fit center"
    yield (pca.scale > 0).all() and np.isfinite(1 / pca.scale).all(), "scale is not positive"
    total, margin = pca.total_variance, SINGLE_TOLERANCE * pca.total_variance
    yield pca.eigenvalues.sum() <= total + margin < np.inf, "eigenvalues exceed the total variance"
    adds_up = _near(((pca.std / pca.scale) ** 2).sum(), total, margin)
    yield adds_up and (pca.std >= 0).all(), "deviation does not add up to the total variance"


def _summary_checks(pca: PCA, centred: Summary, recipe: Recipe) -> Checks:
    """A check may rely on those before it."""
    yield not pca.is_partial and pca.center == recipe.center, "eigenvalues are not of the kind that the options give"
    count, squares, fault = centred.count, centred.weight_squares, "the sums of the weights do not fit the count"
    yield (centred.weight_sum is None) == (squares is None), fault
    yield centred.total_weight > 0 and (squares is None or squares > 0), fault
    yield centred.effective_count <= count * (1 + _TOLERANCE), fault
    yield _near(pca.effective_count, centred.effective_count, _TOLERANCE * count), fault
    summary = centred if recipe.center else centred.about_zero()
    try:
        check_usable(summary)
    except InvalidInput:
        yield False, "spread gives no usable variances"
    yield _is_scatter(centred), "spread is not a scatter matrix"
    same_remainder = _near(pca.mean_remainder, summary.mean_remainder, 4 * EPSILON * np.abs(summary.offset))
    yield np.array_equal(pca.mean, summary.mean) and same_remainder, "mean does not follow from origin and offset"
    scale = recipe.scale_of(summary)
    same_scale = np.allclose([pca.scale, pca.std], [scale, summary.std], rtol=_TOLERANCE, atol=0)
    yield same_scale, "scale and deviation do not follow from spread"

    values, expected = pca.eigenvalues, decompose(summary, scale).eigenvalues
    fault = "eigenvalues are not those of spread"
    # Another machine may disagree on whether an eigenvalue near the rounding of the cells is 0.
    margin = (_TOLERANCE + recipe.single * SINGLE_ROUNDING) * expected[0] + 2 * cell_noise(summary, scale).sum()
    yield _near(values, expected, margin) and ((values == 0) | (values / values[0] > EPSILON**2)).all(), fault
    yield _near(values.sum(), ((summary.std / scale) ** 2).sum(), margin * len(expected)), fault

    axes, weights = pca.components, summary.varies / scale
    yield (signs_of(axes) > 0).all(), "a component has the wrong sign"
    images = summary.times(axes * weights) * weights / summary.degrees_of_freedom
    yield _near(images.T, axes.T * pca.explained_variance, margin), "components are not the eigenvectors of spread"


def _is_scatter(summary: Summary) -> bool:
    """Symmetric, with no correlation past 1. Any factor gives such a matrix."""
    if summary.is_wide:
        return True
    matrix, size = summary.scatter_or_factor, np.sqrt(summary.squares)
    bound = np.outer(size, size)
    return _near(matrix, matrix.T, _TOLERANCE * bound) and _near(matrix / 1.001, 0, bound)


def _near(actual: ArrayLike, expected: ArrayLike, margin: ArrayLike) -> bool:
    return bool((np.abs(np.subtract(actual, expected)) <= np.asarray(margin)).all())
