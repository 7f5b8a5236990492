"""Limits for T² and Q: from the tail of held-out rows, by calibration, or by the textbook formulas.

A model keeps the tail, and never the rows. It is (2, len(PROBABILITIES)): the values of T², and of Q, that a new normal
row exceeds with each probability.
"""

import math
import sys
from dataclasses import replace
from fractions import Fraction
from functools import partial
from statistics import NormalDist

import numpy as np

from app.cancellation import check_cancelled
from app.core.anomalies import ControlLimits, LeaveOneOut, Statistics, has_q
from app.core.arrays import Matrix, Vector
from app.core.fitting import fit
from app.core.pca import PCA
from app.core.summary import merge, summarise
from app.errors import InvalidInput, remedy

PROBABILITIES = np.array([1, 0.75, 0.5, 0.25, 0.1, 0.05, 0.025, 0.01, 0.005, 0.0025, 1e-3, 1e-4, 1e-5])

_TOP_ROWS = 8, 30  # the fewest and the most that a tail is extrapolated from; otherwise a tenth of the rows
_POWER = 2 / 3  # of a statistic, whose tail is taken as exponential: between those of normal and of heavy-tailed rows
_FOLDS = 5
_SERIAL = 0.15  # the least autocorrelation that matters


def limits_at(tail: Matrix, false_alarm_rate: float, *, with_q: bool) -> ControlLimits:
    """The limits that a new normal row passes, one or both, at this rate."""
    places, wanted = -np.log(PROBABILITIES), -np.log(alpha_of(false_alarm_rate, with_q=with_q))
    beyond = max(wanted - places[-1], 0) / (places[-1] - places[-2])
    t2, q = (float(np.interp(wanted, places, values) + beyond * (values[-1] - values[-2])) for values in tail)
    return ControlLimits(t2, q if with_q else None)


def alpha_of(false_alarm_rate: float, *, with_q: bool) -> float:
    """Each statistic's own rate, if the two are independent: 1 − √(1 − rate)."""
    return float(-np.expm1(np.log1p(-false_alarm_rate) / 2)) if with_q else false_alarm_rate


