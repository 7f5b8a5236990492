"""From a summary to eigenvalues and axes: by eigendecomposition, or by SVD where eigenvalues are tiny."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from app.core.arrays import EPSILON, Indexes, Matrix, Vector
from app.core.moments import ColumnStats
from app.core.summary import Summary
from app.core.symmetric import eigen, factor_of

Scaling = Literal["standard", "standard_sample", "pareto", "none"]
Rescan = Callable[[Vector, Matrix], Summary]  # (centre, rotation) to the summary of (rows − centre) @ rotation


@dataclass(frozen=True, eq=False)
class Spectrum:
    eigenvalues: Vector  # (min(n − 1, d),): largest first, and 0 where below rounding
    axes: Callable[[int], Matrix]  # the first k, (k, d); computed lazily: O(ndk) for a wide table
    doubtful: bool = False  # the tiny eigenvalues may have lost digits


def scale_of(columns: ColumnStats, scaling: Scaling, indicators: int = 0) -> Vector:
    """(d,): what each centred column is divided by; 1 for a constant column.

    The last `indicators` columns are 0 or 1, and each is divided by the root of its share, as in FAMD (Pagès, 2004).
    """
    scale = np.sqrt(columns.squares / columns.total_weight) if scaling == "standard" else columns.std
    scale = scale ** {"none": 0, "pareto": 0.5}.get(scaling, 1)
    numeric = columns.width - indicators
    scale[numeric:] = np.sqrt(np.abs(columns.mean[numeric:]))
    return np.where(columns.varies, scale, 1.0)


def decompose(summary: Summary, scale: Vector) -> Spectrum:
    """The eigenvalues of the scaled scatter or, for a wide table, of the smaller Gram matrix that shares them."""
    weights = summary.varies / scale
    if summary.is_wide:
        factor = summary.scatter_or_factor * weights
        values, left = eigen(factor @ factor.T)
        return spectrum_of(summary, scale, values, lambda which: left(which) @ factor / np.sqrt(values[which, None]))
    values, vectors = eigen(summary.scatter_or_factor * weights * weights[:, np.newaxis])
    return spectrum_of(summary, scale, values, vectors)


def decompose_carefully(
    summary: Summary, scale: Vector, rough: Spectrum, rescan: Rescan | None, *, center: bool = True
) -> Spectrum:
    """The SVD of a factor of the scatter, which keeps the digits that squaring loses.

    A wide summary holds such a factor. A square one yields it when its columns differ only in size. When they are
    nearly dependent too, `rescan(centre, rotation)` must summarise (rows − centre) @ rotation; rotated onto the rough
    axes, the columns again differ only in size. With the rows gone, the result is marked doubtful.
    """
    weights = summary.varies / scale
    doubtful = False
    if summary.is_wide:
        factor = summary.scatter_or_factor * weights
    elif rescan:
        basis = (rough if center else decompose(summary, scale)).axes(summary.width)
        factor = factor_of(rescan(summary.mean, (basis * weights).T).scatter_or_factor)[0] @ basis
    else:
        factor, doubtful = factor_of(summary.scatter_or_factor * weights * weights[:, np.newaxis])
    if not center:
        factor = np.vstack([np.sqrt(summary.total_weight) * summary.mean / scale, factor])
    _, singular, axes = np.linalg.svd(factor, full_matrices=False)
    values = np.where(singular > singular[0] * 4 * EPSILON * np.sqrt(summary.width + 16), singular**2, 0.0)
    spectrum = spectrum_of(summary if center else summary.about_zero(), scale, values, lambda which: axes[which])
    return replace(spectrum, doubtful=doubtful)


def cell_noise(columns: ColumnStats, scale: Vector) -> Vector:
    """(d,): the most variance that rounding the cells to doubles adds to each scaled column. It grows with the mean."""
    return (columns.mean * columns.varies / scale * EPSILON / 2) ** 2


def spectrum_of(summary: ColumnStats, scale: Vector, values: Vector, axes: Callable[[Indexes], Matrix]) -> Spectrum:
    """From the eigenvalues of the scatter. Those that the rounding of the cells explains become 0."""
    # Rounding adds at most Σw × Σⱼ vⱼ² noiseⱼ to the scatter along a fixed axis v. An axis of a wide table can also
    # align itself with the errors of one row, whose squares sum to Σⱼ noiseⱼ (Marchenko and Pastur's upper edge).
    count, noise = summary.count, cell_noise(summary, scale) * (summary.total_weight / summary.count)
    suspects = np.flatnonzero((values > 0) & (values <= max(count * noise.max(), noise.sum())))
    along = axes(suspects) ** 2 @ noise
    explained = np.maximum(count * along, np.minimum(summary.width * along, noise.sum()))
    eigenvalues = values / summary.degrees_of_freedom
    eigenvalues[suspects[values[suspects] <= explained]] = 0
    order = np.argsort(-eigenvalues, kind="stable")
    return Spectrum(eigenvalues[order], lambda k: axes(order[:k]))
