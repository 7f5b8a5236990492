"""Decompositions of a symmetric matrix that has no negative eigenvalue."""

from collections.abc import Callable

import numpy as np

from app.core.arrays import EPSILON, Indexes, Matrix, Vector
from app.core.tridiagonal import Tridiagonal

# A scatter holds each eigenvalue to about ε times the first, so one under this share has fewer than nine digits.
TINY = 1e-7
_LARGE = 1500  # from this size, the vectors that are not wanted cost more than loading SciPy


def eigen(symmetric: Matrix) -> tuple[Vector, Callable[[Indexes], Matrix]]:
    """Eigenvalues, largest first and 0 below rounding; and a function from places among them to vectors, as rows."""
    if len(symmetric) >= _LARGE and symmetric.diagonal().any():
        reduced = Tridiagonal(symmetric)
        return _without_rounding(reduced.values()), reduced.vectors
    values, vectors = np.linalg.eigh(symmetric)
    return _without_rounding(values[::-1]), lambda which: vectors.T[::-1][which]


def _without_rounding(values: Vector) -> Vector:
    return np.where(values > values[0] * EPSILON * (len(values) + 16), values, 0.0)


def factor_of(scatter: Matrix) -> tuple[Matrix, bool]:
    """F with FᵀF = scatter, found at unit diagonal; and whether the columns were too dependent for all its digits."""
    size = np.sqrt(scatter.diagonal())
    divisor = np.where(size > 0, size, 1.0)
    values, vectors = eigen(scatter / divisor / divisor[:, np.newaxis])
    dependent = values[np.count_nonzero(size) - 1] < TINY * values[0]
    return np.sqrt(values)[:, np.newaxis] * vectors(np.arange(len(values))) * size, bool(dependent)