def tail_of(statistics: Matrix, weights: Vector) -> Matrix:
    """From T² and Q of two or more held-out rows, (2, n).

    Past the top few values it has the predictive quantiles of an exponential tail, whose mean is only estimated.
    """
    top, tail = min(np.clip(len(weights) // 10, *_TOP_ROWS), len(weights) - 1), []
    for values in np.maximum(statistics, 0) ** _POWER:
        order = np.argsort(-values)
        values, each = values[order], weights[order]
        exceeded = np.cumsum(each) / (each.sum() + each @ each / each.sum())  # i ÷ (n + 1)
        excess = np.average(values[:top] - values[top], weights=each[:top])
        predicted = values[top] + excess * top * ((exceeded[top] / PROBABILITIES) ** (1 / top) - 1)
        tail.append(np.where(exceeded[top] > PROBABILITIES, predicted, np.interp(PROBABILITIES, exceeded, values)))
    return np.asarray(np.power(tail, 1 / _POWER) * (1 + 1e-4))  # so that rounding flags no row that ties with a limit


def simulated_tail(model: LeaveOneOut, draws: int) -> Matrix:
    """The tail of normal rows that have the model's eigenvalues. It needs neither the rows nor their summary.

    Each column of such rows' scores is a direction at random among the n − 1 that centred columns can take.
    """
    pca, count, kept = model.pca, model.pca.effective_count, len(model.kept)
    eigenvalues, random = pca.eigenvalues[pca.eigenvalues > 0], np.random.default_rng(0)
    draws = np.clip(4_000_000 // len(eigenvalues), 500, draws)
    squares = random.standard_normal((len(eigenvalues), draws), np.float32) ** 2
    dimensions = max(count - pca.center, len(eigenvalues))
    lengths = squares.sum(axis=0) + random.gamma((dimensions - len(eigenvalues)) / 2, 2, draws)
    squares = np.vstack([squares[:kept] * model.kept[:, np.newaxis], eigenvalues[kept:] @ squares[kept:]])
    squares = (squares * (dimensions * (1 - 1 / count) / lengths)).T.copy()
    statistics = np.array([(squares * gains).sum(axis=1) for gains in model.gains(squares, np.full(draws, 1 / count))])
    if model.recipe.scaling.startswith("standard") and pca.center:  # a row also raised the sds that it was divided by
        statistics *= 1 + 2 * min(statistics[1].mean() / pca.total_variance, 1) / max(count - 3, 1)
    return tail_of(statistics, np.ones(draws))


def is_serial(statistics: Statistics) -> bool:
    """Whether rows resemble their neighbours, as in a time series. A row that is left out alone then has its twins."""
    scores = statistics.scores / np.sqrt(statistics.squares[:, :-1].mean(axis=0))
    least = max(_SERIAL, 3 / np.sqrt(len(scores)))
    return any(np.vdot(part[1:], part[:-1]) > least * np.vdot(part, part) for part in (scores, statistics.residuals))


def held_out_in_order(model: LeaveOneOut, rows: Matrix, weights: Vector) -> Matrix | None:
    """(2, n): T² and Q of each fifth of the rows, taken in order, under a model that is fitted to the others."""
    folds = np.array_split(np.arange(len(rows)), _FOLDS)
    summaries = [summarise(rows[fold], weights[fold]) for fold in folds]
    recipe, found = replace(model.recipe, n_components=len(model.kept), whiten=False), []
    for number, fold in enumerate(folds):
        check_cancelled()
        try:
            pca = fit(merge(summaries[:number] + summaries[number + 1 :]), recipe).pca
        except InvalidInput:  # the other rows are too few for so many components, or do not vary
            return None
        held_out = Statistics.of(pca, rows[fold])
        found.append([held_out.t2, held_out.q * has_q(model.pca)])
    return np.hstack(found)


def calibrated_limits(t2: Vector, q: Vector | None, weights: Vector, false_alarm_rate: float) -> ControlLimits:
    """From the statistics of n normal rows that were not fitted: the ⌈(n + 1)(1 − alpha)⌉-th smallest of each.

    A new row that is exchangeable with those passes such a limit with probability alpha at most, whatever their
    distribution. With weights, n is the effective sample size, and each row counts by its share of that.
    """
    weights = weights / weights.max()
    count, n_statistics = weights.sum() ** 2 / (weights @ weights), 1 if q is None else 2
    alpha = Fraction(str(false_alarm_rate)) / n_statistics  # exact in the decimals sent, so that no ceiling is one out
    if count < (needed := math.ceil(1 / alpha) - 1):
        detail = f"A false_alarm_rate of {false_alarm_rate} needs at least {needed} rows"
        rates = [rate for rate in (0.01, 0.02, 0.05, 0.1, 0.2) if round(n_statistics / rate) - 1 <= count]
        remedies = [remedy(f"Allow {rate:.0%} of false alarms", false_alarm_rate=rate) for rate in rates[:1]]
        raise InvalidInput("too_few_rows", f"{detail}, and these count as {int(count)}.", remedies=remedies)
    level = min(float((Fraction(count) + 1) * (1 - alpha)) / count, 1) - 1e-12
    limit = partial(np.quantile, q=level, weights=weights, method="inverted_cdf")
    return ControlLimits(float(limit(t2)), None if q is None else float(limit(q)))


def control_limits(pca: PCA, alpha: float) -> ControlLimits:
    """The values that a new normal row exceeds with probability alpha, if the fitted axes are the true ones.

    T²'s is k(n² − 1) ÷ (n(n − k)) × F(k, n − k), over the kept components that have variance. An uncentred model has
    estimated no mean: k(n − 1) ÷ (n − k + 1) × F(k, n − k + 1).
    """
    from scipy.special import fdtri  # SciPy is slow to load, and most requests never need it

    n, k = pca.effective_count, int(np.count_nonzero(pca.explained_variance))
    spare = max(n - k + (not pca.center), 1)  # uneven weights can leave fewer effective rows than components
    # The upper quantile as the reciprocal of a lower one, since 1 − alpha would lose a small alpha's digits.
    t2 = k * (n - 1) * (n + pca.center) / (n * spare) / float(fdtri(spare, k, alpha))
    return ControlLimits(t2, _q_limit(pca, alpha))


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
