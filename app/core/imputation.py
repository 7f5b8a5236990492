"""Estimates of missing values: their expectation given the rest of their row, if the rows are normal."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from app.cancellation import check_cancelled
from app.core.arrays import Indexes, Mask, Matrix, Vector
from app.core.pca import PCA
from app.core.summary import Summary

_BATCH_CELLS = 1 << 18  # of the systems that are solved at once
_RIDGES = np.logspace(-3, 3, 25)  # to choose from, in units of a column's variance
_EM_WORK = 3e9  # Σ (a row's missing cells)³ that one round of EM may cost; about a second
_RANK_GROWTH = 1.15  # in a round; it reaches 57 in the last
_MOST_ROUNDS = 30
_TOLERANCE = 3e-3  # the root mean square change of the estimates in a round, in sds


def sample_size(width: int) -> int:
    """How many rows are enough to fit an imputer, or an outlier screen."""
    return min(max(2_000_000 // width, 100), 5_000)


@dataclass(frozen=True, eq=False)
class Imputer(ABC):
    """Works on z = (row − mean) ÷ scale. NaN marks a missing value. The others are never changed."""

    mean: Vector  # (d,)
    scale: Vector  # (d,): 0 for a constant column, which is filled with its mean and predicts nothing

    def fill(self, rows: Matrix) -> Matrix:
        """A copy of the rows, (n, d), with each missing value estimated from its own row."""
        return self._fill(rows, None)[0]

    def fill_for_fit(self, rows: Matrix, weights: Vector | None = None) -> tuple[Matrix, Matrix | None]:
        """Also the scatter that the estimates lack: Σ weight × the conditional covariance of a row's missing cells.

        That is (d, d) and in the columns' units. A wide summary has no room for it, so there it is None, and the
        incomplete rows make up for it themselves: their values are moved a little further from the axes.
        """
        return self._fill(rows, np.ones(len(rows)) if weights is None else weights)

    def _fill(self, rows: Matrix, weights: Vector | None) -> tuple[Matrix, Matrix | None]:
        missing = np.isnan(rows)
        z = rows - self.mean
        z /= np.where(self.scale > 0, self.scale, np.inf)
        z[missing] = 0
        covariance = self._estimate(z, missing, weights)
        is_stretched = weights is not None and covariance is None
        changed = missing | (missing.any(axis=1, keepdims=True) & (self.scale > 0)) if is_stretched else missing
        filled = np.where(changed, z * self.scale + self.mean, rows)
        return filled, None if covariance is None else covariance * self.scale * self.scale[:, np.newaxis]

    @abstractmethod
    def _estimate(self, z: Matrix, missing: Mask, weights: Vector | None) -> Matrix | None:
        """Estimate the missing cells of z, which hold 0, in place. Given weights, return the conditional covariance."""


@dataclass(frozen=True, eq=False)
class _Dense(Imputer):
    """With P = (R + ridge × I)⁻¹, cells m given o have mean −Pₘₘ⁻¹ Pₘₒ zₒ and covariance Pₘₘ⁻¹ − ridge × I."""

    precision: Matrix  # (d, d): P
    ridge: float

    def _estimate(self, z: Matrix, missing: Mask, weights: Vector | None) -> Matrix | None:
        width = z.shape[1]
        products = z @ self.precision
        covariance = None if weights is None else np.diag(-self.ridge * (weights @ missing))
        for rows, columns in _batches(missing):
            cells = columns[:, :, np.newaxis] * width + columns[:, np.newaxis]
            systems, known = self.precision.take(cells), -products[rows, columns][..., np.newaxis]
            if weights is None or covariance is None:
                z[rows, columns] = np.linalg.solve(systems, known)[..., 0]
            else:
                inverses = np.linalg.inv(systems)
                z[rows, columns] = (inverses @ known)[..., 0]
                np.add.at(covariance.reshape(-1), cells.ravel(), (inverses * weights[rows, np.newaxis]).ravel())
        return None if covariance is None else (covariance + covariance.T) / 2


@dataclass(frozen=True, eq=False)
class _LowRank(Imputer):
    """For a covariance of k axes plus equal noise, whose inverse is in proportion to I − UUᵀ.

    Missing cells have mean (I − UₘUₘᵀ)⁻¹ Uₘ Uₒᵀzₒ, which is also Uₘ (I − UₘᵀUₘ)⁻¹ Uₒᵀzₒ. The smaller system is solved.
    """

    factors: Matrix  # (d, k): U, each axis times the root of the share of its variance that is not noise
    residuals: Vector | None = None  # (d,): each column's variance off the axes, if the table is tall
    stretch: Vector | None = None  # (d,), if it is wide: about 1 ÷ √(the share of incomplete rows that have it)

    def _estimate(self, z: Matrix, missing: Mask, weights: Vector | None) -> Matrix | None:
        count = self.factors.shape[1]
        scores = (z @ self.factors)[..., np.newaxis]
        for rows, columns in _batches(missing, count):
            loadings, known = self.factors[columns], scores[rows[:, 0]]
            if columns.shape[1] < count:
                estimates = np.linalg.solve(np.eye(columns.shape[1]) - loadings @ loadings.mT, loadings @ known)
            else:
                estimates = loadings @ np.linalg.solve(np.eye(count) - loadings.mT @ loadings, known)
            z[rows, columns] = estimates[..., 0]
        if weights is not None and self.stretch is not None:
            errors = z - z @ self.factors @ self.factors.T  # 0 in the estimated cells
            z += errors * (self.stretch - 1) * missing.any(axis=1, keepdims=True)
        return None if weights is None or self.residuals is None else np.diag(weights @ missing * self.residuals)


def _batches(missing: Mask, cells_each: int | None = None) -> Iterator[tuple[Indexes, Indexes]]:
    """Rows that miss the same number m of cells, (b, 1), and the columns of those, (b, m). Each costs m by default."""
    counts = np.count_nonzero(missing, axis=1)
    for count in np.unique(counts[counts > 0]):
        rows = np.flatnonzero(counts == count)
        step = max(_BATCH_CELLS // (count * (cells_each or count)), 1)
        for start in range(0, len(rows), step):
            check_cancelled()
            batch = rows[start : start + step]
            yield batch[:, np.newaxis], np.flatnonzero(missing[batch]).reshape(-1, count) % missing.shape[1]


def imputer_of_summary(summary: Summary) -> Imputer:
    """Ridge regression of the missing cells on the row's values, under the whole covariance."""
    size = np.where(summary.varies, np.sqrt(summary.squares), np.inf)
    scaled = summary.scatter_or_factor / size
    values, axes = principal_axes(scaled) if summary.is_wide else np.linalg.eigh(scaled / size[:, np.newaxis])
    ridge = _best_ridge(values, axes, summary.effective_count - 1)
    if summary.is_wide:
        return _LowRank(summary.mean, summary.std, axes * np.sqrt(values / (values + ridge)))
    return _Dense(summary.mean, summary.std, axes / (values + ridge) @ axes.T, ridge)


