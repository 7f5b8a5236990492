"""Everything that PCA needs from the rows: their count, their mean and their scatter about it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial, reduce
from typing import Self

import numpy as np

from app.core.arrays import (
    EPSILON,
    SINGLE_EPSILON,
    SINGLE_WIDTH,
    Mask,
    Matrix,
    Rows,
    SparseRows,
    Vector,
    centred_chunks,
    centred_where_full,
    rounded_like,
)
from app.core.symmetric import factor_of

_SAMPLE_ROWS = 32  # their mean is within about a fifth of an sd of the mean of all the rows
_SINGLE_FLOOR = 1e-25  # a mean square below this may have lost terms to float32's underflow, at 1e-38
_SUMMED_ROWS = 512  # BLAS adds up to about this many terms one after another
_TIED_SHARE = 0.4  # of the sample's values, as in a column that has about 30 distinct ones
_PRODUCT_ROWS = 1024  # fewer rows than this do not repay the d × d addition that follows their product


@dataclass(frozen=True, eq=False)
class ColumnStats:
    """What follows from the count, the weights, the means and the sums of squares, whichever class holds them."""

    count: int  # of rows
    origin: Vector  # (d,): a point near the rows, so that large values cost the mean no digits
    offset: Vector  # (d,): the mean, from the origin
    squares: Vector = field(init=False)  # (d,): each column's weighted sum of squared deviations
    weight_sum: float | None = None  # Σw; None when the rows are not weighted
    weight_squares: float | None = None  # Σw²

    @property
    def width(self) -> int:
        return len(self.origin)

    @property
    def total_weight(self) -> float:
        return self.count if self.weight_sum is None else self.weight_sum

    @property
    def degrees_of_freedom(self) -> float:
        """Σw − Σw² ÷ Σw, as for NumPy's `aweights`; n − 1 without weights."""
        return self.total_weight - (1 if self.weight_squares is None else self.weight_squares / self.total_weight)

    @property
    def effective_count(self) -> float:
        """(Σw)² ÷ Σw² (Kish, 1965); n without weights."""
        return self.total_weight / (1 if self.weight_squares is None else self.weight_squares / self.total_weight)

    @property
    def mean(self) -> Vector:
        return self.origin + self.offset

    @property
    def mean_remainder(self) -> Vector:
        """(d,): exactly what rounding takes from the mean (Knuth's two-sum)."""
        added = self.mean - self.origin
        return (self.origin - (self.mean - added)) + (self.offset - added)

    @cached_property
    def varies(self) -> Mask:
        """(d,): false for a constant column, one whose deviations are no more than the rounding of its mean."""
        return np.sqrt(self.squares / self.total_weight) > 4 * EPSILON * np.abs(self.mean)

    @cached_property
    def std(self) -> Vector:
        """(d,): each column's sd over the degrees of freedom; 0 for a constant column."""
        return np.sqrt(self.squares / self.degrees_of_freedom) * self.varies


@dataclass(frozen=True, eq=False)
class Moments(ColumnStats):
    """A summary without its cross-products: all that scaling needs, and all that the truncated solver holds."""

    squares: Vector = field(kw_only=True)

    def merged(self, later: "Moments") -> "Moments":
        pooled, between = pool(self, later)
        return replace(pooled, squares=self.squares + later.squares + between**2)

    def about_zero(self) -> Self:
        """The same rows for an uncentred fit: the squares are taken about 0, and the mean is given as 0."""
        zeros = np.zeros(self.width)
        return replace(self, origin=zeros, offset=zeros, squares=self.squares + self.total_weight * self.mean**2)


@dataclass(frozen=True, eq=False)
class Summary(ColumnStats):
    """The moments of one or more rows, with their cross-products. Summaries merge exactly.

    The scatter is the weighted sum of the rows' outer products about their mean. Until the rows outnumber the columns
    it is held as a thin factor F, with scatter = FᵀF, so that a wide table never needs d × d memory.
    """

    scatter_or_factor: Matrix = field(kw_only=True)  # the factor, (n − 1, d), when wide; otherwise the scatter, (d, d)

    @property
    def is_wide(self) -> bool:
        return self.count <= self.width

    @cached_property  # type: ignore[misc]
    def squares(self) -> Vector:
        matrix = self.scatter_or_factor
        return np.einsum("ij,ij->j", matrix, matrix) if self.is_wide else matrix.diagonal().copy()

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
        origin, offset = np.zeros((2, width))
        origin[list(places)], offset[list(places)] = self.origin, self.offset
        if self.count > width:
            matrix = np.zeros((width, width))
            matrix[np.ix_(places, places)] = self.scatter_or_factor
        else:
            matrix = np.zeros((self.count - 1, width))
            factor = self.scatter_or_factor if self.is_wide else factor_of(self.scatter_or_factor)[0]
            matrix[: len(factor), places] = factor
        return replace(self, origin=origin, offset=offset, scatter_or_factor=matrix)

    def about_zero(self) -> "Summary":
        """The same rows for an uncentred fit: the scatter is taken about 0, and the mean is given as 0.

        The scatter gains Σw × mean × meanᵀ, so a wide table's factor gains a row. The result is not for merging.
        """
        matrix, row, zeros = self.scatter_or_factor, np.sqrt(self.total_weight) * self.mean, np.zeros(self.width)
        matrix = np.vstack([row, matrix]) if self.is_wide else matrix + np.outer(row, row)
        return replace(self, origin=zeros, offset=zeros, scatter_or_factor=matrix)

    def rotated(self) -> "Summary":
        """The same summary, showing no single row: its origin is moved to the mean, and its factor is rotated."""
        matrix = self.scatter_or_factor
        if self.is_wide:
            matrix = np.linalg.eigh(matrix @ matrix.T).eigenvectors.T @ matrix
        return replace(self, origin=self.mean, offset=self.mean_remainder, scatter_or_factor=matrix)


