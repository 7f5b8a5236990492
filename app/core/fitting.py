"""The one way to fit: from a summary to a PCA, by eigendecomposition, or by SVD where eigenvalues are tiny."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from app.core.arrays import EPSILON, SINGLE_EPSILON, Indexes, Matrix, Vector
from app.core.pca import PCA, signs_of
from app.core.selection import DEFAULT_THRESHOLD, Rule, check_rule, count_by_rule, count_by_threshold
from app.core.summary import ColumnStats, Summary
from app.core.symmetric import TINY, eigen, factor_of
from app.errors import InvalidInput, counted, remedy

Scaling = Literal["standard", "standard_sample", "pareto", "none"]
Rescan = Callable[[Vector, Matrix], Summary]  # (centre, rotation) to the summary of (rows − centre) @ rotation
_CHEAP_SVD = 1e9  # rank² × columns; about a second
SINGLE_ROUNDING = 4 * SINGLE_EPSILON  # the share of the first eigenvalue that products in float32 can get wrong


@dataclass(frozen=True, eq=False)
class Spectrum:
    eigenvalues: Vector  # (min(n − 1, d),): largest first, and 0 where below rounding
    axes: Callable[[int], Matrix]  # the first k, (k, d); computed lazily: O(ndk) for a wide table
    doubtful: bool = False  # the tiny eigenvalues may have lost digits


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
        """(d,): what each column is divided by. An indicator's is the root of its share, as in FAMD (Pagès, 2004)."""
        scale = np.sqrt(columns.squares / columns.total_weight) if self.scaling == "standard" else columns.std
        scale = scale ** {"none": 0, "pareto": 0.5}.get(self.scaling, 1)
        numeric = columns.width - self.indicators
        scale[numeric:] = np.sqrt(np.abs(columns.mean[numeric:]))
        return np.where(columns.varies & self.center, scale, 1.0)


@dataclass(frozen=True)
class Fit:
    pca: PCA
    doubtful: bool  # the smallest kept eigenvalues may have lost digits, because the rows could not be read again
    accuracy: float | None = None  # the eigenvalues' relative error, if the truncated solver stopped short of its aim
    passes: int = 0  # that the truncated solver made over the rows


def fit(summary: Summary, recipe: Recipe, rescan: Rescan | None = None) -> Fit:
    """Decompose the summary. `rescan` reads the rows again, and is called only if a kept eigenvalue is tiny."""
    analysed = summary if recipe.center else summary.about_zero()
    check_usable(analysed, recipe)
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


def check_usable(summary: ColumnStats, recipe: Recipe | None = None) -> None:
    """Refuse a summary that has nothing to decompose, that doubles cannot hold, or that is too small for the recipe."""
    if summary.count < 2:
        raise InvalidInput("too_few_rows", "PCA needs at least 2 rows, and the table has only 1.")
    if summary.weight_squares is not None and not 1e-200 < summary.weight_squares < 1e200:
        raise InvalidInput("invalid_weight", "The weights are too large or small to square. Scale them nearer to 1.")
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
    if recipe and (recipe.n_components or 0) > (most := min(summary.count - recipe.center, summary.width)):
        shape = f"{summary.count} rows and {counted(summary.width, 'column')}"
        detail = f"n_components is {recipe.n_components}, but {shape} give at most {most}."
        raise InvalidInput("too_many_components", detail, remedies=[remedy(f"Keep {most}", n_components=most)])
