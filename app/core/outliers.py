"""A screen for rows that lie far from the rest, which those rows cannot bend.

The columns are scaled by their median and MAD, and the long side of a skewed one is drawn in. The axes are those of the
rows at unit length (spherical PCA; Locantore et al., 1999), so that no row pulls harder than another. A row is flagged
by its distance along the axes or from them, as in ROBPCA (Hubert, Rousseeuw and Vanden Branden, 2005).
"""

from dataclasses import dataclass, replace

import numpy as np

from app.cancellation import check_cancelled
from app.core.arrays import EPSILON, Mask, Matrix, Vector
from app.core.imputation import principal_axes, sample_size
from app.core.summary import Summary
from app.core.symmetric import factor_of

_ALPHA = 1e-4  # the chance that a normal row passes each cut-off
_SUSPECT = 0.01  # the same for the first screen, whose flagged rows are left out of the second
_HEAVY_ALPHA = 0.003  # the same for a row of a table whose tails are heavier than normal
_TAIL = 0.2  # the share of the rows that is taken to show those tails
_ROUNDING = 1e-5  # a scaled distance under this is taken for rounding
_MAD_TO_SD = 1.4826
_MAD_EFFICIENCY = 0.37  # the MAD of n normal values is as steady as the sd of 0.37 n
_FEWEST_ROWS = 5  # with fewer, no row is flagged
_FOLDS = 4
_MOST_AXES = 10
_ROWS_PER_AXIS = 5
_SHARE = 0.9  # of the variance of the unit-length rows, at which the axes stop
_BLUR = 0.5  # the sd of the noise that is added to a column of tied values, in steps between its values
_FAR = 1e100  # scaled values are clipped to this, so that their squares are finite


@dataclass(frozen=True, eq=False)
class Screen:
    """Until its cut-offs are set, it flags nothing."""

    centre: Vector  # (d,)
    scale: Vector  # (d,): infinite for a constant column, which counts for nothing
    skew: Vector  # (d,): Tukey's g, the sd of the logarithm if the column is lognormal
    axes: Matrix  # (d, k)
    score_centre: Vector | float = 0.0  # (k,)
    score_cutoffs: Vector | float = np.inf  # (k,): the half axes of an ellipsoid
    residual_cutoff: float = np.inf

    def scaled(self, rows: Matrix) -> Matrix:
        with np.errstate(over="ignore"):
            z = np.clip((rows - self.centre) / self.scale, -_FAR, _FAR)
        skewed = np.flatnonzero(self.skew)
        long_side = np.maximum(z[:, skewed] * self.skew[skewed], 0)
        z[:, skewed] = np.where(long_side > 0, np.log1p(long_side) / self.skew[skewed], z[:, skewed])
        return z

    def split(self, rows: Matrix) -> tuple[Matrix, Vector]:
        """The rows' scores, (n, k), and their distances from the axes."""
        z = self.scaled(rows)
        scores = z @ self.axes
        z -= scores @ self.axes.T
        return scores, np.sqrt(np.einsum("ij,ij->i", z, z))

    def distances(self, rows: Matrix) -> tuple[Vector, Vector]:
        """Each row's distance along the axes and from them, in units of the cut-offs. NaN if it is incomplete."""
        scores, residuals = self.split(rows)
        along = np.linalg.norm((scores - self.score_centre) / self.score_cutoffs, axis=1)
        return along, residuals / self.residual_cutoff

    def flags(self, rows: Matrix) -> Mask:
        return np.maximum(*self.distances(rows)) > 1


def fit_screen(sample: Matrix) -> Screen:
    """From complete rows, (n, d), of which most are normal. It suits both those rows and others like them."""
    count, width = sample.shape
    if count < _FEWEST_ROWS:
        return Screen(np.zeros(width), np.ones(width), np.zeros(width), np.empty((width, 0)))
    sample = _blur_ties(sample)
    skew = _skew(sample)
    # A cluster of outliers still tilts the axes towards itself, so they are fitted again without the suspects.
    trusted = ~_with_cutoffs(_fit_axes(sample, skew), sample, _SUSPECT).flags(sample)
    screen = _fit_axes(sample[trusted], skew)
    # A row lies nearer to axes that it helped to fit, so the residuals of other rows are found by cross-validation.
    folds, rank = np.random.default_rng(0).permutation(count) % _FOLDS, screen.axes.shape[1]
    held_out = [
        _fit_axes(sample[trusted & (folds != fold)], skew, rank).split(sample[folds == fold])[1]
        for fold in range(_FOLDS)
    ]
    screen = _with_cutoffs(screen, sample, _ALPHA, np.hstack(held_out))
    along, off = map(_end_of_tail, screen.distances(sample))
    return replace(screen, score_cutoffs=screen.score_cutoffs * along, residual_cutoff=screen.residual_cutoff * off)


def _end_of_tail(distances: Vector) -> float:
    """The least cut-off, from 1 up, that is far out in a Pareto tail fitted to the distances below it.

    It climbs through a heavy tail, which thins out as it goes, and stops where far more rows lie ahead than that.
    """
    cutoff = 1.0
    while len(within := distances[distances <= cutoff]) >= _FEWEST_ROWS:
        if not 0 < (start := np.quantile(within, 1 - _TAIL)) < within.max():
            break
        excesses = np.log(within[within > start] / start)
        end = start * (_TAIL / _HEAVY_ALPHA) ** excesses.mean()
        expected = len(excesses) * (start / cutoff) ** (1 / excesses.mean())
        if end <= cutoff or len(distances) - len(within) > 5 * expected + 3:
            break
        cutoff = float(end)
    return cutoff


