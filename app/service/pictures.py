"""Plots and reports, of a model alone or with rows."""

from dataclasses import dataclass, replace

import numpy as np
from pydantic import Field

from app.cancellation import check_cancelled
from app.core.pca import PCA
from app.core.selection import DEFAULT_THRESHOLD
from app.errors import InvalidInput, NotFound, Notice, listing, quote
from app.model.model import Model
from app.options import Name, Options
from app.report.document import write_report
from app.report.findings import Findings
from app.report.painter import Painter
from app.report.scene import MODEL_PLOTS, PLANE_PLOTS, ROW_PLOTS, ImageFormat, Scene
from app.service.anomalies import AnomalyOptions
from app.service.context import Service
from app.service.diagnostics import diagnose
from app.service.survey import survey
from app.tables.readers.formats import Upload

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


@dataclass(frozen=True)
class Picture:
    content: bytes
    warnings: list[Notice]


def plot(
    service: Service,
    model: Model,
    kind: str,
    options: PlotOptions,
    answer_format: ImageFormat,
    upload: Upload | None = None,
) -> Picture:
    _check_kind(kind, has_rows=upload is not None)
    scene, warnings = _compose(service, model, [kind], options, upload)
    if upload and not (scene.scores or scene.alarms):
        raise InvalidInput("no_rows", "Every row has a missing value, so there is none to draw. Send missing=mean.")
    return Picture(_painter.paint(kind, scene, answer_format), warnings)


def report(service: Service, model: Model, options: PlotOptions, upload: Upload | None = None) -> Picture:
    has_plane = np.count_nonzero(model.pca.explained_variance) > 1
    kinds = [kind for kind in (*MODEL_PLOTS, *(ROW_PLOTS if upload else ())) if has_plane or kind not in PLANE_PLOTS]
    scene, warnings = _compose(service, model, kinds, options, upload)
    rows_for = {"scores": scene.scores, "biplot": scene.scores, "anomalies": scene.alarms}
    plots = {}
    for kind in kinds:
        check_cancelled()
        if rows_for.get(kind, True):
            plots[kind] = _painter.paint(kind, scene, "svg")

    record, found = model.record, diagnose(service, model)
    told = {warning.code for warning in record.warnings} & {"constant_columns"}
    warnings = [*record.warnings, *(warning for warning in found.warnings if warning.code not in told), *warnings]
    findings = Findings(
        model.id,
        model.spec.description,
        model.spec.scaling,
        model.pca,
        scene,
        found.rank,
        found.adequacy,
        found.suggested_components,
        warnings,
    )
    return Picture(write_report(findings, plots), warnings)


def _check_kind(kind: str, *, has_rows: bool) -> None:
    if kind not in (*MODEL_PLOTS, *ROW_PLOTS):
        detail = f"There is no plot {quote(kind)}. GET {listing(MODEL_PLOTS)}, or POST a table to {listing(ROW_PLOTS)}."
        raise NotFound("unknown_plot", detail)
    if kind in ROW_PLOTS and not has_rows:
        raise InvalidInput("wrong_method", f"The {kind} plot shows rows, which a model does not keep. POST a table.")
    if kind in MODEL_PLOTS and has_rows:
        raise InvalidInput("wrong_method", f"The {kind} plot shows the model alone. GET it, with no table.")


def _axes(pca: PCA, options: PlotOptions) -> list[int]:
    """The two components to draw, from 0."""
    if pca.n_components == 1:
        detail = "This plot needs two components, but the model keeps one. Fit or derive one with n_components=2."
        raise InvalidInput("too_few_components", detail)
    x = options.x_component or (2 if options.y_component == 1 else 1)
    y = options.y_component or (1 if x == 2 else 2)
    if x == y:
        raise InvalidInput("conflicting_options", f"x_component and y_component are both {x}. Send two that differ.")
    for name, number in ("x_component", x), ("y_component", y):
        if number > pca.n_components:
            detail = f"{name} is {number}, but the model's n_components is {pca.n_components}. Ask for an earlier one."
            raise InvalidInput("too_many_components", detail)
        if not pca.eigenvalues[number - 1]:
            detail = f"{name} is {number}, but that component has no variance to draw. Choose another, or another plot."
            raise InvalidInput("no_variance", detail)
    return [x - 1, y - 1]


def _compose(
    service: Service, model: Model, kinds: list[str], options: PlotOptions, upload: Upload | None
) -> tuple[Scene, list[Notice]]:
    """What these kinds of plot need, from one pass over the rows if there are any."""
    pca = model.pca
    axes = _axes(pca, options) if set(kinds) & set(PLANE_PLOTS) else None
    scene = Scene.of(pca, model.columns, model.spec.variance_threshold or DEFAULT_THRESHOLD, axes)
    if not upload:
        return scene, []
    assert isinstance(options, RowPlotOptions)
    rows = survey(service, model, upload, options, options.color_by, axes, judge="anomalies" in kinds)
    return replace(scene, scores=rows.scores, alarms=rows.alarms), rows.warnings