def imputer_of_pca(pca: PCA) -> Imputer:
    """Probabilistic PCA (Tipping and Bishop, 1999): the variance left out is the same in every other direction."""
    values = pca.explained_variance[pca.explained_variance > 0]
    others = (np.count_nonzero(pca.varies) if pca.center else len(pca.mean)) - len(values)
    noise = (pca.total_variance - values.sum()) / others if others > 0 else values[-1]
    noise = max(noise, 1e-12 * values[0])  # with no noise at all, a row of few values has no single estimate
    return _LowRank(pca.mean, pca.scale, pca.components[: len(values)].T * np.sqrt(np.maximum(1 - noise / values, 0)))


def fit_imputer(
    sample: Matrix, weights: Vector | None = None, *, n_rows: int | None = None, mean: Vector | None = None
) -> Imputer:
    """Fit a covariance to the rows and estimate their missing cells from it, in turn, until the estimates converge.

    That is EM for a tall sample. For a wide one, or where EM would be slow, the covariance has a low rank.
    `n_rows` and `mean` are those of the whole table; the mean fills a column that has no value in the sample.
    """
    count, width = sample.shape
    missing = np.isnan(sample)
    shares = np.full(count, 1 / count) if weights is None else weights / weights.sum()
    origin = np.fmax.reduce(sample)  # a value of each column, so that a constant one becomes exactly 0
    empty = np.isnan(origin)
    origin[empty] = 0 if mean is None else mean[empty]
    present = np.where(empty, 1, shares @ ~missing)
    z = np.where(missing, 0, sample - origin)
    offset = shares @ z / present
    z = np.where(missing, 0, z - offset)
    scale = np.sqrt(shares @ z**2 / present)
    z /= np.where(scale > 0, scale, 1)

    dense = count > width and (missing.sum(axis=1, dtype=float) ** 3).sum() <= _EM_WORK
    # Half of d ÷ n. The larger ridge that would predict best weakens the correlations anew in every round.
    ridge = max(width * float(shares @ shares) / 2, float(_RIDGES[0]))
    known, covariance, units = np.where(missing, np.nan, z), None, np.ones(width)
    imputer: Imputer
    for turn in range(_MOST_ROUNDS):
        centre = shares @ z
        factor = (z - centre) * np.sqrt(shares)[:, np.newaxis]
        if dense:
            total = factor.T @ factor + (0 if covariance is None else covariance)
            imputer = _Dense(centre, units, np.linalg.inv(total + ridge * np.eye(width)), ridge)
        else:
            # The rank grows slowly. Otherwise later axes fit the errors of the first estimates, and so preserve them.
            most = int(_RANK_GROWTH**turn)
            imputer = _LowRank(centre, units, _signal(factor, 1 - missing.mean(), most))
        previous, (z, covariance) = z, imputer.fill_for_fit(known, shares)
        growing = isinstance(imputer, _LowRank) and imputer.factors.shape[1] == most
        if ((z - previous) ** 2).sum() <= _TOLERANCE**2 * missing.sum() and not growing:
            break
    if isinstance(imputer, _LowRank) and (n_rows or count) > width:
        errors = (z - centre) - (z - centre) @ imputer.factors @ imputer.factors.T
        imputer = replace(imputer, residuals=shares @ (errors**2 * ~missing) / present)
    elif isinstance(imputer, _LowRank) and (incomplete := missing.any(axis=1)).any():
        # Residuals are also the smaller for the degrees of freedom that the axes and scores take from fewer cells.
        used = imputer.factors.shape[1] * (count + width) / missing.size
        left = max(1 - used / (1 - missing.mean()), 0.5) / max(1 - used, 0.5)
        imputer = replace(imputer, stretch=np.maximum(left * (~missing[incomplete]).mean(axis=0), 0.05) ** -0.5)
    return replace(imputer, mean=origin + (offset + centre * scale), scale=scale)


