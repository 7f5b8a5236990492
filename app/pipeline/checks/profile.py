"""What a pass keeps of a table for the checks: each column's range, the rows at either end, and a sample."""

from collections import Counter
from dataclasses import dataclass, field
from functools import cached_property
from typing import Self

import numpy as np

from app.core.arrays import Matrix, Vector

TAIL_ROWS = 24
_HEAD_ROWS = 2048
_HEAD_CELLS = 1 << 16
_PROBES = 8
_STRIDE = 61  # between sampled rows; a prime, so that it keeps step with no common period
_COUNTED_CODES = (-99.0, -999.0, -9999.0, -99999.0)


@dataclass(eq=False)
class Profile:
    """Profiles of consecutive blocks add up. Missing values are NaN."""

    n_rows: int
    low: Vector
    high: Vector
    first: Matrix  # the first rows, in the `probes` columns
    last: Matrix  # and the last
    head: Matrix  # the first rows, in every column, and so fewer in a wide table
    strided: list[Matrix]  # every `stride`th row
    codes: Counter[tuple[int, float]] = field(default_factory=Counter)  # how often a column holds -999 and the like
    stride: int = _STRIDE

    @classmethod
    def of(cls, values: Matrix) -> Self:
        (low, high), probed = bounds(values), probes(values)
        ends = probed[:_HEAD_ROWS], probed[-TAIL_ROWS:], values[: _head_rows(values)]
        profile = cls(len(values), low, high, *ends, [values[::_STRIDE].copy()])
        if (least := float(np.fmin.reduce(low, initial=0))) <= -99:
            for code in {*(code for code in _COUNTED_CODES if code >= least), *[least] * (least % 100 == 0)}:
                if (is_code := values == code).any():
                    profile.codes.update(
                        {(place, code): n for place, n in enumerate(is_code.sum(axis=0).tolist()) if n}
                    )
        return profile

    def add(self, later: Self) -> Self:
        self.n_rows += later.n_rows
        self.low, self.high = np.fmin(self.low, later.low), np.fmax(self.high, later.high)
        self.first = _topped_up(self.first, later.first, _HEAD_ROWS)
        self.head = _topped_up(self.head, later.head, _head_rows(self.head))
        self.last = np.concatenate([self.last, later.last])[-TAIL_ROWS:]
        self.codes.update(later.codes)
        self.strided += [rows[:: max(self.stride // later.stride, 1)] for rows in later.strided]
        if sum(map(len, self.strided)) > 2 * _head_rows(self.head):
            self.strided, self.stride = [np.concatenate(self.strided)[::2].copy()], 2 * self.stride
        return self

    @cached_property
    def sample(self) -> Matrix:
        """The first rows and some from all along the table, in order. No row is there twice."""
        if self.n_rows == len(self.head):
            return self.head.astype(np.float64, copy=False)
        strided = np.concatenate(self.strided)
        later = strided[len(strided) * len(self.head) // self.n_rows + 2 :]
        return np.concatenate([self.head, later], dtype=np.float64)


def probes(values: Matrix) -> Matrix:
    """A few columns from all across the table, which say enough of what a row is."""
    return values[:, :: -(-values.shape[1] // _PROBES) or 1]


def bounds(rows: Matrix) -> tuple[Vector, Vector]:
    """Each column's least and greatest value, missing ones aside."""
    count, width = rows.shape
    if width and rows.flags.c_contiguous and (fold := min(2048 // width, count // 16)) > 1:  # short rows are slow
        whole = count // fold * fold
        folded = (extreme.reduce(rows[:whole].reshape(-1, fold * width)) for extreme in (np.fmin, np.fmax))
        rows = np.concatenate([*(each.reshape(fold, width) for each in folded), rows[whole:]])
    return np.fmin.reduce(rows).astype(np.float64), np.fmax.reduce(rows).astype(np.float64)


def _head_rows(values: Matrix) -> int:
    return min(_HEAD_ROWS, max(_HEAD_CELLS // max(int(values.shape[1]), 1), 24))


def _topped_up(rows: Matrix, later: Matrix, most: int) -> Matrix:
    return rows if len(rows) >= most else np.concatenate([rows, later[: most - len(rows)]])
