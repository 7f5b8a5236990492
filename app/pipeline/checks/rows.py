"""Rows that may be no observations: header lines of numbers, a far row at either end, and a correlation matrix."""

from collections.abc import Iterator, Sequence

import numpy as np

from app.core.arrays import Matrix
from app.errors import Notice, Remedy
from app.pipeline.checks.profile import TAIL_ROWS, Profile, bounds

_LONGEST_RUN = 3  # of far rows at one end, which would hide each other if taken singly
_NEIGHBOURS = TAIL_ROWS - _LONGEST_RUN  # the rows that an end row is compared with


def correlation_matrix(profile: Profile, names: Sequence[str]) -> Iterator[Notice]:
    """Square, with ones down its diagonal, and symmetric or else a triangle."""
    square = profile.head[:, : len(profile.head)]
    if profile.n_rows == len(names) > 2 and (np.abs(square.diagonal() - 1) < 1e-6).all():
        is_symmetric = (
            not (np.abs(square - square.T) > 1e-3).any() or not (square * square.T - np.eye(len(square))).any()
        )
        if is_symmetric and not (np.abs(square) > 1 + 1e-6).any() and (square % 1 > 1e-6).any():
            message = "The table is a correlation matrix. PCA needs the rows that it was computed from."
            yield Notice("correlation_matrix", message, names)


def header_lines(profile: Profile, names: Sequence[str], leave_out: Remedy | None) -> Iterator[Notice]:
    """A first row that stands apart as a header does. A gross outlier is far too, but has digits like any row's."""
    rows = profile.first.astype(np.float64)
    if len(rows) < 4 or not leave_out:
        return
    row, steps, stands_out = rows[0], np.diff(rows[0]), _stands_out(rows)
    is_ordered = len(row) > 3 and bool((steps > 0).all() or (steps < 0).all())
    is_rounder = bool(row.all() and steps.any() and not (row % 1).any()) and (rows % 1 == 0).mean(axis=0).prod() < 1e-4
    is_unnamed = leave_out.options[0][0] != "header_rows"  # no header was found, or the table was transposed
    is_far = stands_out and _is_far(rows[: len(rows) - min(_LONGEST_RUN, len(rows) // 8)], rows[:0])
    if (is_far and (is_unnamed or is_ordered or is_rounder)) or (is_rounder and (stands_out or is_ordered)):
        message = "The first row is unlike all the others, as a line of the header or a row of codes would be."
        yield Notice("header_line", message, names, [leave_out])


def far_rows(profile: Profile, names: Sequence[str], leave_out: Sequence[Remedy | None]) -> Iterator[Notice]:
    compared = profile.n_rows - min(_LONGEST_RUN, profile.n_rows // 8)  # the other end may be far too
    first, last = profile.first[:compared], profile.last[::-1][:compared]
    middle = profile.first[_LONGEST_RUN : max(profile.n_rows - TAIL_ROWS, 0)]
    for end, inward, others, way in ("first", first, first[:0], leave_out[0]), ("last", last, middle, leave_out[1]):
        if profile.n_rows > 3 and _stands_out(inward) and _is_far(inward, others):
            message = f"The {end} row lies far from all the others, so it may be no observation."
            yield Notice("suspect_row", message, names, [way] if way else [])


def _stands_out(inward: Matrix) -> bool:
    """A quick screen: in most columns that vary, the end row is outside the range of the rows a little further in."""
    low, high = bounds(inward[min(_LONGEST_RUN, len(inward) // 3) : TAIL_ROWS])
    return bool(2 * np.count_nonzero((inward[0] < low) | (inward[0] > high)) > np.count_nonzero(high > low))


def _is_far(inward: Matrix, others: Matrix) -> bool:
    """Whether, in most columns, the end rows lie outside all the rest, and several ranges from their neighbours.

    The neighbours set the scale, so that a trend or a sorted table does not count. Two ranges of twenty normal values
    reach 9 sds from their mean. The margin is wider where chance plays more part: with few rows or few columns.
    """
    for run in range(1, min(_LONGEST_RUN, len(inward) // 3) + 1):
        ends, neighbours = inward[:run], inward[run : run + _NEIGHBOURS]
        low, high = bounds(neighbours)
        least, most = bounds(np.concatenate([inward[run:], others]))
        varying = np.count_nonzero(high > low)
        margin = (1.5 + 200 / len(neighbours) ** 2) * (10 if varying < 2 else 1)
        far = (np.maximum(low - ends, ends - high) > margin * (high - low)) & ((ends < least) | (ends > most))
        far &= (low <= 0) | (ends < low) | (ends / high > (high / low) ** 1.5)  # sizes are spread on a log scale
        if 2 * np.count_nonzero(far.all(axis=0) & (high > low)) > varying:
            return True
    return False
