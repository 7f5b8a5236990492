"""Score rows for how anomalous they are, and say which columns are to blame."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from app.core.anomalies import BLAMED_COLUMNS, ControlLimits, LeaveOneOut, has_q, leaves_variance_out
from app.core.anomalies import Anomalies as Found
from app.core.limits import alpha_of, control_limits, limits_at
from app.errors import InvalidInput, Notice, remedy
from app.model.encoder import Encoded, Encoder
from app.model.model import Model
from app.pipeline.dataset import Uploaded
from app.pipeline.detector import Detector
from app.pipeline.limits import held_out_limits
from app.pipeline.opening import ApplyOptions, open_for_model
from app.pipeline.project import Projection, Scorer
from app.service.applying import NumberOptions, Result, encoder_for, write_table
from app.service.arrays import Cells
from app.service.context import Service
from app.tables.table import Labels
from app.tables.upload import Upload
from app.tables.writers import AnswerFormat, Heading, Rows

DEFAULT_RATE = 0.01
Rate = Annotated[float, Field(ge=1e-15, lt=1)]

_Table = tuple[Heading, Callable[[Detector, Encoded, Labels], Rows]]  # its heading, and how to compute a block

_BLAME = {"column": str, "contribution": float, "deviation": float}
_FLAT_COLUMNS = {"is_anomaly": bool, "t2_limit": float, "q_limit": float} | {
    f"top{rank}_{name}": kind for rank in range(1, BLAMED_COLUMNS + 1) for name, kind in _BLAME.items()
}


class AnomalyOptions(ApplyOptions):
    false_alarm_rate: Rate | None = Field(
        default=None,
        description="The share of new normal rows that are flagged. 0.01 if not given, or the rate of calibration.",
    )
    alpha: Rate | None = Field(
        default=None, description="Use the textbook formulas, with this nominal rate for each statistic alone."
    )
    t2_limit: float | None = Field(default=None, gt=0, description="Your own limit for T², in place of the model's.")
    q_limit: float | None = Field(default=None, gt=0, description="Your own limit for Q, in place of the model's.")


class DetectOptions(NumberOptions, AnomalyOptions):
    pass


@dataclass
class BlamedColumn:
    """A column's share of the blame, from 0 to 1, and its signed sds from the mean."""

    column: str
    contribution: float
    deviation: float | None


@dataclass
class Anomalies:
    """A row is an anomaly if a statistic is over its limit, or it holds a level or a change that the fit never saw.

    A row that was not scored has nulls. `alpha` is each statistic's part of `false_alarm_rate`, which is null under the
    formulas or your own limits. `held_out` says that the rows are the fit's own, each scored by a model of the others.
    """

    model_id: str
    false_alarm_rate: float | None
    alpha: float
    t2_limit: float
    q_limit: float | None
    held_out: bool
    t2: Cells
    q: Cells
    is_anomaly: list[bool | None]
    top_columns: list[list[BlamedColumn]]
    labels: dict[str, list[str | None]]
    warnings: list[Notice]


@dataclass(eq=False)
class AnomalyRows(Rows):
    """`values` holds T² and Q."""

    found: Found
    detector: Detector

    def members(self) -> dict[str, Any]:
        t2, q = np.ascontiguousarray(self.values.T)
        blame = [self._blame.get(row, []) for row in range(len(t2))]
        return {"t2": t2, "q": q, "is_anomaly": self._verdicts, "top_columns": blame}

    def extras(self) -> list[list[Any]]:
        count, limits = len(self.values), self.detector.limits
        columns: list[list[Any]] = [[None] * count for _ in range(BLAMED_COLUMNS * len(_BLAME))]
        for row, top in self._blame.items():
            for column, cell in zip(columns, (cell for blamed in top for cell in blamed.values()), strict=False):
                column[row] = cell
        return [self._verdicts, [limits.t2] * count, [limits.q] * count, *columns]

    @property
    def _verdicts(self) -> list[Any]:
        return list(np.where(np.isnan(self.found.t2), np.array(None), self.found.flagged))

    @cached_property
    def _blame(self) -> dict[int, list[dict[str, Any]]]:
        found, names = self.found, self.detector.columns
        arrays = np.flatnonzero(found.flagged), found.blamed, found.contributions, found.deviations
        return {
            row: [
                {"column": names[column], "contribution": share, "deviation": None if math.isnan(sds) else sds}
                for column, share, sds in zip(*blamed, strict=True)
                if share > 0
            ]
            for row, *blamed in zip(*(array.tolist() for array in arrays), strict=True)
        }


def detect_anomalies(
    service: Service, model: Model, upload: Upload, options: DetectOptions, answer_format: AnswerFormat
) -> Result:
    def compute(detector: Detector, encoded: Encoded, labels: Labels) -> Rows:
        found = detector.anomalies(encoded)
        return AnomalyRows(labels, np.column_stack([found.t2, found.q]), found, detector)

    heading = Heading([], ["t2", "q"], _FLAT_COLUMNS, model_id=model.id)
    result, detector = _write(service, model, upload, options, answer_format, (heading, compute))
    head = {"model_id": model.id, "false_alarm_rate": detector.false_alarm_rate, "alpha": detector.alpha}
    head |= {"t2_limit": detector.limits.t2, "q_limit": detector.limits.q, "held_out": detector.held_out}
    return replace(result, head=head)


