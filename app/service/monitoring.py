"""Watching a process with a model: set its limits from normal rows, and measure how far new rows have drifted."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np
from pydantic import Field

from app.core.anomalies import Statistics, has_q
from app.core.arrays import Matrix, Vector
from app.core.limits import calibrated_limits
from app.core.summary import Moments, merge_moments, moments_of
from app.errors import InvalidInput, Notice, listing
from app.model.identity import issued
from app.model.inheritance import LASTING_WARNINGS
from app.model.model import CalibratedLimits, Model
from app.model.spec import Spec
from app.pipeline.dataset import Uploaded, analysed_only
from app.pipeline.detector import changed_constants, own_rows, with_weights
from app.pipeline.gaps import Gaps
from app.pipeline.limits import held_out_limits
from app.pipeline.opening import ApplyOptions, open_for_model
from app.pipeline.scan import Scan
from app.service.anomalies import DEFAULT_RATE, Rate, anomaly_encoder
from app.service.catalog import save_model
from app.service.context import Service
from app.tables.table import Block
from app.tables.upload import Upload

T = TypeVar("T")
_Measure = Callable[[Matrix, Vector | None], T]  # of rows and their weights

_TOP_COLUMNS = 10
_OVERFLOW = "The values are so large that their squares overflow."


class CalibrateOptions(ApplyOptions):
    false_alarm_rate: Rate = Field(
        default=DEFAULT_RATE, description="How often a normal row may pass either limit. 0.01 if not given."
    )
    ttl_seconds: int | None = Field(None, ge=1, le=10**10, description=Spec.model_fields["ttl_seconds"].description)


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

    scan = open_for_model(upload.open, parent, options, service.settings, every_row=False)
    warnings = [notice for notice in parent.record.warnings if notice.code in LASTING_WARNINGS]
    t2, q, changes, weights = np.hstack(list(_measured(service, parent, scan, options, measure, warnings)))
    if not np.isfinite(t2 + q).all():
        raise InvalidInput("overflow", _OVERFLOW)
    found = calibrated_limits(t2, q if has_q(parent.pca) else None, weights, options.false_alarm_rate)
    limits = CalibratedLimits(false_alarm_rate=options.false_alarm_rate, t2=found.t2, q=found.q, n_rows=len(t2))
    if held_out := held_out_limits(parent):
        held_out = held_out.model_copy(update={"rare_changes": float(np.average(changes, weights=weights))})

    is_as_long = -parent.record.n_values_filled <= len(t2) - parent.pca.n_samples <= parent.record.n_rows_dropped
    if is_as_long and own_rows(Uploaded(scan, service.workers, upload.scratch), parent):
        message = "These are the rows that the model was fitted to, which it suits better than new ones."
        warnings.append(Notice("own_rows", f"{message} So the limits are too low for new rows."))
    spec = parent.spec.model_copy(update={"ttl_seconds": options.ttl_seconds})
    record = parent.record.changed(parents=[parent.id], limits=limits, held_out_limits=held_out, warnings=warnings)
    child = replace(parent, record=issued(record, spec), spec=spec)
    save_model(service, child, service.models.joint_summary(parent.id) if parent.growable else None)
    return child


def measure_drift(service: Service, model: Model, upload: Upload, options: ApplyOptions) -> Drift:
    def measure(rows: Matrix, weights: Vector | None) -> Moments:
        """Of the columns, then of the scores."""
        return moments_of(np.hstack([rows, model.pca.standardise(rows) @ model.pca.components.T]), weights)

    scan = open_for_model(upload.open, model, options, service.settings, every_row=False)
    warnings: list[Notice] = []
    return _drift(model, merge_moments(_measured(service, model, scan, options, measure, warnings)), warnings)


@np.errstate(all="ignore")
def _drift(model: Model, new: Moments, warnings: list[Notice]) -> Drift:
    pca, (mean, std), width = model.pca, model.mean_and_std, len(model.columns)
    difference = (new.origin[:width] - mean) + new.offset[:width] - pca.mean_remainder
    scaled = difference / pca.scale
    variance = pca.total_variance if pca.center else ((std / pca.scale) ** 2).sum()
    mean_shift = float(scaled @ scaled / (variance * (1 / pca.effective_count + 1 / new.effective_count)))
    if not np.isfinite(mean_shift):
        raise InvalidInput("overflow", _OVERFLOW)
    # Squared distances from the training mean are those from the rows' own mean, plus Σw times that between the means.
    distance = (new.squares[:width] / pca.scale**2).sum() + new.total_weight * (scaled @ scaled)
    retained = new.squares[width:].sum() + new.total_weight * ((pca.components @ scaled) ** 2).sum()

    # A column that was constant has no sd to measure by, but any change in it comes first.
    has_changed = (std == 0) & (new.varies[:width] | ~np.isclose(new.mean[:width], mean, rtol=1e-12, atol=0))
    shifts, ratios = np.array([difference, new.std[:width]]) / np.where(std > 0, std, np.nan)
    sizes = np.where(has_changed, np.inf, np.nan_to_num(np.abs(shifts), nan=-1))
    order = np.argsort(-sizes, kind="stable")[:_TOP_COLUMNS]
    top = [DriftedColumn(model.columns[i], shifts[i], ratios[i] if new.count > 1 else None) for i in order]
    if changed := [model.columns[index] for index in np.flatnonzero(has_changed)]:
        message = f"Constant in the fit, but changed here: {listing(changed)}."
        warnings.append(Notice("constant_columns", message, changed))
    return Drift(model.id, new.count, mean_shift, float(np.minimum(retained / distance, 1)), top, warnings)


def _measured(
    service: Service, model: Model, scan: Scan, options: ApplyOptions, measure: _Measure[T], warnings: list[Notice]
) -> Iterator[T]:
    """The measure of each block's rows that are complete and have weight. At the end it adds the pass's warnings."""
    weighed, encoder = with_weights(scan, anomaly_encoder(service, model, options), model)

    def work(block: Block) -> tuple[list[T], Gaps]:
        encoded = encoder.encode(block)
        rows, weights = encoded.rows(encoded.usable)
        return [measure(rows, weights)] if len(rows) else [], Gaps.of(encoded)

    gaps, count = Gaps(), 0
    for results, more in analysed_only(weighed, encoder.levels).map(work, service.workers):
        gaps, count = gaps + more, count + len(results)
        yield from results
    if not count:
        detail = "Every row has a missing value or a weight of 0, so none is left."
        raise InvalidInput("no_rows", detail, remedies=encoder.missing_remedies[1:] if gaps.rows else ())
    warnings += [*scan.notices, *gaps.notices(encoder, "Left out")]
