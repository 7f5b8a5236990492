"""A fitted PCA, and what it does to rows."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from app.core.arrays import Mask, Matrix, Vector


@dataclass(frozen=True, eq=False)
class PCA:
    n_samples: int
    whiten: bool
    mean: Vector  # (d,)
    mean_remainder: Vector  # (d,): what rounding took from the mean; it matters when the values dwarf their spread
    scale: Vector  # (d,)
    deviation: Vector  # (d,): each column's sd over n − 1, in its own units; 0 for a constant column
    components: Matrix  # (k, d): orthonormal rows
    eigenvalues: Vector  # (min(n − 1, d),): of every component, kept or not

    def __post_init__(self) -> None:
        count, width = self.components.shape
        if any(vector.shape != (width,) for vector in (self.mean, self.mean_remainder, self.scale, self.deviation)):
            raise ValueError("mean, mean_remainder, scale and deviation need one value for each column")
        if self.eigenvalues.shape != (min(self.n_samples - 1, width),) or not 1 <= count <= len(self.eigenvalues):
            raise ValueError("there must be min(rows − 1, columns) eigenvalues, and no more components than that")

    @property
    def n_components(self) -> int:
        return len(self.components)

    @property
    def varies(self) -> Mask:
        return self.deviation > 0

    @property
    def explained_variance(self) -> Vector:
        return self.eigenvalues[: self.n_components]

    @property
    def total_variance(self) -> float:
        return float(self.eigenvalues.sum())

    @property
    def ratios(self) -> Vector:
        """Every component's share of the variance, kept or not."""
        return self.eigenvalues / self.total_variance

    @property
    def cumulative_ratios(self) -> Vector:
        running = np.cumsum(self.eigenvalues)
        return running / float(running[-1])

    @property
    def retained_ratio(self) -> float:
        return float(self.cumulative_ratios[self.n_components - 1])

    @property
    def singular_values(self) -> Vector:
        return np.sqrt(self.eigenvalues * (self.n_samples - 1))

    def standardise(self, rows: Matrix) -> Matrix:
        return (rows - self.mean - self.mean_remainder) / self.scale

    def transform(self, rows: Matrix, n_components: int | None = None) -> Matrix:
        """(n, d) to (n, k): (rows − mean) / scale @ componentsᵀ, over each score's sd if whitened."""
        projection, bias = self._projection
        scores = (rows - self.mean) @ projection[:, :n_components]
        scores -= bias[:n_components]
        return scores

    def inverse_transform(self, scores: Matrix) -> Matrix:
        """(n, j) to (n, d), from the first j ≤ k scores."""
        count = scores.shape[1]
        return (scores * self._score_units[:count]) @ self.components[:count] * self.scale + self.mean

    def reconstruct(self, rows: Matrix, n_components: int | None = None) -> Matrix:
        return self.inverse_transform(self.transform(rows, n_components))

    @cached_property
    def _score_units(self) -> Vector:
        return np.sqrt(self.explained_variance) if self.whiten else np.ones(self.n_components)

    @cached_property
    def _projection(self) -> tuple[Matrix, Vector]:
        projection = (self.components / self.scale).T / self._score_units
        return projection, self.mean_remainder @ projection


def component_names(count: int, prefix: str = "PC") -> list[str]:
    return [f"{prefix}{number}" for number in range(1, count + 1)]


def signs_of(axes: Matrix) -> Vector:
    """(k,): the signs that make each row's largest entry positive. Among near ties the first decides."""
    size = np.abs(axes)
    leading = (size >= size.max(axis=1, keepdims=True) - 1e-9).argmax(axis=1)
    return np.where(axes[np.arange(len(axes)), leading] < 0, -1.0, 1.0)
