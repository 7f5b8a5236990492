"""Plots and reports, of a model alone or with rows; and the rows as points for the page's own plot."""

from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from pydantic import Field

from app.core.loadings import loadings_of
from app.errors import InvalidInput, NotFound, Notice, listing, quote, remedy
from app.model.model import Model
from app.model.spec import MISSING_REMEDIES
from app.options import Name, Options, Text
from app.pipeline.checks import dominant_column
from app.pipeline.dataset import Uploaded
from app.pipeline.gaps import Gaps
from app.pipeline.opening import open_for_model
from app.pipeline.project import Scorer, scores
from app.report.document import Findings
from app.report.painter import Drawings
from app.report.scene import ALARM_PLOTS, MODEL_PLOTS, PLANE_PLOTS, ROW_PLOTS, ImageFormat, Measures, Scene
from app.report.survey import LABELS_SHOWN, Sampler, Survey, alarm_step, contributions_of, measure
from app.service.anomalies import AnomalyOptions, detector_for
from app.service.applying import requested_encoder
from app.service.context import Service
from app.service.insight import diagnose
from app.service.recall import recall_of
from app.tables.table import Block, Labels
from app.tables.upload import Upload

_POINTS, _POINT_COMPONENTS = 50_000, 6  # the most that the page is sent unasked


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


class Picture(NamedTuple):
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
        scene = replace(scene, contributions=(options.row, contributions_of(rows, detector, options.row)))
        return Picture(service.painter.paint(kind, scene, image), [*rows.scan.notices, *detector.notices])
    encoder = None if detector else requested_encoder(service, model, options)
    scene, warnings = Survey(model, scene, encoder, detector).run(rows, options.color_by)
    if not (scene.scores or scene.alarms):
        raise _nothing_to_draw()
    return Picture(service.painter.paint(kind, scene, image), warnings)


def report_model(service: Service, model: Model, options: PlotOptions) -> Picture:
    return _report(service, model, _scene(model, "scores", options), [], {}, None)


def report_rows(service: Service, model: Model, upload: Upload, options: RowReportOptions) -> Picture:
    """The model's own plots are drawn while the rows are read."""
    scene, rows = _scene(model, "scores", options), _open(service, model, upload, options)
    early = {kind: service.painter.start(kind, scene, "svg") for kind in scene.report_plots() if kind not in ROW_PLOTS}
    encoder = requested_encoder(service, model, options)
    survey = Survey(model, scene, encoder, detector_for(service, model, options))
    scene, warnings = survey.run(rows, options.color_by)
    if scene.vector and scene.scores and scene.scores.cloud.total > 1:
        found = recall_of(model, survey.rows, encoder)
        scene = replace(scene, recall=dict(zip(found.n_components, found.recall, strict=True)))
    return _report(service, model, scene, warnings, early, options.table_name)


def _report(
    service: Service, model: Model, scene: Scene, warnings: list[Notice], early: Drawings, table_name: str | None
) -> Picture:
    drawings = {kind: early.get(kind) or service.painter.start(kind, scene, "svg") for kind in scene.report_plots()}
    vif, suggested = None, {}
    if diagnostics := diagnose(service, model) if model.growable else None:
        vif, suggested = diagnostics.vif, vars(diagnostics.suggested_components)
        warnings = diagnostics.warnings + warnings
    found = Findings(model, scene, _once_each(model, warnings, scene), vif, suggested)
    plots = service.painter.finish(drawings)
    return Picture(found.as_html(plots, diagnostics=diagnostics, table_name=table_name), found.notices)


