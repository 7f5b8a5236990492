"""A fitted PCA, and what it does to rows."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from app.core.arrays import Mask, Matrix, Rows, SparseRows, Vector, centred_chunks, centred_where_full, rounded_like

_PRODUCT_ROWS = 512  # BLAS repacks the projection for each product, which fewer rows do not repay


@dataclass(frozen=True, eq=False)
class PCA:
    n_samples: int
    whiten: bool
    mean: Vector  # (d,)
    mean_remainder: Vector  # (d,): what rounding took from the mean; it matters when the values dwarf their spread
    scale: Vector  # (d,)
    std: Vector  # (d,): each column's sd over n − 1, in its own units; 0 for a constant column
    components: Matrix  # (k, d): orthonormal rows
    eigenvalues: Vector  # (min(n − 1, d),): of every component, kept or not; only the k kept if `total` is set
    center: bool = True  # if not, the mean is 0, deviations are about 0, and there are min(n, d) eigenvalues
    n_effective: float | None = None  # (Σw)² ÷ Σw², if the rows were weighted
    total: float | None = None  # the sum of all the eigenvalues, where only those kept are known
    rotation: Matrix | None = None  # (k, k): from whitened scores to rotated ones

    def __post_init__(self) -> None:
        count, width = self.components.shape
        if any(vector.shape != (width,) for vector in (self.mean, self.mean_remainder, self.scale, self.std)):
            raise ValueError("mean, mean_remainder, scale and std need one value for each column")
        most = min(self.n_samples - self.center, width)
        if self.eigenvalues.shape != (count if self.is_partial else most,) or not 1 <= count <= most:
            raise ValueError("there must be min(rows − 1, columns) eigenvalues, and no more components than that")

    @property
    def n_components(self) -> int:
        return len(self.components)

    @cached_property
    def names(self) -> list[str]:
        return component_names(self.n_components, "PC" if self.rotation is None else "RC")

    @property
    def unrotated(self) -> "PCA":
        return self if self.rotation is None else self._unrotated

    @property
    def is_partial(self) -> bool:
        return self.total is not None

    @property
    def effective_count(self) -> float:
        return self.n_samples if self.n_effective is None else self.n_effective

    @property
    def varies(self) -> Mask:
        return self.std > 0

    @property
    def explained_variance(self) -> Vector:
        return self.eigenvalues[: self.n_components]

    @property
    def total_variance(self) -> float:
        return float(self.eigenvalues.sum()) if self.total is None else self.total

    @property
    def ratios(self) -> Vector:
        """Each eigenvalue's share of the total variance."""
        return self.eigenvalues / self.total_variance

    @property
    def cumulative_ratios(self) -> Vector:
        running = np.cumsum(self.eigenvalues)
        return running / max(float(running[-1]), self.total or 0)

    @property
    def retained_ratio(self) -> float:
        return float(self.cumulative_ratios[self.n_components - 1])

    @property
    def singular_values(self) -> Vector:
        """Of the centred and scaled rows; if weighted, each times the root of its weight over the mean weight."""
        return np.sqrt(self.eigenvalues * (self.n_samples - self.n_samples / self.effective_count))

    def standardise(self, rows: Rows) -> Matrix:
        return (rows - self.mean - self.mean_remainder) / self.scale

    def transform(
        self, rows: Rows | SparseRows, n_components: int | None = None, *, single: bool = False
    ) -> NDArray[Any]:
        """(n, d) to (n, k): (rows − mean) / scale @ componentsᵀ, over each score's sd if whitened.

        With `single` the scores are float32, and dense rows are multiplied in float32 once they are centred.
        """
        projection, bias = self.projection[:, :n_components], self._bias[:n_components]
        if not isinstance(rows, np.ndarray):
            rows, rest = centred_where_full(rows, self.mean)
            scores = rows @ projection - (rest @ projection + bias)
        elif single and self._single_projection is not None:
            centre = rounded_like(rows, self.mean, single=True)
            projection, rounding_bias = (part[..., :n_components] for part in self._single_projection)
            bias = (bias if centre is self.mean else rounding_bias).astype(np.float32)
            scores = np.empty((len(rows), len(bias)), np.float32)
            for span, chunk in centred_chunks(rows, centre, least=_PRODUCT_ROWS, single=True):
                np.matmul(chunk, projection, out=scores[span])
                scores[span] -= bias
        else:
            scores = (rows - self.mean) @ projection
            scores -= bias
        return np.asarray(scores, np.float32 if single else None)

    def inverse_transform(self, scores: Matrix) -> Matrix:
        """(n, j) to (n, d), from the first j ≤ k scores."""
        if self.rotation is not None:  # with j < k, the whitened scores' expectation given these
            scores = scores @ np.linalg.pinv(self.rotation[:, : scores.shape[1]])
        count = scores.shape[1]
        return (scores * self._score_units[:count]) @ self.components[:count] * self.scale + self.mean

    def reconstruct(self, rows: Rows | SparseRows, n_components: int | None = None) -> Matrix:
        return self.unrotated.inverse_transform(self.unrotated.transform(rows, n_components))

    def squared_cosines(self, rows: Rows) -> Matrix:
        """(n, k): of the angle between each scaled row and each component's axis. 0 for a row at the centre."""
        axes = self.components
        if self.rotation is not None:
            axes = np.linalg.inv(self.rotation) * self._score_units @ axes
            axes = axes / np.linalg.norm(axes, axis=1, keepdims=True)
        scaled = self.standardise(rows) * self.varies
        lengths = np.einsum("ij,ij->i", scaled, scaled)[:, np.newaxis]
        return np.asarray((scaled @ axes.T) ** 2 / np.where(lengths == 0, 1, lengths))

    def contributions(self, rows: Rows | SparseRows) -> Matrix:
        """(n, k): the share of each score's sum of squares in the fit that a row of mean weight accounts for."""
        variances = self.explained_variance / self._score_units**2
        squares = variances * (self.n_samples - self.n_samples / self.effective_count)
        return np.asarray(self.transform(rows) ** 2 / np.where(squares == 0, np.inf, squares))

    @cached_property
    def _unrotated(self) -> "PCA":
        return replace(self, rotation=None)

    @cached_property
    def _score_units(self) -> Vector:
        is_whitened = self.whiten or self.rotation is not None
        return np.sqrt(self.explained_variance) if is_whitened else np.ones(self.n_components)

    @cached_property
    def projection(self) -> Matrix:
        """(d, k): from centred rows to scores."""
        projection = (self.components / self.scale).T / self._score_units
        return projection if self.rotation is None else projection @ self.rotation

    @cached_property
    def _bias(self) -> Vector:
        return self.mean_remainder @ self.projection

    @cached_property
    def _single_projection(self) -> tuple[Matrix, Vector] | None:
        """The projection in float32, and the bias for a mean rounded to float32; None if out of float32's range."""
        sizes = np.concatenate([self.std[self.varies], self.scale, self._score_units])
        if sizes.min() < 1e-15 or sizes.max() > 1e15 or np.abs(self.mean).max() > 1e30:
            return None
        rounding = self.mean - self.mean.astype(np.float32)
        return self.projection.astype(np.float32), rounding @ self.projection + self._bias


def component_names(count: int, prefix: str = "PC") -> list[str]:
    return [f"{prefix}{number}" for number in range(1, count + 1)]


def signs_of(axes: Matrix) -> Vector:
    """(k,): the signs that make each row's largest entry positive. Among near ties the first decides."""
    size = np.abs(axes)
    leading = (size >= size.max(axis=1, keepdims=True) - 1e-9).argmax(axis=1)
    return np.where(axes[np.arange(len(axes)), leading] < 0, -1.0, 1.0)
