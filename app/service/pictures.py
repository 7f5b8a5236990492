"""Plots and reports, of a model alone or with rows."""

from dataclasses import dataclass, replace

import numpy as np
from pydantic import Field

from app.core.anomalies import DEFAULT_ALPHA, own_row_limits
from app.core.pca import PCA
from app.errors import InvalidInput, NotFound, Notice, listing, quote, remedy
from app.model.model import Model
from app.model.spec import MISSING_REMEDIES
from app.options import Name, Options, Text
from app.pipeline.checks import dominant_column
from app.pipeline.dataset import Uploaded
from app.pipeline.opening import open_for_model
from app.pipeline.own_rows import are_own_rows
from app.report.document import write_report
from app.report.findings import Findings
from app.report.odd_rows import OddRows
from app.report.painter import Painter
from app.report.scene import ALARM_PLOTS, MODEL_PLOTS, PLANE_PLOTS, ROW_PLOTS, ImageFormat, Scene
from app.report.survey import Survey, Surveyed, screen_for
from app.service.anomalies import AnomalyOptions, anomaly_encoder, limits_for
from app.service.applying import requested_encoder
from app.service.context import Service
from app.service.diagnostics import diagnose
from app.tables.upload import Upload

_painter = Painter()


class PlotOptions(Options):
    x_component: int | None = Field(
        default=None, ge=1, le=2**31, description="The component across a plot in two, from 1. The first if not given."
    )
    y_component: int | None = Field(
        default=None, ge=1, le=2**31, description="The component up a plot in two. The second if not given."
    )


class RowPlotOptions(AnomalyOptions, PlotOptions):
    color_by: Name | None = Field(
        default=None,
        description="The column that colours the rows. If not given, the first label column with 2 to 10 values.",
    )


class RowReportOptions(RowPlotOptions):
    table_name: Text | None = Field(
        default=None, max_length=1000, description="What the report calls the table whose rows it shows."
    )


@dataclass(frozen=True)
class Picture:
    content: bytes
    warnings: list[Notice]


def plot_model(model: Model, kind: str, options: PlotOptions, answer_format: ImageFormat) -> Picture:
    _check_kind(kind, MODEL_PLOTS, "shows rows, which a model does not keep, so it needs a table.")
    return Picture(_painter.paint(kind, _scene(model, kind, options), answer_format), [])


def plot_rows(
    service: Service, model: Model, upload: Upload, kind: str, options: RowPlotOptions, answer_format: ImageFormat
) -> Picture:
    """Its limits are those of `anomalies`, so that the two count alike."""
    _check_kind(kind, ROW_PLOTS, "shows the model alone, so it takes no table.")
    scene, (limits, warnings) = _scene(model, kind, options), limits_for(model, options)
    rows, survey = _open(service, model, upload, options, scene)
    found = replace(survey, limits=limits if kind in ALARM_PLOTS else None).run(rows)
    if not (found.scores or found.alarms):
        detail = "Every row has a missing value, so there is none to draw."
        raise InvalidInput("no_rows", detail, remedies=[MISSING_REMEDIES["mean"]])
    picture = _painter.paint(kind, _with_rows(scene, model, found, options, own_rows=False), answer_format)
    return Picture(picture, [*found.warnings, *(warnings if found.alarms else ())])


def report_model(service: Service, model: Model, options: PlotOptions) -> Picture:
    return _report(service, model, _scene(model, "scores", options), [])


def report_rows(service: Service, model: Model, upload: Upload, options: RowReportOptions) -> Picture:
    """A model suits its own rows too well for the usual limits, so those get their own, and a robust screen."""
    scene, (limits, warnings) = _scene(model, "scores", options), limits_for(model, options)
    rows, survey = _open(service, model, upload, options, scene)
    alpha, calibrated = options.alpha or DEFAULT_ALPHA, model.record.limits
    if own_rows := are_own_rows(rows, model):
        survey = replace(survey, screen=screen_for(rows, survey.encoder))
        if not (calibrated or options.t2_limit):
            limits = replace(limits, t2=own_row_limits(model.pca, alpha).t2)
    found = replace(survey, limits=limits).run(rows)

    rate = calibrated.false_alarm_rate if calibrated else 1 - (1 - alpha) ** (1 if limits.q is None else 2)
    chance = None if options.t2_limit or options.q_limit else rate
    odd_rows = OddRows(model, found.alarms, found.outliers, own_rows, chance)
    scene = _with_rows(scene, model, found, options, own_rows=own_rows)
    return _report(service, model, scene, [*found.warnings, *warnings], odd_rows, options.table_name)