def get_contributions(
    service: Service, model: Model, upload: Upload, options: DetectOptions, answer_format: AnswerFormat
) -> Result:
    def compute(detector: Detector, encoded: Encoded, labels: Labels) -> Rows:
        return Rows(labels, detector.contributions(encoded))

    heading = Heading([], model.columns, model_id=model.id)
    return _write(service, model, upload, options, answer_format, (heading, compute))[0]


def _write(
    service: Service, model: Model, upload: Upload, options: DetectOptions, answer_format: AnswerFormat, table: _Table
) -> tuple[Result, Detector]:
    """Most tables are new, so the rows are scored as new first. Their count then says if they may be the fit's."""
    heading, compute = table
    counts: list[int] = []

    def written(detector: Detector, rows: Uploaded) -> Result:
        def counted(encoded: Encoded, labels: Labels) -> Rows:
            counts.append(len(encoded.matrix))
            return compute(detector, encoded, labels)

        projection = Projection(model, Scorer(detector.encoder, counted, options.dtype), heading, detector.notices)
        return write_table(service, projection, rows.scan, upload, answer_format)

    detector = detector_for(service, model, options)
    rows = Uploaded(open_for_model(upload.open, model, options, service.settings), service.workers, upload.scratch)
    result = written(detector, rows)
    if detector.may_hold_out(sum(counts)):
        detector, rows = detector.for_table(rows)
    return written(detector, rows) if detector.held_out else result, detector


def detector_for(service: Service, model: Model, options: AnomalyOptions) -> Detector:
    """The caller's own limits come before the model's."""
    limits, alpha, rate = _model_limits(model, options)
    is_by_hand = bool(options.t2_limit and (options.q_limit or limits.q is None))
    limits = ControlLimits(options.t2_limit or limits.t2, options.q_limit or limits.q)
    notices = []
    if rate is None and not is_by_hand:
        message = "These limits come from textbook formulas, which real rows often pass far more often than stated."
        notices.append(Notice("uncalibrated_limits", message))
    if limits.q is None and leaves_variance_out(model.pca):
        message = "Q has no limit, since this model knows only its first components. Calibrating it sets one."
        notices.append(Notice("no_q_limit", message))
    elif limits.q is None:
        notices.append(Notice("no_q_limit", "The model leaves no variance out, so Q has no limit."))
    if not model.spec.center:
        message = "Under center=false, T², Q and the blamed columns' deviations are measured from 0, not from the mean."
        notices.append(Notice("uncentered", message))

    held_out = held_out_limits(model) if rate and not is_by_hand else None
    return Detector(
        model,
        replace(anomaly_encoder(service, model, options), for_alarms=True, skips_bare=True),
        limits,
        alpha,
        None if options.t2_limit or options.q_limit else rate,
        notices,
        watches_constants=held_out.rare_changes < alpha if held_out else not (options.alpha or rate or is_by_hand),
        leave_one_out=LeaveOneOut(model.pca, model.recipe, held_out.residual_eigenvalue) if held_out else None,
    )


def _model_limits(model: Model, options: AnomalyOptions) -> tuple[ControlLimits, float, float | None]:
    """The limits; each statistic's rate of false alarms; and the rate of both, unless the formulas were used."""
    calibrated, rate = model.record.limits, options.false_alarm_rate or DEFAULT_RATE
    if options.alpha and options.false_alarm_rate:
        detail = "alpha asks for the textbook formulas, and false_alarm_rate for limits from held-out rows."
        raise InvalidInput("conflicting_options", f"{detail} Only one can be used.")
    if options.alpha and calibrated:
        raise InvalidInput("conflicting_options", "alpha does not apply to this model, whose limits calibrate set.")
    if calibrated and options.false_alarm_rate in (None, calibrated.false_alarm_rate):
        return ControlLimits(calibrated.t2, calibrated.q), calibrated.alpha, calibrated.false_alarm_rate
    held_out = None if options.alpha else held_out_limits(model)
    if calibrated and not held_out:
        detail = f"This model has limits only for its calibrated false_alarm_rate, {calibrated.false_alarm_rate}."
        remedies = [remedy("Use that rate", false_alarm_rate=calibrated.false_alarm_rate)]
        raise InvalidInput("conflicting_options", detail, remedies=remedies)
    if not held_out:
        return control_limits(model.pca, options.alpha or rate), options.alpha or rate, None
    tail, with_q = held_out.tail, has_q(model.pca)
    if calibrated:  # the held-out tail is scaled to pass through the calibrated limits
        known = limits_at(tail, calibrated.false_alarm_rate, with_q=with_q)
        pairs = (calibrated.t2, known.t2), (calibrated.q, known.q)
        tail = tail * [[new / old if new and old else 1] for new, old in pairs]
    return limits_at(tail, rate, with_q=with_q), alpha_of(rate, with_q=with_q), rate


def anomaly_encoder(service: Service, model: Model, options: ApplyOptions) -> Encoder:
    """A filled value can hide the very fault that is sought, so only the request itself can ask for that."""
    missing = options.missing or ("error" if model.spec.missing == "error" else "drop")
    return encoder_for(service, model, missing, options.na_values)
