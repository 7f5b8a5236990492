"""Rows that are a statistic of other rows, such as totals, subtotals and means. Their labels play no part.

A row is one if it equals the statistic to the digits that were saved, and if chance cannot explain that. The evidence
is counted in bits: −log₂ of the chance that an ordinary row comes as close, less log₂ of the number of tries.
"""

from collections.abc import Iterator
from functools import cached_property
from math import log2

import numpy as np

from app.cancellation import check_cancelled
from app.core.arrays import Mask, Matrix, Vector
from app.pipeline.checks.profile import Profile, bounds, probes

_ROW_BITS = 8  # that each row needs
_PROOF_BITS = 6  # that the rows need together, beyond that
_MISS_BITS = 3  # lost for each column that differs
_LONGEST_RUN = 8  # of statistics, one under another
_MOST_TRIES = 8
_FEWEST_ROWS = 4  # in a table that a statistic is taken of
_SIX_DIGITS = 5e-6  # the relative error of a number saved with them

Matches = dict[int, tuple[str, float]]  # by row: which statistic it is, and the bits of evidence


def summary_rows(rows: Matrix) -> dict[int, str]:
    """The place and the kind of each, among all the rows of a table in a few of its columns."""
    judge, n_known = _Judge(rows), -1
    found: Matches = {}
    while len(found) > n_known:  # again, for totals of subtotals
        n_known = len(found)
        for step, search in (1, judge.subtotals), (-1, judge.subtotals), (1, judge.overall):
            kept = np.delete(np.arange(len(rows)), list(found))[::step]
            new = search(rows[kept] if found else rows[::step]) if len(kept) > _FEWEST_ROWS else {}
            if _evidence(new) > _PROOF_BITS:
                found |= {int(kept[place]): match for place, match in new.items()}
    return {place: found[place][0] for place in sorted(found)}


def may_have_summary_rows(profile: Profile) -> bool:
    """Whether a table that is too long for its profile to hold is worth a second pass."""
    sample = probes(profile.sample)
    judge, (low, high) = _Judge(sample), probes(np.array([profile.low, profile.high]))
    ends = np.concatenate([profile.first[:2], profile.last[-3:]])
    # With few independent columns, ordinary rows would be near the mean too often.
    is_central = judge.any_typical(ends, sample[4:]) and np.log2(1 + 8 * judge.independence).sum() > 12
    is_extreme = ((ends == low).all(axis=1) | (ends == high).all(axis=1)) & ends.any(axis=1)
    is_huge = np.fmax(high, -low) > 300 * np.abs(np.nan_to_num(sample[4:])).mean(axis=0)
    return bool(is_central or is_extreme.any() or _most(is_huge) or judge.subtotals(profile.first.astype(np.float64)))


