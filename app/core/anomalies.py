"""Which rows are anomalous: far from the centre within the model (T²), or far from the model itself (Q)."""

import math
import sys
from dataclasses import dataclass
from fractions import Fraction
from statistics import NormalDist

import numpy as np

from app.core.arrays import Indexes, Mask, Matrix, Vector
from app.core.pca import PCA
from app.errors import InvalidInput, remedy

DEFAULT_ALPHA = 0.01
BLAMED_COLUMNS = 3


@dataclass(frozen=True)
class ControlLimits:
    t2: float
    q: float | None  # None when the model leaves no variance out, or does not know how that is spread


@dataclass(frozen=True, eq=False)
class Anomalies:
    """An incomplete row has NaN statistics and is not flagged. The arrays after `flagged` cover the f flagged rows."""

    t2: Vector  # (n,)
    q: Vector  # (n,)
    flagged: Mask  # (n,)
    blamed: Indexes  # (f, ≤ 3): the columns with the largest share of the statistic further over its limit
    contributions: Matrix  # (f, ≤ 3): those shares
    deviations: Matrix  # (f, ≤ 3): their signed sds from the mean; NaN for a column that was constant
    seen: Matrix  # (f, ≤ 3): their cells, in the columns' units
    expected: Matrix  # (f, ≤ 3): the cells' reconstruction where Q is to blame, and the mean where T² is


def control_limits(pca: PCA, alpha: float = DEFAULT_ALPHA) -> ControlLimits:
    """The values that a new normal row exceeds with probability alpha."""
    return ControlLimits(_t2_limit(pca, alpha), _q_limit(pca, alpha))


def own_row_limits(pca: PCA, alpha: float = DEFAULT_ALPHA) -> ControlLimits:
    """The limits for the rows that were fitted, whose T² is (n − 1)² ÷ n × Beta(k ÷ 2, (n − k − 1) ÷ 2).

    That is Tracy, Young and Mason's (1992). With n − 1 components every row has the same T², and none is flagged.
    """
    from scipy.special import betainccinv

    n, k = pca.effective_count, int(np.count_nonzero(pca.explained_variance))
    most, spare = (n - 1) * (n - pca.center) / n, n - pca.center - k
    t2 = most * float(betainccinv(k / 2, spare / 2, alpha)) if spare > 0 else _t2_limit(pca, alpha)
    return ControlLimits(t2, _q_limit(pca, alpha))


def calibrated_limits(t2: Vector, q: Vector | None, false_alarm_rate: float) -> ControlLimits:
    """From the statistics of n normal rows that were not fitted: the ⌈(n + 1)(1 − alpha)⌉-th smallest of each.

    A new row that is exchangeable with those passes such a limit with probability alpha at most, whatever their
    distribution.
    """
    if len(t2) < (needed := rows_needed(false_alarm_rate, q is not None)):
        detail = f"A false_alarm_rate of {false_alarm_rate} needs at least {needed} rows, and there are {len(t2)}."
        rates = [rate for rate in (0.01, 0.02, 0.05, 0.1, 0.2) if rows_needed(rate, q is not None) <= len(t2)]
        remedies = [remedy(f"Allow {rate:.0%} of false alarms", false_alarm_rate=rate) for rate in rates[:1]]
        raise InvalidInput("too_few_rows", detail, remedies=remedies)
    place = math.ceil((len(t2) + 1) * (1 - _alpha(false_alarm_rate, q is not None))) - 1
    return ControlLimits(float(np.sort(t2)[place]), None if q is None else float(np.sort(q)[place]))


def rows_needed(false_alarm_rate: float, has_q: bool) -> int:
    """The least n for which ⌈(n + 1)(1 − alpha)⌉ ≤ n."""
    return math.ceil(1 / _alpha(false_alarm_rate, has_q)) - 1


def leaves_variance_out(pca: PCA) -> bool:
    """Whether Q measures anything but rounding."""
    if pca.is_partial:
        return pca.n_components < len(pca.mean) and pca.retained_ratio < 1 - 1e-9
    return bool(pca.eigenvalues[pca.n_components :].any())


def find_anomalies(pca: PCA, rows: Matrix, limits: ControlLimits) -> Anomalies:
    axes = pca.components[: np.count_nonzero(pca.explained_variance)]
    standardised = pca.standardise(rows)
    scores = standardised @ axes.T
    residuals = standardised - scores @ axes
    whitened = scores / np.sqrt(pca.eigenvalues[: len(axes)])
    t2, q = np.einsum("ij,ij->i", whitened, whitened), np.einsum("ij,ij->i", residuals, residuals)

    q_limit = np.inf if limits.q is None else limits.q
    flagged = (t2 > limits.t2) | (q > q_limit)
    with np.errstate(divide="ignore", invalid="ignore"):  # a calibrated limit can be 0
        by_q = ((q / q_limit > t2 / limits.t2) | (t2 <= limits.t2))[flagged, np.newaxis]
    # Turned back onto the columns, the whitened scores keep their length, so their squares share out T² in full.
    parts = np.where(by_q, residuals[flagged], whitened[flagged] @ axes) ** 2
    blamed = np.argsort(-parts, axis=1, kind="stable")[:, :BLAMED_COLUMNS]
    in_sds = standardised[flagged] * (pca.scale / np.where(pca.varies, pca.std, np.nan))
    shares = np.take_along_axis(parts, blamed, axis=1) / parts.sum(axis=1, keepdims=True)
    seen = np.take_along_axis(rows[flagged], blamed, axis=1)
    errors = np.take_along_axis(residuals[flagged], blamed, axis=1) * pca.scale[blamed]
    expected = np.where(by_q, seen - errors, pca.mean[blamed])
    return Anomalies(t2, q, flagged, blamed, shares, np.take_along_axis(in_sds, blamed, axis=1), seen, expected)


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
