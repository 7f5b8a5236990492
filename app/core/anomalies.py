"""Which rows are odd: far from the centre within the model (T²), or far from the model itself (Q)."""

import sys
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from app.core.arrays import Indexes, Mask, Matrix, Vector
from app.core.pca import PCA

DEFAULT_ALPHA = 0.01
BLAMED_COLUMNS = 3


@dataclass(frozen=True)
class ControlLimits:
    t2: float
    q: float | None  # None when the model leaves no variance out


@dataclass(frozen=True, eq=False)
class Anomalies:
    """A row with a gap has NaN statistics and is not flagged. The last three arrays cover the f flagged rows."""

    t2: Vector  # (n,)
    q: Vector  # (n,)
    flagged: Mask  # (n,)
    blamed: Indexes  # (f, ≤ 3): the columns with the largest share of the statistic further over its limit
    contributions: Matrix  # (f, ≤ 3): those shares
    deviations: Matrix  # (f, ≤ 3): their signed sds from the mean; NaN for a column that was constant


def control_limits(pca: PCA, alpha: float = DEFAULT_ALPHA) -> ControlLimits:
    """The values that a new normal row exceeds with probability alpha."""
    return ControlLimits(_t2_limit(pca, alpha), _q_limit(pca, alpha))


def find_anomalies(pca: PCA, rows: Matrix, limits: ControlLimits) -> Anomalies:
    axes = pca.components[: np.count_nonzero(pca.explained_variance)]
    standardised = pca.standardise(rows)
    scores = standardised @ axes.T
    residuals = standardised - scores @ axes
    whitened = scores / np.sqrt(pca.eigenvalues[: len(axes)])
    t2, q = np.einsum("ij,ij->i", whitened, whitened), np.einsum("ij,ij->i", residuals, residuals)

    q_limit = np.inf if limits.q is None else limits.q
    flagged = (t2 > limits.t2) | (q > q_limit)
    by_q = (q / q_limit > t2 / limits.t2)[flagged, np.newaxis]
    # Turned back onto the columns, the whitened scores keep their length, so their squares share out T² in full.
    parts = np.where(by_q, residuals[flagged], whitened[flagged] @ axes) ** 2
    blamed = np.argsort(-parts, axis=1, kind="stable")[:, :BLAMED_COLUMNS]
    in_sds = standardised[flagged] * (pca.scale / np.where(pca.varies, pca.deviation, np.nan))
    shares = np.take_along_axis(parts, blamed, axis=1) / parts.sum(axis=1, keepdims=True)
    return Anomalies(t2, q, flagged, blamed, shares, np.take_along_axis(in_sds, blamed, axis=1))


def _t2_limit(pca: PCA, alpha: float) -> float:
    """k(n² − 1) ÷ (n(n − k)) × F(k, n − k), over the kept components that have variance."""
    from scipy.special import fdtri  # SciPy is slow to load, and most requests never need it

    n, k = pca.n_samples, int(np.count_nonzero(pca.explained_variance))
    # The upper quantile as the reciprocal of a lower one, since 1 − alpha would lose a small alpha's digits.
    return k * (n * n - 1) / (n * (n - k)) / float(fdtri(n - k, k, alpha))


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