def _with_cutoffs(screen: Screen, sample: Matrix, alpha: float, held_out: Vector | None = None) -> Screen:
    """Fisher's F stands for χ² here, and Student's t for the normal, because a few rows give only a rough MAD."""
    from scipy.special import fdtri, stdtrit  # SciPy is slow to load, and most requests never need it

    scores, residuals = screen.split(sample)
    rank, degrees_of_freedom = scores.shape[1], _MAD_EFFICIENCY * (len(sample) - 1)
    centre, sds = _median_and_sd(scores)
    cutoffs = np.maximum(sds, _ROUNDING) * np.sqrt(rank * fdtri(rank, degrees_of_freedom, 1 - alpha))
    both = np.column_stack([residuals, residuals if held_out is None else held_out])
    medians, sds = _median_and_sd(both ** (2 / 3))  # that power of a residual is about normal
    limit = (medians + stdtrit(degrees_of_freedom, 1 - alpha) * sds).max() ** (3 / 2)
    return replace(screen, score_centre=centre, score_cutoffs=cutoffs, residual_cutoff=max(float(limit), _ROUNDING))


def screen_of(summary: Summary) -> Screen:
    """The screen for rows that are gone, fitted to normal rows that have their mean and scatter."""
    size = np.where(summary.varies, np.sqrt(summary.squares), np.inf)
    factor = (summary.scatter_or_factor if summary.is_wide else factor_of(summary.scatter_or_factor)[0]) / size
    # A factor of the scatter of normal rows, turned at random, is distributed as the centred rows were.
    count, rank = min(summary.count - 1, sample_size(summary.width)), len(factor)
    random = np.random.default_rng(0)
    turn = np.linalg.qr(random.standard_normal((max(count, rank), min(count, rank)))).Q * np.sqrt(max(count, rank))
    rows = (turn if count >= rank else turn.T) @ factor * summary.std
    # Whole numbers whose mean has the fraction f have a variance of f(1 − f) or more. Near that, nearly all are tied.
    least, variance = summary.mean % 1 * (1 - summary.mean % 1), summary.squares / summary.total_weight
    tied = summary.varies & (least < 0.15) & (variance > least * (1 - 1e-6)) & (variance < 2 * least)
    rows[:, tied] += random.normal(0, _BLUR, (count, np.count_nonzero(tied)))
    return fit_screen(rows + summary.mean)


def _blur_ties(sample: Matrix) -> Matrix:
    """Add noise to each column that mostly holds one value. Its MAD is 0, and would make outliers of all the others."""
    centre = np.median(sample, axis=0)
    sizes = np.abs(sample - centre)
    apart = sizes > 4 * EPSILON * np.abs(centre)
    blurred, random = sample.copy(), np.random.default_rng(0)
    for column in np.flatnonzero(apart.any(axis=0) & (apart.mean(axis=0) <= 0.5)):
        blurred[:, column] += random.normal(0, _BLUR * np.median(sizes[apart[:, column], column]), len(sample))
    return blurred


def _fit_axes(sample: Matrix, skew: Vector, rank: int | None = None) -> Screen:
    check_cancelled()
    centre, scale = _median_and_sd(sample)
    scale[scale <= 4 * EPSILON * np.abs(centre)] = np.inf
    screen = Screen(centre, scale, skew, np.empty(0))
    z = screen.scaled(sample)
    z /= np.maximum(np.linalg.norm(z, axis=1, keepdims=True), EPSILON)
    values, axes = principal_axes(z)
    if rank is None:
        enough = int(np.searchsorted(np.cumsum(values), _SHARE * values.sum())) + 1
        rank = min(enough, _MOST_AXES, len(sample) // _ROWS_PER_AXIS, _axes_that_generalise(z))
    return replace(screen, axes=axes[:, :rank].copy())


def _axes_that_generalise(z: Matrix) -> int:
    """How many axes of half of the rows the other half varies along too. The rest follow the noise of single rows."""
    values, axes = principal_axes(z[1::2])
    held_out = ((z[::2] @ axes[:, :_MOST_AXES]) ** 2).sum(axis=0)
    return int(np.cumprod(held_out > values[:_MOST_AXES] / 3).sum())


def _skew(sample: Matrix) -> Vector:
    """From each column's quartiles, which outliers hardly move; 0 where chance explains it."""
    lower, median, upper = np.quantile(sample, [0.25, 0.5, 0.75], axis=0)
    with np.errstate(all="ignore"):
        skew = np.log((upper - median) / (median - lower)) / 0.6745
    is_clear = np.isfinite(skew) & (np.abs(skew) * np.sqrt(len(sample)) > 12)  # three standard errors
    return np.where(is_clear, np.clip(skew, -1, 1), 0)


def _median_and_sd(values: Matrix) -> tuple[Vector, Vector]:
    """Of each column; the sd is that of normal values with the same median absolute deviation."""
    centre = np.median(values, axis=0)
    return centre, _MAD_TO_SD * np.median(np.abs(values - centre), axis=0)
