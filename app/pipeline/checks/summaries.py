"""Rows that are a statistic of other rows, such as totals, subtotals and means. Their labels play no part.

A row is one if it equals the statistic to the digits that were saved, and if chance cannot explain that. The evidence
is counted in bits: −log₂ of the chance that an ordinary row comes as close, less log₂ of the number of tries.
"""

from collections.abc import Iterator
from functools import cached_property
from math import log2
from typing import NamedTuple

import numpy as np

from app.cancellation import check_cancelled
from app.core.arrays import Mask, Matrix, Vector
from app.pipeline.checks.profile import Profile, bounds, probes

_SPREADS = "sd", "sd", "variance", "standard error"
_KINDS = "sum", "mean", "sum", *_SPREADS, "count", "least", "quartile", "median", "quartile", "greatest"
_QUANTILES = np.linspace(0, 1, 5)[:, np.newaxis]
_POWERS = 10.0 ** np.arange(10)
_ROW_BITS = 8  # that each row needs
_PROOF_BITS = 6  # that the rows need together, beyond that
_LONGEST_RUN = 8  # of statistics, one under another
_MOST_TRIES = 8


class _Match(NamedTuple):
    kind: str
    bits: float


def summary_rows(rows: Matrix) -> dict[int, str]:
    """The place and the kind of each, among all the rows of a table in a few of its columns."""
    judge, found, n_known = _Judge(rows), dict[int, _Match](), -1
    while len(found) > n_known:  # again, for totals of subtotals
        n_known = len(found)
        for step, search in (1, judge.subtotals), (-1, judge.subtotals), (1, judge.overall):
            kept = np.delete(np.arange(len(rows)), list(found))[::step]
            new = search(rows[kept] if found else rows[::step]) if len(kept) > 4 else {}
            if _evidence(new) > _PROOF_BITS:
                found |= {int(kept[place]): match for place, match in new.items()}
    return {place: found[place].kind for place in sorted(found)}


def may_have_summary_rows(profile: Profile) -> bool:
    """Whether a table that is too long for its profile to hold is worth a second pass."""
    sample = probes(profile.sample)
    judge, (low, high) = _Judge(sample), probes(np.array([profile.low, profile.high]))
    ends = np.concatenate([profile.first[:2], profile.last[-3:]])
    is_telling = np.log2(1 + 8 * judge.independence).sum() > 12 if judge.is_typical(ends, sample[4:]).any() else False
    is_extreme = ((ends == low).all(axis=1) | (ends == high).all(axis=1)) & ends.any(axis=1)
    is_huge = np.fmax(high, -low) > 300 * np.abs(np.nan_to_num(sample[4:])).mean(axis=0)
    return bool(is_telling or is_extreme.any() or _most(is_huge) or judge.subtotals(profile.first.astype(np.float64)))