class _Judge:
    def __init__(self, rows: Matrix) -> None:
        self._sample = rows[:: len(rows) // 256 + 1]
        low, self._median, high = _quantiles(self._sample, [0.1, 0.5, 0.9])
        self._scale = (high - low) / 2.5  # an sd that totals do not inflate

    def subtotals(self, rows: Matrix) -> Matches:
        """Statistics of the rows just above them. A few rows may come between, such as a total of subtotals."""
        found: Matches = {}
        starts = [0, 1] if _most(np.abs(rows[0]) > 3 * np.abs(rows[2:8]).max(axis=0)) else [0]  # under a grand total
        while run := next(filter(None, (self._next_run(rows, start, bool(found)) for start in starts)), None):
            check_cancelled()
            found |= run
            start = max(run) + 1
            while start + 1 < len(rows) and np.array_equal(rows[start], rows[start + 1]):  # the total of one row
                found[start + 1] = "sum", _ROW_BITS
                start += 2
            starts = [start, start + 1, start + 2]
        return found if len(found) > 1 or min(found, default=0) >= _FEWEST_ROWS else {}  # 1 + 2 = 3 proves nothing

    def overall(self, rows: Matrix) -> Matches:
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
            if is_extreme[outer].any() or self.any_typical(rows[outer], inner):
                runs += [(end[:size].tolist(), 8) for size in range(1, min(_LONGEST_RUN, count - _FEWEST_ROWS) + 1)]
        found = (self._matches(rows, run, np.delete(rows, run, axis=0), tries) for run, tries in runs)
        return max(found, key=_evidence, default={})

    def any_typical(self, ends: Matrix, rows: Matrix) -> bool:
        """A loose test of whether one of `ends` is the mean, the sd or the median of `rows`."""
        _, mean, std = _moments(rows)
        slack = std * (0.1 + 2 / np.sqrt(min(len(rows), 1000)))
        return any(not (np.abs(end - centre) > slack).any() for end in ends for centre in (mean, std, self._median))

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

    def _next_run(self, rows: Matrix, start: int, is_expected: bool) -> Matches:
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
            if len(near := np.flatnonzero(_most(is_close, later))):  # only these are tested to their digits
                values, digit = later[near], _last_digit(later[near])
                is_sum = off_sum[near] <= digit / 2 + self._unit * np.sqrt(counts[near]) + _SIX_DIGITS * np.abs(values)
                is_mean = off_mean[near] <= (digit + self._unit) / 2
                is_precise = (digit < self._scale / 4) | (is_sum & (np.abs(values) > 8 * digit))
                yield from (
                    done + near[_most(is_sum | is_mean, values) & is_precise.any(axis=1)][:_MOST_TRIES]
                ).tolist()
            done = len(window)

    def _matches(self, rows: Matrix, run: list[int], group: Matrix, tries: int) -> Matches:
        """Those rows of the run that are statistics of the group."""
        values, digit = rows[run], _last_digit(rows[run])
        kinds, expected, noise = _statistics(group, values[0])
        errors = np.abs(values - expected)  # (kinds, run, columns)
        is_equal = errors <= digit / 2 + self._unit * noise + _SIX_DIGITS * np.abs(expected)
        misses = (~is_equal & ~np.isnan(values)).sum(axis=2)
        is_match = misses <= rows.shape[1] * np.array([[0.4 if kind == "sum" else 0.15] for kind in kinds])
        if not is_match.any():
            return {}
        chance = np.nan_to_num(self._chance(values, errors, group), nan=1)
        bits = np.where(is_equal, -np.log2(chance), 0).sum(axis=2) - _MISS_BITS * misses - log2(tries)
        # It must also be that large, which has a chance of 1 ÷ size² under a Pareto tail.
        size = np.median(np.nan_to_num(np.abs(values) / np.fmax.reduce(np.abs(group)), posinf=1), axis=1)
        bits += 2 * np.log2(size.clip(1, 16)) * (misses == 0)
        is_duplicate = np.array([(group == row).all(axis=1).any() for row in values])
        bits = np.where(is_match & ~is_duplicate, bits, 0)
        best = zip(run, bits.argmax(axis=0), bits.max(axis=0), strict=True)
        return {place: (kinds[kind], evidence) for place, kind, evidence in best if evidence > _ROW_BITS}

    def _chance(self, values: Matrix, errors: Matrix, group: Matrix) -> Matrix:
        """That an ordinary value would come as close: the width of the miss, times the group's density there."""
        count, mean, std = _moments(group)
        digit, distances = _last_digit(values), np.abs(group - values[:, np.newaxis])
        # The density is the greatest of three: a normal one, that of the nearest quarter of the group, and one for
        # values near zero, which come together in the small rows of counts.
        quarter = np.partition(distances, len(group) // 4, axis=1)[:, len(group) // 4]
        spread = np.fmin.reduce([2.5 * std + np.abs(values - mean), 8 * quarter, 4 * np.abs(values)])
        chance = np.fmin(np.fmax(2 * errors, np.fmin(digit, self._unit)) / (self.independence * spread), 1)
        # In a column of few levels, or one that often holds this very value, equality is no surprise.
        low, high = bounds(group)
        levels = 1 + (np.diff(np.sort(group, axis=0), axis=0) > 0).sum(axis=0)
        as_level = (1 - levels / count) / levels * ((values >= low) & (values <= high) & (digit >= self._unit))
        n_equal = (distances == 0).sum(axis=1)
        as_repeat = (n_equal / len(group)) ** np.where(n_equal > 1, 1, 2)  # an extreme always has one equal
        return np.asarray(np.fmax(chance, np.fmax(as_level, as_repeat)))


def _statistics(group: Matrix, row: Vector) -> tuple[list[str], Matrix, Matrix]:
    """Their names; their values, (kinds, 1, columns); and how much the rounding of the group's cells can move each."""
    count, mean, std = _moments(group)
    total = count * mean
    named = [
        ("sum", total),
        ("mean", mean),
        ("sum", np.where(np.abs(row - total) < np.abs(row - mean), total, mean)),  # rates are averaged, not summed
        ("sd", std),
        ("sd", std * np.sqrt(1 - 1 / count)),
        ("variance", std**2),
        ("standard error", std / np.sqrt(count)),
        ("count", count),
        *zip(
            ("least", "quartile", "median", "quartile", "greatest"),
            _quantiles(group, [0, 0.25, 0.5, 0.75, 1]),
            strict=True,
        ),
    ]
    expected = np.array([values for _, values in named])[:, np.newaxis]
    return [name for name, _ in named], expected, count ** np.where(expected == total, 0.5, -0.5)


def _evidence(matches: Matches) -> float:
    return sum(bits - _ROW_BITS for _, bits in matches.values())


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


def _quantiles(rows: Matrix, shares: list[float]) -> Matrix:
    """(shares, columns), missing values aside. NumPy's nanquantile would loop over the columns, and warn."""
    ordered, columns = np.sort(rows, axis=0), np.arange(rows.shape[1])
    places = np.outer(shares, np.maximum((~np.isnan(rows)).sum(axis=0) - 1, 0))
    below, above = ordered[np.floor(places).astype(int), columns], ordered[np.ceil(places).astype(int), columns]
    return np.asarray(below + (above - below) * (places % 1))


def _last_digit(values: Matrix) -> Matrix:
    """What each value's last decimal is worth: 0.01 for 1.25, and 1 for any whole number."""
    scaled = values[..., np.newaxis] * 10.0 ** np.arange(10)
    return np.asarray(0.1 ** (np.abs(scaled - np.rint(scaled)) > 1e-13 * np.abs(scaled)).sum(axis=-1))
