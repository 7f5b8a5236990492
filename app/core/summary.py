"""Everything that PCA needs from the rows: their count, their mean and their scatter about it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from app.core.arrays import EPSILON, Mask, Matrix, Vector

_CACHED_CELLS = 1 << 16  # a block this small is still in the processor's cache when it is multiplied
_PRODUCT_ROWS = 1024  # fewer rows than this do not repay the d × d addition that follows their product


@dataclass(frozen=True, eq=False)
class Summary:
    """What PCA needs to know about one or more rows. Summaries merge exactly.

    The scatter is the sum of the rows' outer products about their mean. Until the rows outnumber the columns it is
    held as a thin factor F, with scatter = FᵀF, so that a wide table never needs d × d memory.
    """

    count: int
    origin: Vector  # (d,): a point near the rows, so that large values cost the mean no digits
    offset: Vector  # (d,): the mean, from the origin
    spread: Matrix  # (n − 1, d): the factor, when wide; (d, d): the scatter, otherwise

    @property
    def width(self) -> int:
        return len(self.origin)

    @property
    def is_wide(self) -> bool:
        return self.count <= self.width

    @property
    def mean(self) -> Vector:
        return self.origin + self.offset

    @property
    def mean_remainder(self) -> Vector:
        """(d,): exactly what rounding takes from the mean (Knuth's two-sum)."""
        added = self.mean - self.origin
        return (self.origin - (self.mean - added)) + (self.offset - added)

    @cached_property
    def squares(self) -> Vector:
        """(d,): each column's sum of squared deviations."""
        return np.einsum("ij,ij->j", self.spread, self.spread) if self.is_wide else self.spread.diagonal().copy()

    @cached_property
    def varies(self) -> Mask:
        """(d,): false for a constant column, one whose deviations are no more than the rounding of its mean."""
        return np.sqrt(self.squares / self.count) > 4 * EPSILON * np.abs(self.mean)

    @property
    def deviation(self) -> Vector:
        """(d,): each column's sd over n − 1; 0 for a constant column."""
        return np.sqrt(self.squares / (self.count - 1)) * self.varies

    def times(self, vectors: Matrix, columns: Mask | slice = slice(None)) -> Matrix:
        """vectors @ scatter[:, columns], without forming a wide table's scatter."""
        return (vectors @ self.spread.T if self.is_wide else vectors) @ self.spread[:, columns]

    def select(self, columns: Sequence[int]) -> "Summary":
        """The summary of some of the columns, in the given order."""
        picked = np.asarray(columns)
        spread = self.spread[:, picked] if self.is_wide else self.spread[np.ix_(picked, picked)]
        if self.is_wide and self.count > len(picked):
            spread = spread.T @ spread
        return Summary(self.count, self.origin[picked], self.offset[picked], spread)

    def rotated(self) -> "Summary":
        """The same summary, showing no single row: its origin is moved to the mean, and its factor is turned."""
        spread = self.spread
        if self.is_wide:
            spread = np.linalg.eigh(spread @ spread.T).eigenvectors.T @ spread
        return Summary(self.count, self.mean, self.mean_remainder, spread)


def summarise(rows: Matrix) -> Summary:
    """The summary of one or more rows, (n, d)."""
    count, width = rows.shape
    step = max(_CACHED_CELLS // width, 4 * width)
    if count > 2 * step:
        return merge(summarise(rows[start : start + step]) for start in range(0, count, step))
    origin = rows[0].copy()
    deviations = rows - origin
    offset = np.ones(count) @ deviations / count
    if count > width:
        deviations -= offset
        return Summary(count, origin, offset, deviations.T @ deviations)
    # Centred rows sum to zero, so a Householder reflection empties the first and leaves these n − 1.
    deviations -= offset * (np.sqrt(count) / (np.sqrt(count) + 1))
    return Summary(count, origin, offset, deviations[1:])


def merge(summaries: Iterable[Summary]) -> Summary:
    """The summary of all the rows of one or more summaries, taken one at a time."""
    parts = iter(summaries)
    first = next(parts)
    count, offset, scatter = first.count, first.offset, _ScatterSum(first)
    for part in parts:
        total = count + part.count
        gap = (part.origin - first.origin) + (part.offset - offset)
        # Each scatter is about its own mean; the gap between the means adds the rest (Chan et al., 1979).
        scatter.add(part, between=gap * np.sqrt(count * part.count / total))
        count, offset = total, offset + gap * (part.count / total)
    return first if count == first.count else Summary(count, first.origin, offset, scatter.spread())


class _ScatterSum:
    """A running sum of scatters. Factors wait in a pile until there are enough of them for one large product."""

    def __init__(self, first: Summary) -> None:
        self._width = first.width
        self._pile = [first.spread] if first.is_wide else []
        self._piled = len(first.spread) if first.is_wide else 0
        self._square = None if first.is_wide else first.spread.copy()

    def add(self, part: Summary, *, between: Vector) -> None:
        self._pile.append(between[np.newaxis])
        self._piled += 1
        if part.is_wide:
            self._pile.append(part.spread)
            self._piled += len(part.spread)
        else:
            self._add_square(part.spread)
        if self._piled >= max(self._width if self._square is None else 0, _PRODUCT_ROWS):
            self._multiply_pile()

    def spread(self) -> Matrix:
        if self._pile and (self._square is not None or self._piled >= self._width):
            self._multiply_pile()
        return np.concatenate(self._pile) if self._square is None else self._square

    def _multiply_pile(self) -> None:
        factor = np.concatenate(self._pile)
        self._pile, self._piled = [], 0
        self._add_square(factor.T @ factor)

    def _add_square(self, square: Matrix) -> None:
        if self._square is None:
            self._square = square.copy()
        else:
            self._square += square
