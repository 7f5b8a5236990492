"""The one way to fit: from a summary to a PCA."""

from dataclasses import dataclass, replace

import numpy as np

from app.core.arrays import SINGLE_EPSILON, Matrix, Vector
from app.core.decomposition import Rescan, Scaling, decompose, decompose_carefully, scale_of
from app.core.moments import ColumnStats
from app.core.pca import PCA, signs_of
from app.core.selection import DEFAULT_THRESHOLD, Rule, check_rule, count_by_rule, count_by_threshold
from app.core.summary import Summary
from app.core.symmetric import TINY
from app.errors import InvalidInput, counted, remedy

_CHEAP_SVD = 1e9  # rank² × columns; about a second
SINGLE_ROUNDING = 4 * SINGLE_EPSILON  # the share of the first eigenvalue that products in float32 can get wrong


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """How to fit. The first of `n_components`, `selection` and `variance_threshold` that is set decides the count."""

    n_components: int | None = None
    selection: Rule | None = None
    variance_threshold: float | None = None
    scaling: Scaling = "standard"
    whiten: bool = False
    center: bool = True  # if not, the axes pass through 0 and `scaling` is ignored
    indicators: int = 0  # the last so many columns are 0 or 1, one for each level of a categorical column
    variables: int = 0  # how many categorical columns those come from
    single: bool = False  # the rows were multiplied in float32

    def scale_of(self, columns: ColumnStats) -> Vector:
        return scale_of(columns, self.scaling, self.indicators) if self.center else np.ones(columns.width)


@dataclass(frozen=True)
class Fit:
    pca: PCA
    doubtful: bool  # the smallest kept eigenvalues may have lost digits, because the rows could not be read again
    accuracy: float | None = None  # the eigenvalues' relative error, if the truncated solver stopped short of its aim
    passes: int = 0  # that the truncated solver made over the rows


def fit(summary: Summary, recipe: Recipe, rescan: Rescan | None = None) -> Fit:
    """Decompose the summary. `rescan` reads the rows again, and is called only if a kept eigenvalue is tiny."""
    analysed = summary if recipe.center else summary.about_zero()
    check_usable(analysed)
    check_count(analysed, recipe)
    if recipe.selection and not recipe.n_components:
        check_rule(recipe.selection, summary.effective_count, int(analysed.varies.sum()))
    scale = recipe.scale_of(analysed)
    variances = (analysed.std / scale)[analysed.varies] ** 2

    spectrum = decompose(analysed, scale)
    # `decompose` resolves eigenvalues only to ε·λ₁, and Q's limit and the rules read the smallest too.
    ill_conditioned = max(variances.min(), spectrum.eigenvalues[: len(variances)][-1]) < TINY * spectrum.eigenvalues[0]
    if recipe.single:
        floor = single_rounding(summary, scale, spectrum.eigenvalues[0])
        spectrum = replace(spectrum, eigenvalues=np.where(spectrum.eigenvalues > floor, spectrum.eigenvalues, 0.0))
    elif ill_conditioned and len(summary.scatter_or_factor) ** 2 * summary.width <= _CHEAP_SVD:
        spectrum = replace(decompose_carefully(summary, scale, spectrum, None, center=recipe.center), doubtful=False)
    count = _count_to_keep(spectrum.eigenvalues, variances, summary, recipe)
    if spectrum.eigenvalues[count - 1] < TINY * spectrum.eigenvalues[0] and not recipe.single:
        spectrum = decompose_carefully(summary, scale, spectrum, rescan, center=recipe.center)
        count = _count_to_keep(spectrum.eigenvalues, variances, summary, recipe)

    axes = _polished(spectrum.axes(count), spectrum.eigenvalues[:count], analysed, scale)
    return Fit(assemble(analysed, recipe, axes, spectrum.eigenvalues), spectrum.doubtful)