class _Judge:
    def __init__(self, rows: Matrix) -> None:
        self._sample = rows[:: len(rows) // 256 + 1]
        ordered = np.sort(self._sample, axis=0)
        low, self._median, high = _quantiles(ordered, np.array([[0.1], [0.5], [0.9]]))
        self._scale = (high - low) / 2.5  # an sd that totals do not inflate

    def subtotals(self, rows: Matrix) -> dict[int, _Match]:
        """Statistics of the rows just above them. A few rows may come between, such as a total of subtotals."""
        found: dict[int, _Match] = {}
        start, skips = 0, 1 + int(_most(np.abs(rows[0]) > 3 * np.abs(rows[2:8]).max(axis=0)))
        while run := next(
            filter(None, (self._next_run(rows, start + skip, bool(found)) for skip in range(skips))), None
        ):
            check_cancelled()
            found |= run
            start, skips = max(run) + 1, 3
            while start + 1 < len(rows) and np.array_equal(rows[start], rows[start + 1]):  # the total of one row
                found[start + 1], start = _Match("sum", _ROW_BITS), start + 2
        return found if len(found) > 1 or min(found, default=0) > 3 else {}  # 1 + 2 = 3 proves nothing

    def overall(self, rows: Matrix) -> dict[int, _Match]:
        """Statistics of all the other rows: a run of them at either end, or one anywhere."""
        count, margin = len(rows), min(_LONGEST_RUN // 2, len(rows) // 5)
        low, high = bounds(inner := rows[margin : count - margin])
        is_extreme = (_most(rows <= low, rows) | _most(rows >= high, rows)) & rows.any(axis=1)
        centres = np.nansum(rows, axis=0) / count, self._median
        is_central = [(np.abs(rows - centre) < self._scale / 100).all(axis=1) for centre in centres]
        lone = np.flatnonzero(is_extreme | is_central[0] | is_central[1])
        runs = [([place], 4 * count) for place in lone[:_MOST_TRIES].tolist()]
        for end in np.arange(count), np.arange(count)[::-1]:
            outer = end[: max(margin, 1)]
            if is_extreme[outer].any() or self.is_typical(rows[outer], inner).any():
                runs += [(end[:size].tolist(), 8) for size in range(1, min(_LONGEST_RUN, count - 4) + 1)]
        found = (self._matches(rows, run, np.delete(rows, run, axis=0), tries) for run, tries in runs)
        return max(found, key=_evidence, default={})

    def is_typical(self, ends: Matrix, rows: Matrix) -> Mask:
        """A loose test of which are like the rows' mean, median or sd."""
        _, mean, std = _moments(rows)
        centres = np.array([mean, std, self._median])
        distances = np.abs(ends - centres[:, np.newaxis])
        is_near = ~(distances > std * (0.1 + 2 / np.sqrt(min(len(rows), 1000))))
        return np.asarray(is_near.all(axis=2).any(axis=0))

    @cached_property
    def independence(self) -> Vector:
        """The share of each column's spread that the columns before it do not explain, going by ranks."""
        ranks = np.column_stack([np.searchsorted(np.sort(column), column) for column in self._sample.T])
        centred = np.vstack([ranks - ranks.mean(axis=0), np.zeros((ranks.shape[1],) * 2)])
        left = np.abs(np.diag(np.linalg.qr(centred, mode="r")))
        return np.asarray(left / np.maximum(np.linalg.norm(centred, axis=0), 1e-9))

    @cached_property
    def _unit(self) -> Vector:
        """What the last decimal of an ordinary row is worth. A mean may have more."""
        digits = np.sort(_last_digit(self._sample[:32]), axis=0)
        return np.asarray(digits[len(digits) // 3])

    def _next_run(self, rows: Matrix, start: int, is_expected: bool) -> dict[int, _Match]:
        for place in self._candidates(rows[start:]):
            first, tries = start + place, 4 * (place if is_expected else len(rows))
            run = list(range(first, min(first + _LONGEST_RUN, len(rows))))
            if first in (matches := self._matches(rows, run, rows[start:first], tries)):
                return matches
        return {}

    def _candidates(self, rows: Matrix) -> Iterator[int]:
        """The rows that equal the sum or the mean of all above them, in most columns."""
        done, size = 2, 2048
        while done < len(rows):
            window, size = rows[:size], size * 8
            gaps = np.isnan(window)
            sums = np.cumsum(np.where(gaps, 0, window), axis=0)[done - 1 : -1]
            counts = np.cumsum(~gaps, axis=0)[done - 1 : -1] if gaps.any() else np.arange(done, len(window))[:, None]
            later = window[done:]
            off_sum, off_mean = np.abs(later - sums), np.abs(later - sums / counts)
            is_close = (off_sum <= 0.1 * np.abs(later)) | (off_mean <= 0.1 * self._scale)
            if len(places := np.flatnonzero(_most(is_close, later))):
                digit = _last_digit(later[places])
                is_sum = off_sum[places] <= digit / 2 + self._unit * np.sqrt(counts[places]) + 5e-6 * np.abs(
                    sums[places]
                )
                is_mean = (off_mean[places] <= (digit + self._unit) / 2) & (self._unit.min(initial=1) < 1 or digit < 1)
                is_telling = (digit < self._scale / 4) | (np.abs(later[places]) > 8 * digit) & is_sum
                is_match = _most(is_sum | is_mean, later[places]) & is_telling.any(axis=1)
                yield from (done + places[is_match][:_MOST_TRIES]).tolist()
            done = len(window)

    def _matches(self, rows: Matrix, run: list[int], group: Matrix, tries: int) -> dict[int, _Match]:
        """Those rows of the run that are statistics of the group."""
        values, (count, mean, std) = rows[run], _moments(group)
        ordered, total, digit = np.sort(group, axis=0), count * mean, _last_digit(rows[run])
        mixed = np.where(np.abs(values[0] - total) < np.abs(values[0] - mean), total, mean)  # rates are not summed
        spreads = std, std * np.sqrt(1 - 1 / count), std**2, std / np.sqrt(count)
        expected = np.array([total, mean, mixed, *spreads, count, *_quantiles(ordered, _QUANTILES)])[:, np.newaxis]
        # The statistic may have been taken before the group's own values were rounded.
        rounding = self._unit * count ** np.where(expected == total, 0.5, -0.5) + 5e-6 * np.abs(expected)
        errors = np.abs(values - expected)  # (kinds, run, columns)
        is_equal = errors <= digit / 2 + rounding
        misses = (~is_equal & ~np.isnan(values)).sum(axis=2)
        is_match = misses <= np.array([0.4 if kind == "sum" else 0.15 for kind in _KINDS])[:, None] * is_equal.shape[2]
        if not is_match.any():
            return {}
        width = np.fmax(2 * errors, np.fmin(digit, self._unit))
        # 1 ÷ the density of the group's values there: as if normal or, if less, by the nearest quarter of them.
        distances, nearest = np.abs(group - values[:, np.newaxis]), len(group) // 4
        reach = np.fmin(2.5 * std + np.abs(expected - mean), 8 * np.partition(distances, nearest, axis=1)[:, nearest])
        reach = np.fmin(reach, 4 * np.abs(values))  # zeros and ones come together, in the small rows of counts
        chance = np.fmin(width / (self.independence * reach), 1)
        # In a column of few levels, or one that often holds this very value, equality is no surprise.
        levels = 1 + (np.diff(ordered, axis=0) > 0).sum(axis=0)
        ties = (1 - levels / count) / levels * ((values >= ordered[0]) & (values <= np.fmax.reduce(group)))
        ties, is_same = ties * (digit >= self._unit), distances == 0
        chance = np.fmax(chance, np.fmax(ties, is_same.mean(axis=1) ** np.where(is_same.sum(axis=1) > 1, 1, 2)))
        bits = np.where(is_equal, -np.log2(np.nan_to_num(chance, nan=1)), 0).sum(axis=2) - 3 * misses - log2(tries)
        bits = np.where(is_match & ~np.any(is_same.all(axis=2), axis=1), bits, 0)  # a row's duplicate is no statistic
        best = zip(run, bits.argmax(axis=0), bits.max(axis=0), strict=True)
        return {place: _Match(_KINDS[kind], evidence) for place, kind, evidence in best if evidence > _ROW_BITS}


def _evidence(matches: dict[int, _Match]) -> float:
    return sum(match.bits - _ROW_BITS for match in matches.values())


def _most(holds: Mask, rows: Matrix | None = None) -> Mask:
    """For each row, whether it holds in three fifths of the columns, or of those where `rows` has a value."""
    ones = np.ones(holds.shape[-1], np.float32)  # a product is far quicker than a sum along short rows
    return np.asarray(holds @ ones > 0.59 * (len(ones) if rows is None else (rows == rows) @ ones))


def _moments(rows: Matrix) -> tuple[Vector, Vector, Vector]:
    """Each column's count, mean and sd, missing values aside."""
    gaps, ones = np.isnan(rows), np.ones(len(rows))
    count = len(rows) - ones @ gaps
    mean = ones @ np.where(gaps, 0, rows) / count
    return count, mean, np.sqrt(ones @ np.where(gaps, 0, rows - mean) ** 2 / (count - 1))


def _quantiles(ordered: Matrix, shares: Matrix) -> Matrix:
    """(shares, columns), interpolated, from columns that are sorted with their missing values last."""
    places, columns = shares * np.maximum((ordered == ordered).sum(axis=0) - 1, 0), np.arange(ordered.shape[1])
    below, above = ordered[np.floor(places).astype(int), columns], ordered[np.ceil(places).astype(int), columns]
    return np.asarray(below + (above - below) * (places % 1))


def _last_digit(values: Matrix) -> Matrix:
    """What each value's last decimal is worth: 0.01 for 1.25, and 1 for any whole number."""
    scaled = values[..., np.newaxis] * _POWERS
    return np.asarray(0.1 ** (np.abs(scaled - np.rint(scaled)) > 1e-13 * np.abs(scaled)).sum(axis=-1))
