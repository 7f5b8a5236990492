"""From a summary to eigenvalues and axes: a quick way, and a careful one for tiny eigenvalues."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from app.core.arrays import EPSILON, Indexes, Matrix, Vector
from app.core.summary import Summary

Scaling = Literal["standard", "standard_sample", "pareto", "none"]

# A scatter holds each eigenvalue to about ε times the first, so one under this share has fewer than nine digits.
TINY = 1e-7


@dataclass(frozen=True, eq=False)
class Spectrum:
    eigenvalues: Vector  # (min(n − 1, d),): largest first, and 0 where below rounding
    axes: Callable[[int], Matrix]  # the first k, (k, d); a wide table's are too dear to compute unasked
    doubtful: bool = False  # the tiny eigenvalues may have lost digits


def scale_of(summary: Summary, scaling: Scaling) -> Vector:
    """(d,): what each centred column is divided by; 1 for a constant column."""
    if scaling == "none":
        return np.ones(summary.width)
    deviation = np.sqrt(summary.squares / (summary.count - (scaling != "standard")))
    return np.where(summary.varies, np.sqrt(deviation) if scaling == "pareto" else deviation, 1.0)


def decompose(summary: Summary, scale: Vector) -> Spectrum:
    """The eigenvalues of the scaled scatter or, for a wide table, of the smaller Gram matrix that shares them."""
    weights = summary.varies / scale
    if summary.is_wide:
        factor = summary.spread * weights
        values, left = _eigen(factor @ factor.T)
        return _spectrum(summary, scale, values, lambda which: left[which] @ factor / np.sqrt(values[which, None]))
    values, vectors = _eigen(summary.spread * weights * weights[:, np.newaxis])
    return _spectrum(summary, scale, values, lambda which: vectors[which])


def decompose_carefully(
    summary: Summary, scale: Vector, quick: Spectrum, rescan: Callable[[Vector, Matrix], Summary] | None
) -> Spectrum:
    """The SVD of a factor of the scatter, which keeps the digits that squaring loses.

    A wide summary holds such a factor. A square one yields it when its columns differ only in size. When they are
    nearly dependent too, `rescan(centre, rotation)` must summarise (rows − centre) @ rotation; rotated onto the quick
    axes, the columns again differ only in size. With the rows gone, the result is marked doubtful.
    """
    weights = summary.varies / scale
    doubtful = False
    if summary.is_wide:
        factor = summary.spread * weights
    elif rescan:
        basis = quick.axes(summary.width)
        factor = _factor(rescan(summary.mean, (basis * weights).T).spread)[0] @ basis
    else:
        factor, doubtful = _factor(summary.spread * weights * weights[:, np.newaxis])
    _, singular, axes = np.linalg.svd(factor, full_matrices=False)
    values = np.where(singular > singular[0] * 4 * EPSILON * np.sqrt(summary.width + 16), singular**2, 0.0)
    return replace(_spectrum(summary, scale, values, lambda which: axes[which]), doubtful=doubtful)


def cell_noise(summary: Summary, scale: Vector) -> Vector:
    """(d,): the most variance that rounding the cells to doubles adds to each scaled column. It grows with the mean."""
    return (summary.mean * summary.varies / scale * EPSILON / 2) ** 2


def _spectrum(summary: Summary, scale: Vector, values: Vector, axes: Callable[[Indexes], Matrix]) -> Spectrum:
    """From the eigenvalues of the scatter. Those that the rounding of the cells explains become 0."""
    count, noise = summary.count, cell_noise(summary, scale)
    suspects = np.flatnonzero((values > 0) & (values <= max(count * noise.max(), noise.sum())))
    along = axes(suspects) ** 2 @ noise
    # Noise gathers over the rows; in a wide table an axis can also gather that of all the columns.
    explained = np.maximum(count * along, np.minimum(summary.width * along, noise.sum()))
    eigenvalues = values / (count - 1)
    eigenvalues[suspects[values[suspects] <= explained]] = 0
    order = np.argsort(-eigenvalues, kind="stable")
    return Spectrum(eigenvalues[order], lambda k: axes(order[:k]))


def _eigen(symmetric: Matrix) -> tuple[Vector, Matrix]:
    """Eigenvalues, largest first and 0 below rounding, with their vectors as rows."""
    values, vectors = np.linalg.eigh(symmetric)
    rounding = values[-1] * EPSILON * (len(values) + 16)
    return np.where(values > rounding, values, 0.0)[::-1], vectors.T[::-1]


def _factor(scatter: Matrix) -> tuple[Matrix, bool]:
    """F with FᵀF = scatter, found at unit diagonal; and whether the columns were too dependent for all its digits."""
    size = np.sqrt(scatter.diagonal())
    divisor = np.where(size > 0, size, 1.0)
    values, vectors = _eigen(scatter / divisor / divisor[:, np.newaxis])
    dependent = values[np.count_nonzero(size) - 1] < TINY * values[0]
    return np.sqrt(values)[:, np.newaxis] * vectors * size, bool(dependent)
