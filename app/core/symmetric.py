"""Decompositions of a symmetric matrix that has no negative eigenvalue."""

import numpy as np

from app.core.arrays import EPSILON, Matrix, Vector

# A scatter holds each eigenvalue to about ε times the first, so one under this share has fewer than nine digits.
TINY = 1e-7


def eigen(symmetric: Matrix) -> tuple[Vector, Matrix]:
    """Eigenvalues, largest first and 0 below rounding, with their vectors as rows."""
    values, vectors = np.linalg.eigh(symmetric)
    rounding = values[-1] * EPSILON * (len(values) + 16)
    return np.where(values > rounding, values, 0.0)[::-1], vectors.T[::-1]


def factor_of(scatter: Matrix) -> tuple[Matrix, bool]:
    """F with FᵀF = scatter, found at unit diagonal; and whether the columns were too dependent for all its digits."""
    size = np.sqrt(scatter.diagonal())
    divisor = np.where(size > 0, size, 1.0)
    values, vectors = eigen(scatter / divisor / divisor[:, np.newaxis])
    dependent = values[np.count_nonzero(size) - 1] < TINY * values[0]
    return np.sqrt(values)[:, np.newaxis] * vectors * size, bool(dependent)
