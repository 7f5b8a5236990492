"""The one way to fit: from a summary to a PCA."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from app.core.arrays import Matrix, Vector
from app.core.decomposition import TINY, Scaling, decompose, decompose_carefully, scale_of
from app.core.pca import PCA, signs_of
from app.core.selection import DEFAULT_THRESHOLD, Rule, count_by_rule, count_by_threshold
from app.core.summary import Summary
from app.errors import InvalidInput, counted


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """How to fit. The first of `n_components`, `selection` and `variance_threshold` that is set decides the count."""

    n_components: int | None = None
    selection: Rule | None = None
    variance_threshold: float | None = None
    scaling: Scaling = "standard"
    whiten: bool = False


@dataclass(frozen=True)
class Fit:
    pca: PCA
    doubtful: bool  # the smallest kept eigenvalues may have lost digits, because the rows could not be read again


def fit(summary: Summary, recipe: Recipe, rescan: Callable[[Vector, Matrix], Summary] | None = None) -> Fit:
    """Decompose the summary. `rescan` reads the rows again, and is called only if a kept eigenvalue is tiny."""
    _check_usable(summary, recipe)
    scale = scale_of(summary, recipe.scaling)
    deviation = np.sqrt(summary.squares / (summary.count - 1)) * summary.varies
    variances = (deviation / scale)[summary.varies] ** 2

    spectrum = decompose(summary, scale)
    count = _count_to_keep(spectrum.eigenvalues, variances, summary.count, recipe)
    if spectrum.eigenvalues[count - 1] < TINY * spectrum.eigenvalues[0]:
        spectrum = decompose_carefully(summary, scale, spectrum, rescan)
        count = _count_to_keep(spectrum.eigenvalues, variances, summary.count, recipe)

    if recipe.whiten and count > (rank := np.count_nonzero(spectrum.eigenvalues)):
        detail = f"Cannot whiten: component {rank + 1} has no variance. Send n_components={rank}, or whiten=false."
        raise InvalidInput("cannot_whiten", detail)
    axes = spectrum.axes(count)
    pca = PCA(
        n_samples=summary.count,
        whiten=recipe.whiten,
        mean=summary.mean,
        mean_remainder=(summary.origin - summary.mean) + summary.offset,
        scale=scale,
        deviation=deviation,
        components=np.ascontiguousarray(axes * signs_of(axes)[:, np.newaxis]) + 0.0,  # adding 0 turns −0 into 0
        eigenvalues=spectrum.eigenvalues,
    )
    return Fit(pca, spectrum.doubtful)


def _count_to_keep(eigenvalues: Vector, variances: Vector, n_samples: int, recipe: Recipe) -> int:
    if recipe.n_components:
        return recipe.n_components
    if recipe.selection:
        return count_by_rule(recipe.selection, eigenvalues, variances, n_samples)
    return count_by_threshold(eigenvalues, recipe.variance_threshold or DEFAULT_THRESHOLD)


def _check_usable(summary: Summary, recipe: Recipe) -> None:
    if summary.count < 2:
        raise InvalidInput("too_few_rows", "PCA needs at least 2 rows, and the table has only 1. Send more rows.")
    if not (np.isfinite(summary.squares.sum()) and np.isfinite(summary.mean).all()):
        raise InvalidInput("overflow", "The values are so large that their squares overflow. Send larger units.")
    size = np.abs(summary.origin) + np.abs(summary.offset) + np.sqrt(summary.squares)
    if ((size > 0) & (size < 1e-140)).any():
        raise InvalidInput("underflow", "A column's values are so small that their squares vanish. Send smaller units.")
    if not summary.varies.any():
        raise InvalidInput("no_variance", "Every column is constant, so there is no variance. Send rows that differ.")
    most = min(summary.count - 1, summary.width)
    if recipe.n_components and recipe.n_components > most:
        shape = f"{summary.count} rows and {counted(summary.width, 'column')}"
        detail = f"n_components is {recipe.n_components}, but {shape} give at most {most}. Ask for {most} or fewer."
        raise InvalidInput("too_many_components", detail)