def assemble(
    columns: ColumnStats, recipe: Recipe, axes: Matrix, eigenvalues: Vector, total: float | None = None
) -> PCA:
    """The PCA with these axes, (k, d), whichever solver found them."""
    if recipe.whiten and len(axes) > (rank := np.count_nonzero(eigenvalues)):
        detail = f"Cannot whiten: component {rank + 1} has no variance."
        remedies = [remedy(f"Keep {rank}", n_components=rank), remedy("Do not whiten", whiten=False)]
        raise InvalidInput("cannot_whiten", detail, remedies=remedies)
    return PCA(
        n_samples=columns.count,
        whiten=recipe.whiten,
        mean=columns.mean,
        mean_remainder=columns.mean_remainder,
        scale=recipe.scale_of(columns),
        std=columns.std,
        components=np.ascontiguousarray(axes * signs_of(axes)[:, np.newaxis]) + 0.0,  # adding 0 turns −0 into 0
        eigenvalues=eigenvalues,
        center=recipe.center,
        n_effective=None if columns.weight_sum is None else columns.effective_count,
        total=total,
    )


def single_rounding(centred: ColumnStats, scale: Vector, first: float) -> float:
    """What float32 products can add to an eigenvalue. They are of centred rows, so an uncentred mean adds nothing."""
    return SINGLE_ROUNDING * min(first, float(((centred.std / scale) ** 2).sum()))


def _count_to_keep(eigenvalues: Vector, variances: Vector, summary: Summary, recipe: Recipe) -> int:
    if recipe.n_components:
        return recipe.n_components
    if recipe.selection:
        return count_by_rule(recipe.selection, eigenvalues, variances, summary.effective_count, recipe.variables)
    return count_by_threshold(eigenvalues, recipe.variance_threshold or DEFAULT_THRESHOLD)


def _polished(axes: Matrix, eigenvalues: Vector, summary: Summary, scale: Vector) -> Matrix:
    """An axis is good to ε, which can be all of a small column's entry. Such entries are found anew, as Cv ÷ λ."""
    weights = summary.varies / scale
    slight = summary.std * weights * np.sqrt(eigenvalues[0]) < 1e-3 * eigenvalues[:, np.newaxis]
    slight[eigenvalues < TINY**2 * eigenvalues[0]] = False  # Cv ÷ λ amplifies rounding by λ₁ ÷ λ
    if (columns := slight.any(axis=0)).any():
        images = summary.times(axes * weights, columns) * weights[columns] / summary.degrees_of_freedom
        axes[:, columns] = np.divide(images, eigenvalues[:, np.newaxis], out=axes[:, columns], where=slight[:, columns])
    return axes


def check_usable(summary: ColumnStats) -> None:
    """Refuse a summary that has nothing to decompose, or that doubles cannot hold."""
    if summary.count < 2:
        raise InvalidInput("too_few_rows", "PCA needs at least 2 rows, and the table has only 1.")
    if summary.weight_squares is not None and not 1e-200 < summary.weight_squares < 1e200:
        raise InvalidInput(
            "invalid_weight", "The weights are too large or too small to square. Scale them nearer to 1."
        )
    if summary.effective_count < 1 + 1e-6:
        raise InvalidInput("too_few_rows", "PCA needs at least 2 rows, and one has all the weight.")
    if not (np.isfinite(summary.squares.sum()) and np.isfinite(summary.mean).all()):
        raise InvalidInput("overflow", "The values are so large that their squares overflow. Use larger units.")
    small = np.flatnonzero(np.abs(summary.mean) + np.sqrt(summary.squares) < 1e-140)
    products = summary.scatter_or_factor[:, small] if isinstance(summary, Summary) else summary.squares[small]
    not_all_zero = np.vstack([summary.origin[small], summary.offset[small], products]).any(axis=0)
    if not_all_zero.any():
        detail = f"The values of analysed column {small[not_all_zero][0] + 1} are so small that their squares vanish."
        raise InvalidInput("underflow", f"{detail} Use smaller units.")
    if not summary.varies.any():
        raise InvalidInput("no_variance", "Every column is constant, so there is no variance.")


def check_count(summary: ColumnStats, recipe: Recipe) -> None:
    n_components, most = recipe.n_components, min(summary.count - recipe.center, summary.width)
    if n_components and n_components > most:
        shape = f"{summary.count} rows and {counted(summary.width, 'column')}"
        detail = f"n_components is {n_components}, but {shape} give at most {most}."
        raise InvalidInput("too_many_components", detail, remedies=[remedy(f"Keep {most}", n_components=most)])