def _best_ridge(values: Vector, axes: Matrix, dof: float) -> float:
    """The ridge that best predicts each column from the others, by generalised cross-validation (Golub et al., 1979).

    With P = (R + ridge × I)⁻¹, column j's mean squared residual is (PRP)ⱼⱼ ÷ Pⱼⱼ².
    """
    kept = values[:, np.newaxis] / (values[:, np.newaxis] + _RIDGES)
    squares = axes**2
    errors = (squares @ (kept * (1 - kept)) * _RIDGES / (1 - squares @ kept) ** 2).sum(axis=0)
    spare = dof - kept.sum(axis=0)
    # With about as many predictors as rows, least squares and cross-validation both have their largest variance.
    # So the ridge has a floor there, whose size is empirical.
    allowed = (spare > 0) & (0.3 * (min(dof, len(axes)) / max(dof, len(axes))) ** 2 <= _RIDGES)
    scores = np.divide(errors, spare**2, out=np.full(len(_RIDGES), np.inf), where=allowed)
    return float(_RIDGES[scores.argmin() if allowed.any() else -1])


def _signal(factor: Matrix, present: float, most: int) -> Matrix:
    """(d, k): U for the axes of FᵀF that stand above the noise, by Gavish and Donoho's (2014) threshold."""
    values, axes = principal_axes(factor)
    short, long = sorted((len(factor) - 1, factor.shape[1]))
    ratio = short / long
    median = np.median(np.pad(values, (0, short + 1))[: max(short, 1)])
    threshold = (0.56 * ratio**3 - 0.95 * ratio**2 + 1.82 * ratio + 1.43) ** 2 * median
    count = min(int(np.count_nonzero(values > threshold)), most)
    if not count:
        return axes[:, :0]
    # The estimates hold no noise, so only the share of the cells that are present adds to what is left out.
    noise = max(values[count:].sum() / max(factor.shape[1] - count, 1) / present, 1e-6)
    return np.asarray(axes[:, :count] * np.sqrt(np.maximum(1 - noise / values[:count], 0)))


def principal_axes(factor: Matrix) -> tuple[Vector, Matrix]:
    """The eigenvalues of FᵀF that are above rounding, largest first, and their axes as columns."""
    wide = len(factor) < factor.shape[1]
    values, vectors = np.linalg.eigh(factor @ factor.T if wide else factor.T @ factor)
    kept = np.flatnonzero(values > 1e-10 * values[-1])[::-1]
    return values[kept], factor.T @ (vectors[:, kept] / np.sqrt(values[kept])) if wide else vectors[:, kept]
