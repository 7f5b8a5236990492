"""A model's alarm limits: from a sample of the fit's rows, from its parents, or from its eigenvalues alone."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise, starmap
from weakref import WeakKeyDictionary

import numpy as np

from app.core.anomalies import LeaveOneOut, Statistics, has_q, leaves_variance_out
from app.core.arrays import Mask, Matrix
from app.core.limits import held_out_in_order, is_serial, simulated_tail, tail_of
from app.core.pca import PCA
from app.model.held_out import HeldOutLimits
from app.model.model import Model
from app.pipeline.sample import Candidates, Sample, dense

Gathered = Candidates | Sample | None

_SAMPLE_CELLS = 1 << 20
_FEWEST_ROWS, _FEWEST_SPARSE_ROWS, _MOST_ROWS = 100, 300, 1500  # in a sample
_CHUNK_CELLS = 1 << 16
_ENOUGH_ROWS = 30  # to show a tail
_GROSS = 30  # times the step from the median to the 80th percentile: a row past that must not set the limit
_MOST_PARENTS = 5  # the largest speak for the others
_RATIO_DRAWS, _DRAWS = 1000, 8000  # the same draws serve both sides of a ratio, so their noise mostly cancels

_simulated: WeakKeyDictionary[Model, HeldOutLimits | None] = WeakKeyDictionary()


def gathered(sample: Gathered, later: Gathered) -> Gathered:
    """The sample of a pass so far, with the next block or part added."""
    if later is None:
        return sample
    if not isinstance(sample, Sample):
        if isinstance(later, Sample):
            return later
        rows = later.encoded.matrix
        fewest = _FEWEST_ROWS if isinstance(rows, np.ndarray) else _FEWEST_SPARSE_ROWS
        sample = Sample(int(np.clip(_SAMPLE_CELLS // rows.shape[1], fewest, _MOST_ROWS)))
    sample.add(later)
    return sample


@np.errstate(all="ignore")
def with_held_out_limits(model: Model, sample: Gathered, total_weight: float) -> Model:
    assert isinstance(sample, Sample)
    return _with(model, _from_rows(model, sample, total_weight))


@np.errstate(all="ignore")
def with_inherited_limits(child: Model, parents: Sequence[Model], appended: Gathered, total_weight: float) -> Model:
    """The limits for normal rows, times how far the parents' rows and any appended ones were from being such rows."""
    largest = sorted(parents, key=lambda parent: -parent.pca.n_samples)[:_MOST_PARENTS]
    stored = [model for model in largest if model.record.held_out_limits]
    sources = [(model.pca.n_samples, model, limits) for model in stored if (limits := held_out_limits(model))]
    if isinstance(appended, Sample) and len(appended) >= _ENOUGH_ROWS:
        limits = _from_rows(child, appended, total_weight)
        sources += [(appended.total, child, limits)] if limits else []
    if not sources:
        return _with(child, None)
    models = dict.fromkeys([child, *(model for _, model, _ in sources)])
    normal = {model: simulated_tail(LeaveOneOut(model.pca, model.recipe), _RATIO_DRAWS) for model in models}
    # A model that has no Q lends its ratio for T² to both.
    ratios = [(limits.tail / normal[model])[[0, int(has_q(model.pca))]] for _, model, limits in sources]
    counts = np.array([count for count, _, _ in sources])
    # A small parent's ratio is mostly its margin for having few rows, which a larger child needs less of.
    trust = (1 + _ENOUGH_ROWS / child.pca.n_samples) / (1 + _ENOUGH_ROWS / counts)
    ratio = np.average(np.nan_to_num(ratios) ** trust[:, np.newaxis, np.newaxis], 0, counts)
    tail = np.maximum.accumulate(normal[child] * ratio, axis=1)
    rare_changes = np.average([limits.rare_changes for _, _, limits in sources], weights=counts)
    return _with(child, _limits(tail, float(rare_changes)))


@np.errstate(all="ignore")
def held_out_limits(model: Model) -> HeldOutLimits | None:
    """A model that was stored without them gets those of normal rows, if it knows all its eigenvalues."""
    if not has_q(model.pca) and model.pca.n_samples - model.pca.center <= np.count_nonzero(model.pca.eigenvalues):
        return None  # without any one row, the others cannot give these components
    if model.record.held_out_limits or model.pca.is_partial:
        return model.record.held_out_limits
    if model not in _simulated:
        # A column that is 0 in every row but one has a variance of n × mean².
        (mean, std), count = model.mean_and_std, model.pca.n_samples
        is_rare = (std > 0) & np.isclose(std**2, count * mean**2, rtol=1e-6, atol=0)
        rare_changes = _rate_of(int(is_rare[: len(model.encoder.numeric)].sum()), count)
        _simulated[model] = _limits(simulated_tail(LeaveOneOut(model.pca, model.recipe), _DRAWS), rare_changes)
    return _simulated[model]