def _report(
    service: Service,
    model: Model,
    scene: Scene,
    warnings: list[Notice],
    odd_rows: OddRows | None = None,
    table_name: str | None = None,
) -> Picture:
    assert scene.plane
    has_plane = len(scene.plane.axes) == 2
    possible = {
        "correlation-circle": has_plane,
        "scores": scene.scores,
        "biplot": scene.scores and has_plane,
        "anomalies": scene.alarms,
        "t2-q": scene.alarms and scene.has_residual,
    }
    kinds = dict.fromkeys(kind for kind in (*MODEL_PLOTS, *ROW_PLOTS) if possible.get(kind, True))
    plots = {kind: _painter.paint(kind, scene, "svg") for kind in kinds}

    diagnosis = diagnose(service, model) if model.growable else None
    later = [*(diagnosis.warnings if diagnosis else ()), *warnings]
    if not any(warning.code == "dominant_column" for warning in later + model.record.warnings) and model.pca.center:
        later += dominant_column(model.columns, model.pca.std / model.pca.scale)  # a child was never checked
    warnings = _once_each(model, later, is_own_table=bool(odd_rows and odd_rows.own_rows))
    findings = Findings(model, scene, warnings, odd_rows, table_name)
    if diagnosis:
        findings = replace(
            findings, rank=diagnosis.rank, adequacy=diagnosis.adequacy, suggested=diagnosis.suggested_components
        )
    return Picture(write_report(findings, plots), warnings)


def _once_each(model: Model, later: list[Notice], *, is_own_table: bool) -> list[Notice]:
    """The fit's warnings that still apply, and then those that say something else."""
    said = {warning.code for warning in model.record.warnings}
    settled = {"suspect_row"} if "outliers_dropped" in said else set()
    repeated = said if is_own_table else said & {"constant_columns"}
    own = (warning for warning in model.record.warnings if warning.code not in settled)
    return list(dict.fromkeys([*own, *(warning for warning in later if warning.code not in repeated)]))


def _check_kind(kind: str, allowed: tuple[str, ...], complaint: str) -> None:
    if kind not in (*MODEL_PLOTS, *ROW_PLOTS):
        detail = f"There is no plot {quote(kind)}. A model has {listing(MODEL_PLOTS)}; a table {listing(ROW_PLOTS)}."
        raise NotFound("unknown_plot", detail)
    if kind not in allowed:
        raise InvalidInput("wrong_method", f"The {kind} plot {complaint}")


def _scene(model: Model, kind: str, options: PlotOptions) -> Scene:
    """Scores can be drawn on one component, where the model has no second and none is asked for."""
    is_line = np.count_nonzero(model.pca.explained_variance) == 1
    if kind == "scores" and is_line and not options.y_component and options.x_component in (None, 1):
        return Scene.of(model, [0])
    return Scene.of(model, _axes(model.pca, options) if kind in PLANE_PLOTS else None)


def _axes(pca: PCA, options: PlotOptions) -> list[int]:
    """The two components to draw, from 0."""
    if pca.n_components == 1:
        raise InvalidInput("too_few_components", "This plot needs two components, but the model's n_components is 1.")
    x = options.x_component or (2 if options.y_component == 1 else 1)
    y = options.y_component or (1 if x == 2 else 2)
    remedies = [remedy("Draw the first two components", x_component=1, y_component=2)] * bool(pca.eigenvalues[1])
    if x == y:
        detail = f"x_component and y_component must differ, and both are {x}."
        raise InvalidInput("conflicting_options", detail, remedies=remedies)
    if (last := max(x, y)) > pca.n_components:
        detail = f"Component {last} cannot be drawn: the model's n_components is {pca.n_components}."
        raise InvalidInput("too_many_components", detail, remedies=remedies)
    if not pca.eigenvalues[last - 1]:
        raise InvalidInput("no_variance", f"Component {last} has no variance to draw.", remedies=remedies)
    return [x - 1, y - 1]


def _open(
    service: Service, model: Model, upload: Upload, options: RowPlotOptions, scene: Scene
) -> tuple[Uploaded, Survey]:
    scan = open_for_model(upload.open, model, options, service.settings, every_row=False)
    encoders = requested_encoder(service, model, options), anomaly_encoder(service, model, options)
    axes = scene.plane.axes if scene.plane else None
    survey = Survey(model, *encoders, options.color_by, axes, correlated=len(scene.loadings.names))
    return Uploaded(scan, service.workers, upload.scratch), survey


def _with_rows(scene: Scene, model: Model, found: Surveyed, options: AnomalyOptions, *, own_rows: bool) -> Scene:
    note, count = "", model.pca.effective_count
    if model.record.limits and not (options.t2_limit or options.q_limit):
        note = f"Limits calibrated on {model.record.limits.n_rows:,} normal rows"
    elif own_rows and not options.t2_limit:
        note = "Limits for the rows that were fitted"
    if found.alarms and found.alarms.limits.t2 >= (count - 1) ** 2 / count and not own_rows:
        note = "A row that was fitted cannot reach the limit for T²"
    return replace(scene, scores=found.scores, alarms=found.alarms, limits_note=note)