def moments_of(rows: Rows | SparseRows, weights: Vector | None = None) -> Moments:
    """The moments of one or more rows, (n, d), with positive weights if any."""
    each = np.ones(rows.shape[0]) if weights is None else weights
    heaviest, total = int(each.argmax()), each.sum()
    if isinstance(rows, np.ndarray):
        # Two passes: the first finds the mean from a row, and the second corrects it for its own rounding.
        origin = rows[heaviest].astype(np.float64)
        origin += sum(each[span] @ chunk for span, chunk in centred_chunks(rows, origin)) / total
        sums, squares = np.zeros((2, len(origin)))
        for span, chunk in centred_chunks(rows, origin):
            sums += each[span] @ chunk
            squares += each[span] @ np.square(chunk, out=chunk)
        offset = sums / total
        squares = np.maximum(squares - sums * offset, 0)
    else:
        first = rows[heaviest : heaviest + 1].toarray()[0].astype(np.float64)
        rows, left = centred_where_full(rows, first)
        origin, stored = first - left, each[rows.indices]
        columns = np.repeat(np.arange(len(first)), np.diff(rows.indptr))
        by_column = partial(np.bincount, columns, minlength=len(first))
        offset = by_column(stored * rows.data) / total
        zeros = np.maximum(total - by_column(stored), 0) * (origin == 0)  # the weight of the cells that are not stored
        squares = by_column(stored * (rows.data - offset[columns]) ** 2) + zeros * offset**2
    return Moments(rows.shape[0], origin, offset, *weight_sums(weights), squares=squares)


def merge_moments(parts: Iterable[Moments]) -> Moments:
    """The moments of all the rows of one or more parts, taken one at a time."""
    return reduce(Moments.merged, parts)


def pool(first: ColumnStats, second: ColumnStats) -> tuple[Moments, Vector]:
    """The count, weights and mean of two sets of rows together, with the squares left empty; and a vector b.

    The scatter of all the rows is the sum of the two scatters and bbᵀ (Chan, Golub and LeVeque, 1979).
    """
    count, total = first.count + second.count, first.total_weight + second.total_weight
    weight_squares = sum(each.count if each.weight_squares is None else each.weight_squares for each in (first, second))
    sums = () if first.weight_sum is None and second.weight_sum is None else (total, weight_squares)
    gap, share = (second.origin - first.origin) + (second.offset - first.offset), second.total_weight / total
    pooled = Moments(count, first.origin, first.offset + gap * share, *sums, squares=np.empty(0))
    return pooled, gap * np.sqrt(first.total_weight * share)


def weight_sums(weights: Vector | None) -> tuple[float | None, float | None]:
    return (None, None) if weights is None else (float(weights.sum()), float(weights @ weights))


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
    return Summary(len(rows), origin, offset, *weight_sums(weights), scatter_or_factor=factor)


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
    return Summary(count, origin.astype(np.float64), offset, *weight_sums(weights), scatter_or_factor=scatter)


def merge(summaries: Iterable[Summary]) -> Summary:
    """The summary of all the rows of one or more summaries, taken one at a time."""
    first = next(parts := iter(summaries))
    pooled: ColumnStats = first
    # The scatter so far is a square matrix plus those of factors, which wait for one large product.
    scatter: Matrix | float = 0.0 if first.is_wide else first.scatter_or_factor.copy()
    factors = [first.scatter_or_factor] if first.is_wide else []
    for part in parts:
        pooled, between = pool(pooled, part)
        if pooled.count > pooled.width and sum(map(len, factors)) >= _PRODUCT_ROWS:
            scatter += (stacked := np.concatenate(factors)).T @ stacked
            factors = []
        factors.append(between[np.newaxis])
        if part.is_wide:
            factors.append(part.scatter_or_factor)
        else:
            scatter += part.scatter_or_factor
    if pooled is first:
        return first
    matrix, sums = np.concatenate(factors), (pooled.weight_sum, pooled.weight_squares)
    if pooled.count > pooled.width:
        matrix = matrix.T @ matrix
        matrix += scatter
    return Summary(pooled.count, first.origin, pooled.offset, *sums, scatter_or_factor=matrix)
