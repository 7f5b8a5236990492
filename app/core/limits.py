"""Alarm limits from the statistics of held-out rows. A model keeps their upper tail, and never the rows.

A tail is (2, len(PROBABILITIES)): the values of T², and of Q, that a new normal row exceeds with each probability.
"""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from app.cancellation import check_cancelled
from app.core.arrays import Mask, Matrix, Vector
from app.core.fitting import fit
from app.core.leave_one_out import LeaveOneOut
from app.core.statistics import ControlLimits, Statistics, has_q
from app.core.summary import merge, summarise
from app.errors import InvalidInput

PROBABILITIES = np.array([1, 0.75, 0.5, 0.25, 0.1, 0.05, 0.025, 0.01, 0.005, 0.0025, 1e-3, 1e-4, 1e-5])

_TOP_ROWS = 8, 30  # the fewest and the most that a tail is extrapolated from; otherwise a tenth of the rows
_POWER = 2 / 3  # of a statistic, whose tail is taken as exponential: between those of normal and of heavy-tailed rows
_GROSS = 30  # times the step from the median to the 80th percentile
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
    """From T² and Q of two or more held-out rows, (2, n)."""
    return np.array([_quantiles(values, weights) for values in statistics])


def _quantiles(values: Vector, weights: Vector) -> Vector:
    """Past the top few values, the predictive quantiles of an exponential tail, whose mean is only estimated."""
    order = np.argsort(-values)
    values, weights = np.maximum(values[order], 0) ** _POWER, weights[order]
    exceeded = np.cumsum(weights) / (weights.sum() + weights @ weights / weights.sum())  # i ÷ (n + 1)
    top = min(np.clip(len(values) // 10, *_TOP_ROWS), len(values) - 1)
    excess = np.average(values[:top] - values[top], weights=weights[:top])
    predicted = values[top] + excess * top * ((exceeded[top] / PROBABILITIES) ** (1 / top) - 1)
    quantiles = np.where(exceeded[top] > PROBABILITIES, predicted, np.interp(PROBABILITIES, exceeded, values))
    return np.asarray(quantiles ** (1 / _POWER) * (1 + 1e-4))  # so that rounding flags no row that ties with a limit


def are_gross(values: Vector) -> Mask:
    """Which values lie so far past the rest that they are outliers, and must not set the limit."""
    median, upper = np.sort(values)[[len(values) // 2, len(values) * 4 // 5]]
    return np.asarray(values > median + _GROSS * (upper - median))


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
    with suppress(InvalidInput):  # the other rows are too few for so many components, or do not vary
        for number, fold in enumerate(folds):
            check_cancelled()
            pca = fit(merge(summaries[:number] + summaries[number + 1 :]), recipe).pca
            held_out = Statistics.of(pca, rows[fold])
            found.append([held_out.t2, held_out.q * has_q(model.pca)])
        return np.hstack(found)
    return None
