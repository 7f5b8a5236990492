"""Everything that PCA needs from the rows: their count, their mean and their scatter about it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from app.core.arrays import SINGLE_EPSILON, Mask, Matrix, Rows, Vector
from app.core.centring import SINGLE_WIDTH, centred_chunks, rounded_like
from app.core.moments import ColumnStats, pool, weight_sums
from app.core.symmetric import factor_of

_SAMPLE_ROWS = 32  # their mean is within about a fifth of an sd of the mean of all the rows
_SINGLE_FLOOR = 1e-25  # a mean square below this may have lost terms to float32's underflow, at 1e-38
_SUMMED_ROWS = 512  # BLAS adds up to about this many terms one after another
_TIED_SHARE = 0.4  # of the sample's values, as in a column that has about 30 distinct ones
_PRODUCT_ROWS = 1024  # fewer rows than this do not repay the d × d addition that follows their product


@dataclass(frozen=True, eq=False)
class Summary(ColumnStats):
    """What PCA needs to know about one or more rows. Summaries merge exactly.

    The scatter is the weighted sum of the rows' outer products about their mean. Until the rows outnumber the columns
    it is held as a thin factor F, with scatter = FᵀF, so that a wide table never needs d × d memory.
    """

    count: int
    origin: Vector
    offset: Vector
    scatter_or_factor: Matrix  # (n − 1, d): the factor, when wide; (d, d): the scatter, otherwise
    weight_sum: float | None = None
    weight_squares: float | None = None

    @property
    def is_wide(self) -> bool:
        return self.count <= self.width

    @cached_property
    def squares(self) -> Vector:  # type: ignore[override]
        return (
            np.einsum("ij,ij->j", self.scatter_or_factor, self.scatter_or_factor)
            if self.is_wide
            else self.scatter_or_factor.diagonal().copy()
        )

    def times(self, vectors: Matrix, columns: Mask | slice = slice(None)) -> Matrix:
        """vectors @ scatter[:, columns], without forming a wide table's scatter."""
        return (vectors @ self.scatter_or_factor.T if self.is_wide else vectors) @ self.scatter_or_factor[:, columns]

    def select(self, columns: Sequence[int]) -> "Summary":
        """The summary of some of the columns, in the given order."""
        picked = np.asarray(columns)
        matrix = self.scatter_or_factor[:, picked] if self.is_wide else self.scatter_or_factor[np.ix_(picked, picked)]
        if self.is_wide and self.count > len(picked):
            matrix = matrix.T @ matrix
        return replace(self, origin=self.origin[picked], offset=self.offset[picked], scatter_or_factor=matrix)

    def embed(self, places: Sequence[int], width: int) -> "Summary":
        """The same rows among `width` columns: these columns at `places`, and 0 in all the others."""

        def widened(values: Matrix) -> Matrix:
            wider = np.zeros((*values.shape[:-1], width))
            wider[..., places] = values
            return wider

        if self.count > width:
            matrix = widened(widened(self.scatter_or_factor).T)
        else:
            matrix = np.zeros((self.count - 1, width))
            factor = self.scatter_or_factor if self.is_wide else factor_of(self.scatter_or_factor)[0]
            matrix[: len(factor), places] = factor
        return replace(self, origin=widened(self.origin), offset=widened(self.offset), scatter_or_factor=matrix)

    def about_zero(self) -> "Summary":
        """The same rows for an uncentred fit: the scatter is taken about 0, and the mean is given as 0.

        The scatter gains Σw × mean × meanᵀ, so a wide table's factor gains a row. The result is not for merging.
        """
        row, zeros = np.sqrt(self.total_weight) * self.mean, np.zeros(self.width)
        matrix = (
            np.vstack([row, self.scatter_or_factor]) if self.is_wide else self.scatter_or_factor + np.outer(row, row)
        )
        return replace(self, origin=zeros, offset=zeros, scatter_or_factor=matrix)

    def rotated(self) -> "Summary":
        """The same summary, showing no single row: its origin is moved to the mean, and its factor is rotated."""
        matrix = self.scatter_or_factor
        if self.is_wide:
            matrix = np.linalg.eigh(matrix @ matrix.T).eigenvectors.T @ matrix
        return replace(self, origin=self.mean, offset=self.mean_remainder, scatter_or_factor=matrix)


