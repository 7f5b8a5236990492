"""Watching a process with a model: set its limits from normal rows, and measure how far new rows have drifted."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from typing import TypeVar

import numpy as np
from pydantic import Field

from app.core.anomalies import calibrated_limits
from app.core.arrays import Matrix, Vector
from app.core.drift import drift_moments, drift_of
from app.core.moments import merge_moments
from app.core.statistics import Statistics, has_q
from app.errors import InvalidInput, Notice, listing
from app.model.identity import issued
from app.model.inheritance import LASTING_WARNINGS
from app.model.model import CalibratedLimits, Model
from app.model.spec import Spec
from app.pipeline.dataset import Uploaded, analysed_only
from app.pipeline.detector import changed_constants
from app.pipeline.gaps import Gaps
from app.pipeline.limits import held_out_limits
from app.pipeline.opening import ApplyOptions, open_for_model
from app.pipeline.own_rows import own_rows, with_weights
from app.service.anomalies import DEFAULT_RATE, Rate, anomaly_encoder
from app.service.catalog import save_model
from app.service.context import Service
from app.tables.table import Block
from app.tables.upload import Upload

T = TypeVar("T")

_TOP_COLUMNS = 10


class CalibrateOptions(ApplyOptions):
    false_alarm_rate: Rate = Field(
        default=DEFAULT_RATE, description="How often a normal row may pass either limit. 0.01 if not given."
    )
    ttl_seconds: int | None = Field(
        default=None, ge=1, le=10**10, description=Spec.model_fields["ttl_seconds"].description
    )


@dataclass
class DriftedColumn:
    """The change in a column's mean, in training sds, and its sd over the training sd. Null where that is undefined."""

    column: str
    shift: float | None
    spread_ratio: float | None


@dataclass
class Drift:
    """`mean_shift` is about 1 for independent rows that have not drifted."""

    model_id: str
    n_rows: int
    mean_shift: float
    retained_variance_ratio: float | None
    top_columns: list[DriftedColumn]
    warnings: list[Notice]


def calibrate(service: Service, parent: Model, upload: Upload, options: CalibrateOptions) -> Model:
    """A child with the same components, and limits that these rows pass at the given rate."""

    def measure(rows: Matrix, weights: Vector | None) -> Matrix:
        found, changes = Statistics.of(parent.pca, rows), changed_constants(parent, rows).any(axis=1)
        return np.array([found.t2, found.q, changes, np.ones(len(rows)) if weights is None else weights])

    rows, (t2, q, changes, weights), warnings = _over_usable_rows(
        service, parent, upload, options, measure, lambda parts: np.hstack(list(parts))
    )
    if not np.isfinite(t2 + q).all():
        raise _overflow()
    found = calibrated_limits(t2, q if has_q(parent.pca) else None, weights, options.false_alarm_rate)
    limits = CalibratedLimits(false_alarm_rate=options.false_alarm_rate, t2=found.t2, q=found.q, n_rows=len(t2))
    if held_out := held_out_limits(parent):
        held_out = held_out.model_copy(update={"rare_changes": float(np.average(changes, weights=weights))})

    is_as_long = -parent.record.n_values_filled <= len(t2) - parent.pca.n_samples <= parent.record.n_rows_dropped
    if is_as_long and own_rows(rows, parent):
        message = "These are the rows that the model was fitted to, which it suits better than new ones."
        warnings.append(Notice("own_rows", f"{message} So the limits are too low for new rows."))
    warnings = [*(notice for notice in parent.record.warnings if notice.code in LASTING_WARNINGS), *warnings]
    spec = parent.spec.model_copy(update={"ttl_seconds": options.ttl_seconds})
    record = parent.record.changed(parents=[parent.id], limits=limits, held_out_limits=held_out, warnings=warnings)
    child = replace(parent, record=issued(record, spec), spec=spec)
    save_model(service, child, service.models.joint_summary(parent.id) if parent.growable else None)
    return child


def measure_drift(service: Service, model: Model, upload: Upload, options: ApplyOptions) -> Drift:
    measure = partial(drift_moments, model.pca)
    _, totals, warnings = _over_usable_rows(service, model, upload, options, measure, merge_moments)
    with np.errstate(all="ignore"):
        found = drift_of(totals, model.pca, *model.mean_and_std)
    if not np.isfinite(found.mean_shift):
        raise _overflow()
    # A column that was constant has no sd to measure by, but any change in it comes first.
    mean, std = model.mean_and_std
    varies, new_mean = totals.varies[: len(mean)], totals.mean[: len(mean)]
    has_changed = (std == 0) & (varies | ~np.isclose(new_mean, mean, rtol=1e-12, atol=0))
    size = np.where(has_changed, np.inf, np.nan_to_num(np.abs(found.shifts), nan=-1))
    order = np.argsort(-size, kind="stable")[:_TOP_COLUMNS]
    top = [DriftedColumn(model.columns[i], found.shifts[i], found.spread_ratios[i]) for i in order]
    if changed := [model.columns[index] for index in np.flatnonzero(has_changed)]:
        message = f"Constant in the fit, but changed here: {listing(changed)}."
        warnings.append(Notice("constant_columns", message, changed))
    return Drift(model.id, totals.count, found.mean_shift, found.retained_variance_ratio, top, warnings)


def _over_usable_rows(
    service: Service,
    model: Model,
    upload: Upload,
    options: ApplyOptions,
    measure: Callable[[Matrix, Vector | None], T],
    merge: Callable[[Iterable[T]], T],
) -> tuple[Uploaded, T, list[Notice]]:
    """One pass over the rows that are complete and have weight, if the table has the model's weight column."""
    scan = open_for_model(upload.open, model, options, service.settings, every_row=False)
    weighed, encoder = with_weights(scan, anomaly_encoder(service, model, options), model)
    gaps = Gaps()

    def work(block: Block) -> tuple[T | None, Gaps]:
        encoded = encoder.encode(block)
        rows, weights = encoded.rows(encoded.usable)
        return measure(rows, weights) if len(rows) else None, Gaps.of(encoded)

    def results() -> Iterator[T]:
        nonlocal gaps
        for result, more in analysed_only(weighed, encoder.levels).map(work, service.workers):
            gaps += more
            yield from () if result is None else (result,)

    if (first := next(parts := results(), None)) is None:
        detail = "Every row has a missing value or a weight of 0, so none is left."
        raise InvalidInput("no_rows", detail, remedies=encoder.missing_remedies[1:] if gaps.rows else ())
    merged = merge(chain([first], parts))
    return Uploaded(scan, service.workers, upload.scratch), merged, [*scan.notices, *gaps.notices(encoder, "Left out")]


def _overflow() -> InvalidInput:
    return InvalidInput("overflow", "The values are so large that their squares overflow.")
