"""How much of each score a label accounts for: a regression on numbers, or a one-way analysis of variance on levels.

Both follow from sums that merge, so the rows are seen once, in blocks.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np

from app.core.arrays import Indexes, Matrix, Vector
from app.core.summary import Moments, moments_of, pool

Kind = Literal["numeric", "categorical"]

_MOST_LEVELS_PER_ROW = 0.75  # a label with more names the rows, and so would account for nearly all of any score
# Whole numbers are codes for groups if, for some score, the groups' means gain this much R² on a line, beyond chance.
_CODES_GAIN, _CODES_P_VALUE = 0.1, 0.001


@dataclass(frozen=True, eq=False)
class Association:
    """Each vector has an entry for each score, and NaN for a score that does not vary."""

    kind: Kind
    r_squared: Vector
    p_value: Vector
    correlations: Vector | None = None  # of a numeric label

    @property
    def largest_share(self) -> float:
        return float(np.nan_to_num(self.r_squared).max())


@dataclass(frozen=True, eq=False)
class LevelSums:
    """For each level of a label: Σw, and then Σw × each of some values. `sums` is None past `most` levels."""

    most: int
    sums: dict[str, Vector] | None

    @classmethod
    def of(cls, levels: Sequence[str], codes: Indexes, values: Matrix, weights: Vector | None, most: int) -> Self:
        """Each row's code is its place among the levels."""
        if len(levels) > most:
            return cls(most, None)
        order = np.argsort(codes)
        starts = np.flatnonzero(np.diff(codes[order], prepend=-1))
        terms = np.column_stack([np.ones(len(codes)), values[order]])
        sums = np.add.reduceat(terms if weights is None else terms * weights[order, np.newaxis], starts)
        return cls(most, {levels[code]: row for code, row in zip(codes[order[starts]].tolist(), sums, strict=True)})

    def merged(self, later: Self) -> Self:
        """This one's sums are added to in place."""
        if self.sums is None or later.sums is None:
            return replace(self, sums=None)
        for level, row in later.sums.items():
            self.sums[level] = self.sums.get(level, 0) + row
        return self if len(self.sums) <= self.most else replace(self, sums=None)


@dataclass(frozen=True, eq=False)
class LabelTotals:
    """Of one label and the scores, over the rows that have both."""

    moments: Moments  # of the scores, and last of the label's numbers; those are 0 for text
    products: Vector | None  # (k,): Σw × (number − its mean) × (score − its mean); None for text
    levels: LevelSums  # of the scores
    counts_from: float  # the first number, if each of the others is 1 more than the one before; otherwise NaN

    @classmethod
    def of(cls, scores: Matrix, weights: Vector | None, numbers: Vector | None, levels: LevelSums) -> Self:
        moments = moments_of(np.column_stack([scores, np.zeros(len(scores)) if numbers is None else numbers]), weights)
        if numbers is None:
            return cls(moments, None, levels, np.nan)
        deviations = (numbers - moments.origin[-1] - moments.offset[-1]) * (1 if weights is None else weights)
        return cls(moments, deviations @ scores, levels, numbers[0] if (np.diff(numbers) == 1).all() else np.nan)

    def merged(self, later: Self) -> Self:
        moments, products = self.moments.merged(later.moments), None
        if self.products is not None and later.products is not None:
            between = pool(self.moments, later.moments)[1]
            products = self.products + later.products + between[:-1] * between[-1]
        counts_from = self.counts_from if later.counts_from == self.counts_from + self.moments.count else np.nan
        return type(self)(moments, products, self.levels.merged(later.levels), counts_from)

    def association(self) -> Association | None:
        """None for a label that is constant, that names or numbers the rows, or whose levels were too many to hold."""
        moments, by_level = self.moments, self._by_level()
        if self.products is None:
            return by_level
        is_counter = self.counts_from in (0, 1)
        if is_counter or moments.effective_count <= 2 or not (moments.varies[-1] and np.isfinite(moments.squares[-1])):
            return None
        correlations = (self.products / np.sqrt(self._squares) / np.sqrt(moments.squares[-1])).clip(-1, 1)
        r_squared, count, levels = correlations**2, moments.effective_count, len(self.levels.sums or ())
        if by_level and levels > 2:  # the F test for lack of fit
            gain = by_level.r_squared - r_squared
            p_value = _p_value((gain / (1 - r_squared)).clip(0, 1), levels - 2, count - levels)
            if ((gain > _CODES_GAIN) & (p_value < _CODES_P_VALUE)).any():
                return by_level
        return Association("numeric", r_squared, _p_value(r_squared, 1, count - 2), correlations)

    @property
    def _squares(self) -> Vector:
        return np.where(self.moments.varies, self.moments.squares, np.nan)[:-1]

    def _by_level(self) -> Association | None:
        moments, levels = self.moments, len(self.levels.sums or ())
        if not self.levels.sums or not 1 < levels <= _MOST_LEVELS_PER_ROW * moments.effective_count:
            return None
        weights, sums = np.hsplit(np.array(list(self.levels.sums.values())), [1])
        between = (weights * (sums / weights - moments.mean[:-1]) ** 2).sum(axis=0)
        r_squared = (between / self._squares).clip(max=1)
        return Association("categorical", r_squared, _p_value(r_squared, levels - 1, moments.effective_count - levels))


def _p_value(r_squared: Vector, explained_df: float, residual_df: float) -> Vector:
    """The F test's. With no association, 1 − R² is Beta(residual df ÷ 2, explained df ÷ 2)."""
    from scipy.special import betainc  # SciPy is slow to load, and most requests never need it

    return np.asarray(betainc(residual_df / 2, explained_df / 2, 1 - r_squared))