def summarise(rows: Rows, weights: Vector | None = None, *, single: bool = False) -> Summary:
    """The summary of one or more rows, (n, d), with positive weights if any.

    With `single`, rows that outnumber their columns are multiplied in float32 once they are centred, unless that would
    lose more than six digits. A cell that is NaN or infinite leaves its column's mean so too.
    """
    if len(rows) <= rows.shape[1]:
        return _summarise_wide(rows, weights)
    sample = rows[:: max(len(rows) // _SAMPLE_ROWS, 1)]
    origin = rows[0] + np.subtract(sample, rows[0], dtype=np.float64).mean(axis=0)
    if single and rows.shape[1] >= SINGLE_WIDTH and (summary := _summarise_single(rows, weights, sample, origin)):
        return summary
    return _summarise_tall(rows, weights, origin, single=False)


@np.errstate(all="ignore")
def _summarise_single(rows: Rows, weights: Vector | None, sample: Rows, origin: Vector) -> Summary | None:
    """None if the products leave float32's range, or if their rounding errors would add up and not cancel.

    They add up when many terms of a sum are equal to within its rounding: in a column of few distinct values, or
    beside a gross outlier. The error is then as much as 1e-5, and depends on the order in which BLAS adds.
    """
    steps = np.diff(np.sort((sample - origin) ** 2, axis=0), axis=0)

    def repeats(variances: Vector) -> bool:
        ties = steps < SINGLE_EPSILON * _SUMMED_ROWS * variances
        return bool((ties.mean(axis=0) > _TIED_SHARE).any())

    if repeats(sample.var(axis=0)):  # known before the product is paid for
        return None
    summary = _summarise_tall(rows, weights, origin, single=True)
    faint = summary.squares < _SINGLE_FLOOR * len(rows)
    in_range = np.isfinite(summary.squares).all() and (rows[:, faint] == rows[0, faint]).all()
    return summary if in_range and not repeats(summary.squares / summary.total_weight) else None


def _summarise_wide(rows: Rows, weights: Vector | None) -> Summary:
    each = np.ones(len(rows)) if weights is None else weights
    origin = rows[0].astype(np.float64)
    factor = rows[1:] - origin
    offset = each[1:] @ factor / each.sum()
    # The centred rows, each times √w, are orthogonal to the vector √w. The Householder reflection that takes that
    # vector to the first axis therefore empties the first row, and leaves these n − 1.
    factor -= offset / (1 + np.sqrt(each[0] / each.sum()))
    if weights is not None:
        factor *= np.sqrt(weights[1:, np.newaxis])
    return Summary(len(rows), origin, offset, factor, *weight_sums(weights))


def _summarise_tall(rows: Rows, weights: Vector | None, near: Vector, *, single: bool, again: bool = True) -> Summary:
    """One pass: the products about a point near the mean, less Σw × offset × offsetᵀ."""
    count, width = rows.shape
    origin = rounded_like(rows, near, single=single)
    roots = (np.ones(count) if weights is None else np.sqrt(weights)).astype(np.float32 if single else np.float64)
    sums, products = np.zeros(width), np.empty((0, 0))
    for span, chunk in centred_chunks(rows, origin, least=4 * width, single=single):
        if weights is not None:
            chunk *= roots[span, np.newaxis]
        sums += roots[span] @ chunk
        products = np.add(products, chunk.T @ chunk, dtype=np.float64) if span.start else chunk.T @ chunk
    total = count if weights is None else weights.sum()
    offset, excess = sums / total, sums / np.sqrt(total)
    if again and (excess**2 > 0.75 * products.diagonal()).any():  # the subtraction would cancel over two bits
        return _summarise_tall(rows, weights, origin + offset, single=single, again=False)
    scatter = np.outer(excess, -excess)
    scatter += products
    return Summary(count, origin.astype(np.float64), offset, scatter, *weight_sums(weights))


def merge(summaries: Iterable[Summary]) -> Summary:
    """The summary of all the rows of one or more summaries, taken one at a time."""
    parts = iter(summaries)
    first = next(parts)
    pooled: ColumnStats = first
    # The scatter so far is that of a square matrix plus that of factors, which wait for one large product.
    scatter, factors = (None, [first.scatter_or_factor]) if first.is_wide else (first.scatter_or_factor.copy(), [])
    for part in parts:
        pooled, between = pool(pooled, part)
        factors.append(between[np.newaxis])
        if part.is_wide:
            factors.append(part.scatter_or_factor)
        else:
            scatter = _added(scatter, part.scatter_or_factor)
        if pooled.count > pooled.width and sum(map(len, factors)) >= _PRODUCT_ROWS:
            scatter, factors = _added(scatter, (stacked := np.concatenate(factors)).T @ stacked), []
    if pooled is first:
        return first
    matrix = np.concatenate([np.empty((0, first.width)), *factors])
    if pooled.count > pooled.width:
        matrix = _added(scatter, matrix.T @ matrix)
    return Summary(pooled.count, first.origin, pooled.offset, matrix, pooled.weight_sum, pooled.weight_squares)


def _added(total: Matrix | None, more: Matrix) -> Matrix:
    return more.copy() if total is None else np.add(total, more, out=total)
