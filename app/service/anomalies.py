"""Score rows for how anomalous they are."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from pydantic import Field

from app.core.anomalies import (
    BLAMED_COLUMNS,
    DEFAULT_ALPHA,
    Anomalies,
    ControlLimits,
    control_limits,
    find_anomalies,
    leaves_variance_out,
)
from app.errors import InvalidInput, Notice
from app.model.encoder import Encoded, Encoder
from app.model.model import Model
from app.pipeline.opening import ApplyOptions, open_for_model
from app.pipeline.project import Projection, Step
from app.service.applying import NumberOptions, Result, encoder_for, write_table
from app.service.context import Service
from app.tables.table import Labels
from app.tables.upload import Upload
from app.tables.writers import AnswerFormat, Heading, Rows

_BLAME = {"column": str, "contribution": float, "deviation": float}
_FLAT_COLUMNS = {"is_anomaly": bool, "t2_limit": float, "q_limit": float} | {
    f"top{rank}_{name}": kind for rank in range(1, BLAMED_COLUMNS + 1) for name, kind in _BLAME.items()
}


class AnomalyOptions(ApplyOptions):
    alpha: float | None = Field(
        default=None,
        ge=1e-15,
        lt=1,
        description="How often each statistic passes its limit by chance, unless the model is calibrated. "
        "0.01 if not given.",
    )
    t2_limit: float | None = Field(default=None, gt=0, description="Your own limit for T², in place of the model's.")
    q_limit: float | None = Field(default=None, gt=0, description="Your own limit for Q, in place of the model's.")


class DetectOptions(NumberOptions, AnomalyOptions):
    pass


@dataclass(eq=False)
class AnomalyRows(Rows):
    """`values` holds T² and Q."""

    found: Anomalies
    limits: ControlLimits
    columns: list[str]

    def members(self) -> dict[str, Any]:
        t2, q = np.ascontiguousarray(self.values.T)
        return {"t2": t2, "q": q, "is_anomaly": self._verdicts, "top_columns": self._blame}

    def extras(self) -> list[list[Any]]:
        count = len(self.values)
        blame = [
            [top[rank][name] if rank < len(top) else None for top in self._blame]
            for rank in range(BLAMED_COLUMNS)
            for name in _BLAME
        ]
        return [self._verdicts, [self.limits.t2] * count, [self.limits.q] * count, *blame]

    @cached_property
    def _verdicts(self) -> list[Any]:
        verdicts = self.found.flagged.astype(object)
        verdicts[np.isnan(self.found.t2)] = None
        return list(verdicts)

    @cached_property
    def _blame(self) -> list[list[dict[str, Any]]]:
        found = self.found
        blame: list[list[dict[str, Any]]] = [[]] * len(self.values)
        arrays = np.flatnonzero(found.flagged), found.blamed, found.contributions, found.deviations
        for row, columns, shares, deviations in zip(*(array.tolist() for array in arrays), strict=True):
            blame[row] = [
                {"column": self.columns[column], "contribution": share, "deviation": None if math.isnan(sds) else sds}
                for column, share, sds in zip(columns, shares, deviations, strict=True)
                if share > 0
            ]
        return blame


def detect_anomalies(
    service: Service, model: Model, upload: Upload, options: DetectOptions, answer_format: AnswerFormat
) -> Result:
    limits, warnings = limits_for(model, options)

    def compute(encoded: Encoded, labels: Labels) -> Rows:
        found = find_anomalies(model.pca, encoded.matrix, limits)
        return AnomalyRows(labels, np.column_stack([found.t2, found.q]), found, limits, model.columns)

    heading = Heading([], ["t2", "q"], _FLAT_COLUMNS, model_id=model.id)
    projection = Projection(
        model, Step(anomaly_encoder(service, model, options), compute, options.dtype), heading, warnings
    )
    scan = open_for_model(upload.open, model, options, service.settings)
    alpha = model.record.limits.alpha if model.record.limits else options.alpha or DEFAULT_ALPHA
    head = {"model_id": model.id, "alpha": alpha, "t2_limit": limits.t2, "q_limit": limits.q}
    return replace(write_table(service, projection, scan, upload, answer_format), head=head)


def limits_for(model: Model, options: AnomalyOptions) -> tuple[ControlLimits, list[Notice]]:
    """The caller's own limits, else the calibrated ones, else those of the formulas; and what to say of them."""
    warnings, stored = [], model.record.limits
    if stored and options.alpha:
        detail = "alpha does not apply to this model, whose limits were set by calibrate."
        raise InvalidInput("conflicting_options", detail)
    usual = stored or control_limits(model.pca, options.alpha or DEFAULT_ALPHA)
    limits = ControlLimits(options.t2_limit or usual.t2, options.q_limit or usual.q)
    if not stored and not (options.t2_limit and (options.q_limit or usual.q is None)):
        message = "These limits come from textbook formulas, which real rows often pass far more often than stated."
        warnings.append(Notice("uncalibrated_limits", message))
    if limits.q is None and leaves_variance_out(model.pca):
        message = "The formula for Q's limit needs a summary, which this model lacks."
        warnings.append(Notice("no_q_limit", message))
    elif limits.q is None:
        message = "The model leaves no variance out, so Q has no limit."
        warnings.append(Notice("no_q_limit", message))
    if not model.spec.center:
        message = "Under center=false, T², Q and the blamed columns' deviations are measured from 0, not from the mean."
        warnings.append(Notice("uncentered", message))
    return limits, warnings


def anomaly_encoder(service: Service, model: Model, options: ApplyOptions) -> Encoder:
    """A filled value can hide the very fault that is sought, so only the request itself can ask for that."""
    missing = options.missing or ("error" if model.spec.missing == "error" else "drop")
    return encoder_for(service, model, missing, options.na_values)
