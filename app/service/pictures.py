"""Plots and reports, of a model alone or with rows."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from pydantic import Field

from app.core.pca import PCA
from app.errors import InvalidInput, NotFound, Notice, listing, quote, remedy
from app.model.model import Model
from app.model.spec import MISSING_REMEDIES
from app.options import Name, Options, Text
from app.pipeline.checks import dominant_column
from app.pipeline.dataset import Uploaded
from app.pipeline.opening import open_for_model
from app.report.document import write_report
from app.report.findings import Findings
from app.report.scene import ALARM_PLOTS, MODEL_PLOTS, PLANE_PLOTS, ROW_PLOTS, ImageFormat, Scene
from app.report.survey import Survey, contributions_of
from app.service.anomalies import AnomalyOptions, detector_for
from app.service.applying import requested_encoder
from app.service.context import Service
from app.service.insight import diagnose
from app.service.recall import recall_of
from app.tables.upload import Upload


class PlotOptions(Options):
    x_component: int | None = Field(
        default=None, ge=1, le=2**31, description="The component across a plot in two, from 1. The first if not given."
    )
    y_component: int | None = Field(
        default=None, ge=1, le=2**31, description="The component up a plot in two. The second if not given."
    )


class _RowOptions(AnomalyOptions, PlotOptions):
    color_by: Name | None = Field(
        default=None,
        description="The column that colours the rows. If not given, the first label column with 2 to 10 values.",
    )


class RowPlotOptions(_RowOptions):
    row: int | None = Field(
        default=None, ge=1, le=2**53, description="The row, from 1, that the contributions plot draws."
    )


class RowReportOptions(_RowOptions):
    table_name: Text | None = Field(
        default=None, max_length=1000, description="What the report calls the table whose rows it shows."
    )


@dataclass(frozen=True)
class Picture:
    content: bytes
    warnings: list[Notice]


def plot_model(service: Service, model: Model, kind: str, options: PlotOptions, image: ImageFormat) -> Picture:
    _check_kind(kind, MODEL_PLOTS, "shows rows, which a model does not keep, so it needs a table.")
    scene = _scene(model, kind, options)
    if kind == "cross-validation" and not scene.cv_rmse:
        raise InvalidInput("not_cross_validated", "This model's count was not chosen by cross-validating a target.")
    return Picture(service.painter.paint(kind, scene, image), [])


def plot_rows(
    service: Service, model: Model, upload: Upload, kind: str, options: RowPlotOptions, image: ImageFormat
) -> Picture:
    _check_kind(kind, ROW_PLOTS, "shows the model alone, so it takes no table.")
    scene, rows = _scene(model, kind, options), _open(service, model, upload, options)
    detector = detector_for(service, model, options) if kind in ALARM_PLOTS else None
    if detector and kind == "contributions":
        if not options.row:
            remedies = [remedy("Draw the first row", row=1)]
            raise InvalidInput("invalid_option", "The contributions plot needs a row to draw.", remedies=remedies)
        scene = replace(scene, contributions=contributions_of(rows, detector, options.row))
        return Picture(service.painter.paint(kind, scene, image), [*rows.scan.notices, *detector.notices])
    survey = Survey(model, scene, requested_encoder(service, model, options), detector)
    scene, warnings = survey.run(rows, options.color_by)
    if not (scene.scores or scene.alarms):
        detail = "Every row has a missing value, so there is none to draw."
        raise InvalidInput("no_rows", detail, remedies=[MISSING_REMEDIES["mean"]])
    return Picture(service.painter.paint(kind, scene, image), warnings)


def report_model(service: Service, model: Model, options: PlotOptions) -> Picture:
    return _report(service, model, _scene(model, "scores", options), lambda scene: (scene, []), None)


def report_rows(service: Service, model: Model, upload: Upload, options: RowReportOptions) -> Picture:
    def with_rows(scene: Scene) -> tuple[Scene, list[Notice]]:
        encoder, detector = requested_encoder(service, model, options), detector_for(service, model, options)
        survey = Survey(model, scene, encoder, detector)
        scene, warnings = survey.run(rows, options.color_by)
        if scene.vector and scene.scores and scene.scores.cloud.total > 1:
            found = recall_of(model, survey.rows, encoder)
            scene = replace(scene, recall=dict(zip(found.n_components, found.recall, strict=True)))
        return scene, warnings

    rows = _open(service, model, upload, options)
    return _report(service, model, _scene(model, "scores", options), with_rows, options.table_name)


def _report(
    service: Service,
    model: Model,
    scene: Scene,
    with_rows: Callable[[Scene], tuple[Scene, list[Notice]]],
    table_name: str | None,
) -> Picture:
    """The model's own plots are drawn while the rows are read, and the others while it is diagnosed."""
    early = [kind for kind in scene.report_plots() if kind not in ROW_PLOTS]
    first = service.painter.start(early, scene, "svg")
    scene, warnings = with_rows(scene)
    rest = service.painter.start([kind for kind in scene.report_plots() if kind not in early], scene, "svg")
    if diagnostics := diagnose(service, model) if model.growable else None:
        warnings = diagnostics.warnings + warnings
    found = Findings(model, scene, _once_each(model, warnings, scene.n_rows))
    if diagnostics:
        found = replace(found, vif=diagnostics.vif, suggested=vars(diagnostics.suggested_components))
    plots = service.painter.finish(first + rest)
    return Picture(write_report(found, plots, diagnostics=diagnostics, table_name=table_name), found.notices)


def _once_each(model: Model, later: list[Notice], n_rows: int) -> list[Notice]:
    """The fit's warnings that still apply, and then those that say something else."""
    said = {warning.code for warning in model.record.warnings}
    settled = {"suspect_row"} if "outliers_dropped" in said else set()
    is_same_table = n_rows == model.pca.n_samples + model.record.n_rows_dropped
    repeated = said if is_same_table else said & {"constant_columns", "dominant_column"}
    if model.pca.center:  # a child's numbers were never checked
        later = [*later, *dominant_column(model.columns, model.pca.std / model.pca.scale)]
    own = (warning for warning in model.record.warnings if warning.code not in settled)
    return list(dict.fromkeys([*own, *(warning for warning in later if warning.code not in repeated)]))


def _open(service: Service, model: Model, upload: Upload, options: _RowOptions) -> Uploaded:
    """Rows are numbered as in `anomalies`. A last row labelled Total is left out, unless one row is asked for."""
    scan = open_for_model(upload.open, model, options, service.settings)
    if any(notice.code == "total_row" for notice in scan.notices) and not getattr(options, "row", None):
        scan = open_for_model(upload.open, model, options, service.settings, every_row=False)
    return Uploaded(scan, service.workers, upload.scratch)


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
