"""Each column's mean and sum of squares: all that scaling needs, and all that the truncated solver holds."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import Self

import numpy as np

from app.core.arrays import EPSILON, Mask, Rows, SparseRows, Vector
from app.core.centring import centred_chunks, centred_where_full


class ColumnStats:
    """What follows from the count, the weights, the means and the sums of squares, whichever class holds them."""

    count: int  # of rows
    origin: Vector  # (d,): a point near the rows, so that large values cost the mean no digits
    offset: Vector  # (d,): the mean, from the origin
    squares: Vector  # (d,): each column's weighted sum of squared deviations
    weight_sum: float | None  # Σw; None when the rows are not weighted
    weight_squares: float | None  # Σw²

    @property
    def width(self) -> int:
        return len(self.origin)

    @property
    def total_weight(self) -> float:
        return self.count if self.weight_sum is None else self.weight_sum

    @property
    def degrees_of_freedom(self) -> float:
        """Σw − Σw² ÷ Σw, as for NumPy's `aweights`; n − 1 without weights."""
        return self.total_weight - self._mean_weight

    @property
    def effective_count(self) -> float:
        """(Σw)² ÷ Σw² (Kish, 1965); n without weights."""
        return self.total_weight / self._mean_weight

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

    @property
    def _mean_weight(self) -> float:
        return 1 if self.weight_squares is None else self.weight_squares / self.total_weight


@dataclass(frozen=True, eq=False)
class Moments(ColumnStats):
    """A summary without its cross-products."""

    count: int
    origin: Vector
    offset: Vector
    squares: Vector
    weight_sum: float | None = None
    weight_squares: float | None = None

    def about_zero(self) -> Self:
        """The same rows for an uncentred fit: the squares are taken about 0, and the mean is given as 0."""
        zeros = np.zeros(self.width)
        return replace(self, origin=zeros, offset=zeros, squares=self.squares + self.total_weight * self.mean**2)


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

        def by_column(values: Vector) -> Vector:
            return np.bincount(columns, values, len(first)).astype(np.float64)

        offset = by_column(stored * rows.data) / total
        zeros = np.maximum(total - by_column(stored), 0) * (origin == 0)  # the weight of the cells that are not stored
        squares = by_column(stored * (rows.data - offset[columns]) ** 2) + zeros * offset**2
    return Moments(rows.shape[0], origin, offset, squares, *weight_sums(weights))


def merge_moments(parts: Iterable[Moments]) -> Moments:
    """The moments of all the rows of one or more parts, taken one at a time."""

    def add(first: Moments, second: Moments) -> Moments:
        pooled, between = pool(first, second)
        return replace(pooled, squares=first.squares + second.squares + between**2)

    return reduce(add, parts)


def pool(first: ColumnStats, second: ColumnStats) -> tuple[Moments, Vector]:
    """The count, weights and mean of two sets of rows together, with the squares left empty; and a vector b.

    The scatter of all the rows is the sum of the two scatters and bbᵀ (Chan, Golub and LeVeque, 1979).
    """
    total = first.total_weight + second.total_weight
    gap = (second.origin - first.origin) + (second.offset - first.offset)
    sums: tuple[float, ...] = ()
    if first.weight_sum is not None or second.weight_sum is not None:
        sums = (
            total,
            sum(part.count if part.weight_squares is None else part.weight_squares for part in (first, second)),
        )
    share = second.total_weight / total
    pooled = Moments(first.count + second.count, first.origin, first.offset + gap * share, np.empty(0), *sums)
    return pooled, gap * np.sqrt(first.total_weight * share)


def weight_sums(weights: Vector | None) -> tuple[float | None, float | None]:
    return (None, None) if weights is None else (float(weights.sum()), float(weights @ weights))