def find_points(service: Service, model: Model, upload: Upload, options: RowPlotOptions) -> dict[str, Any]:
    """A sample of the rows, the most anomalous first. A colour or a component that is not there is passed over."""
    rows, pca, color_by = _open(service, model, upload, options), model.pca, options.color_by
    features, labels, notices = list(rows.scan.selected.features), rows.scan.selected.labels, list(rows.scan.notices)
    shown = [name for place, name in enumerate(labels) if place < LABELS_SHOWN or name == color_by]
    colors = [features.index(color_by)] if color_by in features and color_by not in labels else []
    count, target = int(np.count_nonzero(pca.explained_variance)), model.spec.target_column
    asked = {*range(1, _POINT_COMPONENTS + 1), options.x_component or 1, options.y_component or 1}
    axes = [number - 1 for number in sorted(asked) if number <= count]
    detector, rows = detector_for(service, model, options).for_table(rows)
    encoder = replace(requested_encoder(service, model, options), skips_bare=True)
    scoring, alarms = Scorer(encoder, partial(scores, pca, axes[-1] + 1, False)), alarm_step(detector)

    def work(block: Block) -> tuple[Measures, Labels, Gaps]:
        """A row whose missing values were filled has scores, though no T²."""
        (scored, gaps), (measures, _), cells = scoring(block), measure(alarms, block), block.values[:, colors]
        is_drawn = ~np.isnan(scored.values[:, 0])
        measures["distance"] = np.where(is_drawn, np.nan_to_num(measures["distance"]), np.nan)
        measures["color"] = np.where(np.isin(cells, encoder.markers.numbers), np.nan, cells)
        return measures | {"scores": scored.values[:, axes]}, block.labels, gaps

    sampler, all_gaps = Sampler(shown, _POINTS), Gaps()
    for measures, row_labels, gaps in rows.scan.map(work, rows.workers):
        sampler.add(measures, row_labels)
        all_gaps += gaps
    if not (cloud := sampler.cloud()):
        raise _nothing_to_draw()
    ratios = pca.ratios if pca.rotation is None else loadings_of(pca).ratios
    blamed = cloud.measures["blame"][cloud.measures["distance"] > 1, :, 0].astype(int).tolist()
    return {
        "total": cloud.total,
        "numbers": cloud.numbers,  # the rows' places in the table, which the other lists follow
        "names": cloud.names,
        "labels": shown[:LABELS_SHOWN],
        "columns": list(dict.fromkeys([*labels, *features])),  # all that can colour the rows
        "color_by": cloud.color_by or (target if target in shown else None),  # the one that does unasked
        "cells": cloud.labels | {features[index]: cloud.measures["color"].ravel() for index in colors},
        "components": [{"name": pca.names[axis], "ratio": ratios[axis]} for axis in range(count)],
        "scores": {str(axis + 1): cloud.measures["scores"][:, place].copy() for place, axis in enumerate(axes)},
        "flagged": {
            str(number): [detector.columns[column] for column in columns if column >= 0]
            for number, columns in zip(cloud.numbers, blamed, strict=False)
        },
        "warnings": [*notices, *all_gaps.notices(encoder)],
    }


def _nothing_to_draw() -> InvalidInput:
    detail = "Every row has a missing value, so there is none to draw."
    return InvalidInput("no_rows", detail, remedies=[MISSING_REMEDIES["mean"]])


def _once_each(model: Model, later: list[Notice], scene: Scene) -> list[Notice]:
    """The fit's warnings that still apply, and then those that say something else."""
    said = {warning.code for warning in model.record.warnings}
    settled = {"suspect_row"} if "outliers_dropped" in said else set()
    is_same_table = scene.scores and 0 <= scene.scores.cloud.total - model.pca.n_samples <= model.record.n_rows_dropped
    repeated = said if is_same_table else said & {"constant_columns", "dominant_column"}
    if model.pca.center:  # a child's numbers were never checked
        later = [*later, *dominant_column(model.columns, model.pca.std / model.pca.scale)]
    own = (warning for warning in model.record.warnings if warning.code not in settled)
    return list(dict.fromkeys([*own, *(warning for warning in later if warning.code not in repeated)]))


def _open(service: Service, model: Model, upload: Upload, options: _RowOptions) -> Uploaded:
    return Uploaded(open_for_model(upload.open, model, options, service.settings), service.workers, upload.scratch)


def _check_kind(kind: str, allowed: tuple[str, ...], complaint: str) -> None:
    if kind not in (*MODEL_PLOTS, *ROW_PLOTS):
        detail = f"There is no plot {quote(kind)}. A model has {listing(MODEL_PLOTS)}; a table {listing(ROW_PLOTS)}."
        raise NotFound("unknown_plot", detail)
    if kind not in allowed:
        raise InvalidInput("wrong_method", f"The {kind} plot {complaint}")


def _scene(model: Model, kind: str, options: PlotOptions) -> Scene:
    """Scores can be drawn on one component, where the model has no second and none is asked for."""
    pca = model.pca
    is_line = np.count_nonzero(pca.explained_variance) == 1 and not options.y_component
    if kind not in PLANE_PLOTS or (kind == "scores" and is_line and options.x_component in (None, 1)):
        return Scene.of(model, [0])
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
    return Scene.of(model, [x - 1, y - 1])
