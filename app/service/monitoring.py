"""Watching a process with a model: set its limits from normal rows, and measure how far new rows have drifted."""

from dataclasses import dataclass, replace

import numpy as np
from pydantic import Field

from app.core.anomalies import ControlLimits, calibrated_limits, find_anomalies, leaves_variance_out
from app.core.drift import drift_moments, drift_of
from app.core.moments import Moments, merge_moments
from app.errors import InvalidInput, Notice, listing
from app.model.encoder import Encoded
from app.model.identity import issued
from app.model.inheritance import LASTING_WARNINGS
from app.model.model import CalibratedLimits, Model
from app.pipeline.dataset import Uploaded, analysed_only
from app.pipeline.gaps import Gaps
from app.pipeline.opening import ApplyOptions, open_for_model
from app.pipeline.own_rows import are_own_rows
from app.pipeline.project import Step
from app.service.anomalies import anomaly_encoder
from app.service.catalog import save_model
from app.service.context import Service
from app.tables.table import Block, Labels
from app.tables.upload import Upload
from app.tables.writers import Rows

_TOP_COLUMNS = 10


class CalibrateOptions(ApplyOptions):
    false_alarm_rate: float = Field(
        default=0.01,
        ge=1e-15,
        lt=1,
        description="How often a normal row may pass either limit. 0.01 if not given.",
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
    pca, rate = parent.pca, options.false_alarm_rate

    def compute(encoded: Encoded, labels: Labels) -> Rows:
        found = find_anomalies(pca, encoded.matrix, ControlLimits(np.inf, None))
        return Rows({}, np.column_stack([found.t2, found.q]))

    scan = open_for_model(upload.open, parent, options, service.settings, every_row=False)
    step = Step(anomaly_encoder(service, parent, options), compute)
    blocks = list(analysed_only(scan, parent.encoder.levels).map(step, service.workers))
    statistics = np.concatenate([rows.values for rows, _ in blocks])
    t2, q = statistics[~np.isnan(statistics[:, 0])].T
    found = calibrated_limits(t2, q if leaves_variance_out(pca) else None, rate)

    warnings = [*scan.notices, *sum((gaps for _, gaps in blocks), Gaps()).notices(step.encoder, "Left out")]
    is_as_long = -parent.record.n_values_filled <= len(t2) - pca.n_samples <= parent.record.n_rows_dropped
    if is_as_long and are_own_rows(Uploaded(scan, service.workers, upload.scratch), parent):
        message = "These are the rows that the model was fitted to, which it suits better than new ones."
        warnings.append(Notice("own_rows", f"{message} So the limits are too low for new rows."))
    limits = CalibratedLimits(false_alarm_rate=rate, t2=found.t2, q=found.q, n_rows=len(t2))
    inherited = [notice for notice in parent.record.warnings if notice.code in LASTING_WARNINGS]
    spec = parent.spec.model_copy(update={"ttl_seconds": None})
    record = parent.record.changed(parents=[parent.id], limits=limits, warnings=[*inherited, *warnings])
    child = replace(parent, record=issued(record, spec), spec=spec)
    save_model(service, child, service.models.summary_if_any(parent))
    return child


def measure_drift(service: Service, model: Model, upload: Upload, options: ApplyOptions) -> Drift:
    encoder = anomaly_encoder(service, model, options)

    def work(block: Block) -> tuple[Moments | None, Gaps]:
        encoded = encoder.encode(block)
        rows, _ = encoded.rows(encoded.usable)
        return drift_moments(model.pca, rows) if len(rows) else None, Gaps.of(encoded)

    scan = open_for_model(upload.open, model, options, service.settings, every_row=False)
    totals, gaps = None, Gaps()
    for more, more_gaps in analysed_only(scan, encoder.levels).map(work, service.workers):
        totals, gaps = merge_moments([totals, more]) if totals and more else totals or more, gaps + more_gaps
    if not totals:
        detail = "Every row has a missing value, so none is left to compare."
        raise InvalidInput("no_rows", detail, remedies=encoder.missing_remedies[1:])
    with np.errstate(all="ignore"):
        found = drift_of(totals, model.pca, *model.mean_and_std)
    if not np.isfinite(found.mean_shift):
        raise InvalidInput("overflow", "The values are so large that their squares overflow.")
    # A column that was constant has no sd to measure by, but any change in it comes first.
    mean, std = model.mean_and_std
    varies, new_mean = totals.varies[: len(mean)], totals.mean[: len(mean)]
    has_changed = (std == 0) & (varies | ~np.isclose(new_mean, mean, rtol=1e-12, atol=0))
    size = np.where(has_changed, np.inf, np.nan_to_num(np.abs(found.shifts), nan=-1))
    order = np.argsort(-size, kind="stable")[:_TOP_COLUMNS]
    top = [DriftedColumn(model.columns[i], found.shifts[i], found.spread_ratios[i]) for i in order]
    warnings = [*scan.notices, *gaps.notices(encoder, "Left out")]
    if changed := [model.columns[index] for index in np.flatnonzero(has_changed)]:
        message = f"Constant in the fit, but changed here: {listing(changed)}."
        warnings.append(Notice("constant_columns", message, changed))
    return Drift(model.id, totals.count, found.mean_shift, found.retained_variance_ratio, top, warnings)
