"""Which rows are anomalous and which columns are to blame; and limits by the textbook formulas or by calibration."""

import math
import sys
from dataclasses import dataclass
from fractions import Fraction
from functools import partial
from statistics import NormalDist

import numpy as np

from app.core.arrays import Indexes, Mask, Matrix, Vector
from app.core.pca import PCA
from app.core.statistics import ControlLimits, Statistics
from app.errors import InvalidInput, remedy

BLAMED_COLUMNS = 3


@dataclass(frozen=True, eq=False)
class Anomalies:
    """An incomplete row has NaN statistics and is not flagged. The arrays after `flagged` cover the f flagged rows."""

    t2: Vector  # (n,)
    q: Vector  # (n,)
    flagged: Mask  # (n,)
    blamed: Indexes  # (f, ≤ 3): the columns with the largest parts in the statistics; from d on, those of `novel`
    contributions: Matrix  # (f, ≤ 3): their shares of all the positive parts
    deviations: Matrix  # (f, ≤ 3): their signed sds from the mean; NaN for a column that was constant
    seen: Matrix  # (f, ≤ 3): their cells, in the columns' units
    expected: Matrix  # (f, ≤ 3): the cells' reconstruction where Q is to blame, and the mean where T² is


def control_limits(pca: PCA, alpha: float) -> ControlLimits:
    """The values that a new normal row exceeds with probability alpha."""
    return ControlLimits(_t2_limit(pca, alpha), _q_limit(pca, alpha))


def calibrated_limits(t2: Vector, q: Vector | None, weights: Vector, false_alarm_rate: float) -> ControlLimits:
    """From the statistics of n normal rows that were not fitted: the ⌈(n + 1)(1 − alpha)⌉-th smallest of each.

    A new row that is exchangeable with those passes such a limit with probability alpha at most, whatever their
    distribution. With weights, n is the effective sample size, and each row counts by its share of that.
    """
    weights = weights / weights.max(initial=1e-300)
    count, has_q = weights.sum() ** 2 / (weights @ weights) if len(weights) else 0, q is not None
    if count < (needed := rows_needed(false_alarm_rate, has_q)):
        detail = (
            f"A false_alarm_rate of {false_alarm_rate} needs at least {needed} rows, and these count as {int(count)}."
        )
        rates = [rate for rate in (0.01, 0.02, 0.05, 0.1, 0.2) if rows_needed(rate, has_q) <= count]
        remedies = [remedy(f"Allow {rate:.0%} of false alarms", false_alarm_rate=rate) for rate in rates[:1]]
        raise InvalidInput("too_few_rows", detail, remedies=remedies)
    level = min(float((Fraction(count) + 1) * (1 - _alpha(false_alarm_rate, has_q))) / count, 1) - 1e-12
    limit = partial(np.quantile, q=level, weights=weights, method="inverted_cdf")
    return ControlLimits(float(limit(t2)), None if q is None else float(limit(q)))


def rows_needed(false_alarm_rate: float, has_q: bool) -> int:
    """The least n for which ⌈(n + 1)(1 − alpha)⌉ ≤ n."""
    return math.ceil(1 / _alpha(false_alarm_rate, has_q)) - 1


def find_anomalies(pca: PCA, rows: Matrix, limits: ControlLimits, statistics: Statistics, novel: Mask) -> Anomalies:
    """A row is flagged if it is over either limit, or if `novel`, (n, d or more), marks any of its cells."""
    t2, q, q_limit = statistics.t2, statistics.q, np.inf if limits.q is None else limits.q
    flagged = (t2 > limits.t2) | (q > q_limit) | novel.any(axis=1)
    parts = np.maximum(statistics.parts(limits, novel, flagged), 0)
    blamed = np.argsort(-parts, axis=1, kind="stable")[:, :BLAMED_COLUMNS]
    shares = np.take_along_axis(parts, blamed, axis=1) / parts.sum(axis=1, keepdims=True)

    def of_blamed(cells: Matrix) -> Matrix:
        within = np.take_along_axis(cells, np.minimum(blamed, rows.shape[1] - 1), axis=1)
        return np.where(blamed < rows.shape[1], within, np.nan)

    with np.errstate(divide="ignore", invalid="ignore"):  # a calibrated limit can be 0
        by_q = ((q / q_limit > t2 / limits.t2) | (t2 <= limits.t2))[flagged, np.newaxis]
    errors = statistics.image(statistics.residual_gains[flagged], flagged) * pca.scale
    in_sds = statistics.standardised[flagged] * (pca.scale / np.where(pca.varies, pca.std, np.nan))
    cells = in_sds, rows[flagged], np.where(by_q, rows[flagged] - errors, pca.mean)
    return Anomalies(t2, q, flagged, blamed, shares, *map(of_blamed, cells))


def _alpha(false_alarm_rate: float, has_q: bool) -> Fraction:
    """Each statistic's part of the rate. It is exact in the decimals that were sent, so that no ceiling is one out."""
    return Fraction(str(false_alarm_rate)) / (1 + has_q)


def _t2_limit(pca: PCA, alpha: float) -> float:
    """k(n² − 1) ÷ (n(n − k)) × F(k, n − k), over the kept components that have variance.

    An uncentred model has estimated no mean: k(n − 1) ÷ (n − k + 1) × F(k, n − k + 1).
    """
    from scipy.special import fdtri  # SciPy is slow to load, and most requests never need it

    n, k = pca.effective_count, int(np.count_nonzero(pca.explained_variance))
    spare = max(n - k + (not pca.center), 1)  # uneven weights can leave fewer effective rows than components
    # The upper quantile as the reciprocal of a lower one, since 1 − alpha would lose a small alpha's digits.
    return k * (n - 1) * (n + pca.center) / (n * spare) / float(fdtri(spare, k, alpha))


def _q_limit(pca: PCA, alpha: float) -> float | None:
    """Jackson and Mudholkar's (1979) approximation, from the eigenvalues left out."""
    left_out = pca.eigenvalues[pca.n_components :]
    if not left_out.any():
        return None
    theta1, theta2, theta3 = (float(((left_out / left_out[0]) ** power).sum()) for power in (1, 2, 3))
    h0 = max(1 - 2 * theta1 * theta3 / (3 * theta2**2), 0.001)
    z = -NormalDist().inv_cdf(alpha)
    base = z * h0 * np.sqrt(2 * theta2) / theta1 + 1 + theta2 * h0 * (h0 - 1) / theta1**2
    return min(float(left_out[0]) * float(theta1 * max(base, 0.0) ** (1 / h0)), sys.float_info.max)