def _from_rows(model: Model, sample: Sample, total_weight: float) -> HeldOutLimits | None:
    """Each sampled row is scored by the model of all the others or, in a time series, of all but its neighbours."""
    pca, (rows, weights, filled) = model.pca, sample.arrays
    (count, width), numeric = rows.shape, len(model.encoder.numeric)
    others = LeaveOneOut(pca, model.recipe, _residual_eigenvalue(pca, rows))
    statistics, rare, serial, step = np.empty((2, count)), 0, [], _rows_at_once(width)
    for chunk in starmap(slice, pairwise(np.linspace(0, count, max(count // step, 1) + 1).astype(int))):
        found = others.statistics(dense(rows[chunk]), weights[chunk] / total_weight)
        assert found.sole_changes is not None
        statistics[:, chunk] = found.t2, found.q * has_q(pca)
        rare += int(found.sole_changes[:, :numeric].any(axis=1).sum())
        serial.append(is_serial(found))

    chosen = ~_outliers(pca, rows, statistics)
    # A filled row is not like a complete one: a mean shrinks its scores, and an estimate its residual.
    if has_complete := np.count_nonzero(chosen & (filled == 0)) >= np.clip(count / 2, 2, _ENOUGH_ROWS):
        chosen &= filled == 0
    elif model.spec.missing == "mean":
        statistics[0] /= (1 - filled.mean()) ** 2
    tail = tail_of(statistics[:, chosen], weights[chosen])
    if not (has_complete or pca.is_partial):
        tail = np.maximum(tail, simulated_tail(others, _RATIO_DRAWS))
    can_refit = isinstance(rows, np.ndarray) and count >= min(pca.n_samples / 2, 2 * width)
    if can_refit and np.mean(serial) >= 0.5 and (blocked := held_out_in_order(others, rows, weights)) is not None:
        tail = np.maximum(tail, tail_of(blocked[:, chosen], weights[chosen]))
    return _limits(tail, _rate_of(rare, count), others.residual_eigenvalue)


def _outliers(pca: PCA, rows: Matrix, statistics: Matrix) -> Mask:
    """The gross rows, except where several share a rare value of a column that mostly holds another, as a level is."""
    median, upper = np.quantile(statistics, [0.5, 0.8], axis=1, method="higher", keepdims=True)
    is_gross: Mask = (statistics > median + _GROSS * (upper - median)).any(axis=0)
    gross = np.flatnonzero(is_gross)
    causes = np.array([np.abs(pca.standardise(dense(rows[[row]]))).argmax() for row in gross], np.intp)
    for column, count in zip(*np.unique(causes, return_counts=True), strict=True):
        values = dense(rows[:, [column]])
        if count > 2 and np.mean(values == np.median(values)) > 0.5:
            is_gross[gross[causes == column]] = False
    return is_gross


def _residual_eigenvalue(pca: PCA, rows: Matrix) -> float | None:
    """Σλ² is the sum of the squared products of every two rows' residuals, over (n − 1)²."""
    if not (pca.is_partial and leaves_variance_out(pca)):
        return None
    some = rows[np.unique(np.linspace(0, rows.shape[0] - 1, min(_rows_at_once(rows.shape[1]), 200)).astype(int))]
    residuals, count = Statistics.of(pca, dense(some)).residuals, pca.effective_count
    products = residuals @ residuals.T
    unit = products.trace() / len(products)
    squares = (products / unit) ** 2
    pairs = (squares.sum() - squares.trace()) / (len(products) * (len(products) - 1))
    return float(unit * (pairs + squares.diagonal().mean() / (count - 1))) if unit > 0 else None


def _rows_at_once(width: int) -> int:
    """Few enough to stay in the processor's cache, or else in memory, and enough to repay a product with the axes."""
    return max(_CHUNK_CELLS // width, min(_SAMPLE_CELLS // width, 50), 2)


def _rate_of(changes: int, count: int) -> float:
    """One row that changes a constant column may be a fault, so it is no evidence that such changes are ordinary."""
    return min(max(changes - 1, 0) / count, 1)


def _limits(tail: Matrix, rare_changes: float, residual_eigenvalue: float | None = None) -> HeldOutLimits | None:
    """None if the values are so large that the statistics overflow."""
    if not np.isfinite(tail).all():
        return None
    t2, q = tail.tolist()
    return HeldOutLimits(t2=t2, q=q, rare_changes=rare_changes, residual_eigenvalue=residual_eigenvalue)


def _with(model: Model, limits: HeldOutLimits | None) -> Model:
    return replace(model, record=model.record.changed(held_out_limits=limits))
