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
from app.report.painter import Painter
from app.report.scene import ALARM_PLOTS, MODEL_PLOTS, PLANE_PLOTS, ROW_PLOTS, ImageFormat, Scene
from app.report.survey import Survey, screen_for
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
    limits, limit_warnings = limits_for(model, options) if kind in ALARM_PLOTS else (None, [])
    scene = replace(_scene(model, kind, options), limits=limits)
    rows, survey = _open(service, model, upload, options, scene)
    scene, warnings = survey.run(rows)
    if not (scene.scores or scene.alarms):
        detail = "Every row has a missing value, so there is none to draw."
        raise InvalidInput("no_rows", detail, remedies=[MISSING_REMEDIES["mean"]])
    scene = _with_note(scene, model, options, own_rows=False)
    return Picture(_painter.paint(kind, scene, answer_format), warnings + limit_warnings)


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
    scene, more = replace(survey, scene=replace(scene, limits=limits)).run(rows)

    rate = calibrated.false_alarm_rate if calibrated else 1 - (1 - alpha) ** (1 if limits.q is None else 2)
    chance = None if options.t2_limit or options.q_limit else rate
    scene = _with_note(scene, model, options, own_rows=own_rows)
    return _report(service, model, scene, more + warnings, own_rows, chance, options.table_name)


def _report(
    service: Service,
    model: Model,
    scene: Scene,
    warnings: list[Notice],
    own_rows: bool = False,
    chance: float | None = None,
    table_name: str | None = None,
) -> Picture:
    has_plane = scene.plane and len(scene.plane.axes) == 2
    possible = {
        "correlation-circle": has_plane,
        "scores": scene.scores,
        "biplot": scene.scores and has_plane,
        "anomalies": scene.alarms,
        "t2-q": scene.alarms and scene.has_residual,
    }
    kinds = dict.fromkeys(kind for kind in (*MODEL_PLOTS, *ROW_PLOTS) if possible.get(kind, True))
    plots = {kind: _painter.paint(kind, scene, "svg") for kind in kinds}

    if diagnostics := diagnose(service, model) if model.growable else None:
        warnings = diagnostics.warnings + warnings
    found = Findings(model, scene, _once_each(model, warnings, is_own_table=own_rows))
    if diagnostics:
        found = replace(found, vif=diagnostics.vif, suggested=vars(diagnostics.suggested_components))
    page = write_report(found, plots, diagnostics=diagnostics, own_rows=own_rows, chance=chance, table_name=table_name)
    return Picture(page, found.notices)


def _once_each(model: Model, later: list[Notice], *, is_own_table: bool) -> list[Notice]:
    """The fit's warnings that still apply, and then those that say something else."""
    said = {warning.code for warning in model.record.warnings}
    settled = {"suspect_row"} if "outliers_dropped" in said else set()
    repeated = said if is_own_table else said & {"constant_columns", "dominant_column"}
    if model.pca.center:  # a child's numbers were never checked
        later = [*later, *dominant_column(model.columns, model.pca.std / model.pca.scale)]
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
    return Uploaded(scan, service.workers, upload.scratch), Survey(model, scene, *encoders, options.color_by)


def _with_note(scene: Scene, model: Model, options: AnomalyOptions, *, own_rows: bool) -> Scene:
    note, count = "", model.pca.effective_count
    if model.record.limits and not (options.t2_limit or options.q_limit):
        note = f"Limits calibrated on {model.record.limits.n_rows:,} normal rows"
    elif own_rows and not options.t2_limit:
        note = "Limits for the rows that were fitted"
    if scene.limits and scene.limits.t2 >= (count - 1) ** 2 / count and not own_rows:
        note = "A row that was fitted cannot reach the limit for T²"
    return replace(scene, limits_note=note)
