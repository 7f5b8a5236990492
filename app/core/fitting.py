"""The one way to fit: from a summary to a PCA."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from app.core.arrays import Matrix, Vector
from app.core.decomposition import TINY, Scaling, decompose, decompose_carefully, scale_of
from app.core.pca import PCA, signs_of
from app.core.selection import DEFAULT_THRESHOLD, Rule, count_by_rule, count_by_threshold
from app.core.summary import Summary
from app.errors import InvalidInput, counted

_CHEAP_SVD = 1e9  # rank² × columns; about a second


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
    check_usable(summary)
    _check_count(summary, recipe.n_components)
    scale = scale_of(summary, recipe.scaling)
    variances = (summary.deviation / scale)[summary.varies] ** 2

    spectrum = decompose(summary, scale)
    # Beside a far larger column, the quick way takes a small one for rounding. Q's limit and the rules need it.
    dwarfed = max(variances.min(), spectrum.eigenvalues[: len(variances)][-1]) < TINY * spectrum.eigenvalues[0]
    if dwarfed and len(summary.spread) ** 2 * summary.width <= _CHEAP_SVD:
        spectrum = replace(decompose_carefully(summary, scale, spectrum, None), doubtful=False)
    count = _count_to_keep(spectrum.eigenvalues, variances, summary.count, recipe)
    if spectrum.eigenvalues[count - 1] < TINY * spectrum.eigenvalues[0]:
        spectrum = decompose_carefully(summary, scale, spectrum, rescan)
        count = _count_to_keep(spectrum.eigenvalues, variances, summary.count, recipe)

    if recipe.whiten and count > (rank := np.count_nonzero(spectrum.eigenvalues)):
        detail = f"Cannot whiten: component {rank + 1} has no variance. Send n_components={rank}, or whiten=false."
        raise InvalidInput("cannot_whiten", detail)
    axes = _polished(spectrum.axes(count), spectrum.eigenvalues[:count], summary, scale)
    pca = PCA(
        n_samples=summary.count,
        whiten=recipe.whiten,
        mean=summary.mean,
        mean_remainder=summary.mean_remainder,
        scale=scale,
        deviation=summary.deviation,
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


def _polished(axes: Matrix, eigenvalues: Vector, summary: Summary, scale: Vector) -> Matrix:
    """An axis is good to ε, which can be all of a small column's entry. Such entries are found anew, as Cv ÷ λ."""
    weights = summary.varies / scale
    slight = summary.deviation * weights * np.sqrt(eigenvalues[0]) < 1e-3 * eigenvalues[:, np.newaxis]
    slight[eigenvalues < TINY**2 * eigenvalues[0]] = False  # so rough that mending one would skew it to the rest
    if (columns := slight.any(axis=0)).any():
        images = summary.times(axes * weights, columns) * weights[columns] / (summary.count - 1)
        axes[:, columns] = np.divide(images, eigenvalues[:, np.newaxis], out=axes[:, columns], where=slight[:, columns])
    return axes


def check_usable(summary: Summary) -> None:
    """Refuse a summary that has nothing to decompose, or that doubles cannot hold."""
    if summary.count < 2:
        raise InvalidInput("too_few_rows", "PCA needs at least 2 rows, and the table has only 1. Send more rows.")
    if not (np.isfinite(summary.squares.sum()) and np.isfinite(summary.mean).all()):
        raise InvalidInput("overflow", "The values are so large that their squares overflow. Send larger units.")
    small = np.flatnonzero(np.abs(summary.mean) + np.sqrt(summary.squares) < 1e-140)
    not_all_zero = np.vstack([summary.origin[small], summary.offset[small], summary.spread[:, small]]).any(axis=0)
    if not_all_zero.any():
        detail = f"The values of analysed column {small[not_all_zero][0] + 1} are so small that their squares vanish."
        raise InvalidInput("underflow", f"{detail} Send smaller units.")
    if not summary.varies.any():
        raise InvalidInput("no_variance", "Every column is constant, so there is no variance. Send rows that differ.")


def _check_count(summary: Summary, n_components: int | None) -> None:
    most = min(summary.count - 1, summary.width)
    if n_components and n_components > most:
        shape = f"{summary.count} rows and {counted(summary.width, 'column')}"
        detail = f"n_components is {n_components}, but {shape} give at most {most}. Ask for {most} or fewer."
        raise InvalidInput("too_many_components", detail)
