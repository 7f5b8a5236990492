"""One pass over a table, for the rows that its plots show."""

from dataclasses import dataclass, replace
from functools import partial
from itertools import islice

import numpy as np

from app.core.anomalies import BLAMED_COLUMNS, ControlLimits, find_anomalies
from app.core.arrays import Matrix, Vector
from app.core.pca import PCA
from app.errors import Notice
from app.model.encoder import Encoded
from app.model.model import Model
from app.pipeline.cloud import Sampler
from app.pipeline.gaps import Gaps
from app.pipeline.opening import open_for_model
from app.pipeline.project import Step
from app.pipeline.scan import Scan
from app.report.scene import Alarms, Cloud
from app.service.anomalies import AnomalyOptions, limits_for, watchful_encoder
from app.service.applying import requested_encoder
from app.service.context import Service
from app.tables.names import Names
from app.tables.readers.formats import Upload
from app.tables.table import Labels
from app.tables.writers import Rows

_LABELS_READ = 8


@dataclass(frozen=True)
class Survey:
    """A cloud is None if it was not asked for, or if every row had a gap."""

    scores: Cloud | None
    alarms: Alarms | None
    warnings: list[Notice]


@dataclass(eq=False)
class _Measured(Rows):
    """`values` holds what must not overflow, and `shown` what the cloud keeps."""

    oddness: Vector
    shown: Matrix
    flagged: int = 0


def survey(
    service: Service,
    model: Model,
    upload: Upload,
    options: AnomalyOptions,
    color_by: str | None,
    axes: list[int] | None,
    *,
    judge: bool,
) -> Survey:
    """The rows' scores on the axes, if there are any, and their T² and Q if they are to be judged."""
    scan, color_by = _with_labels(
        open_for_model(upload.open, model, options, service.settings, every_row=False), color_by
    )
    pca, (limits, _), steps = model.pca, limits_for(model, options), {}
    if axes:
        steps["scores"] = Step(requested_encoder(service, model, options), partial(_place, pca, axes))
    if judge:
        steps["anomalies"] = Step(watchful_encoder(service, model, options), partial(_judge, pca, limits))

    samplers = {name: Sampler(list(scan.selected.labels)) for name in ("scores", "anomalies")}
    gaps, flagged = Gaps(), 0
    for results in scan.map(lambda block: [step(block) for step in steps.values()], service.workers):
        gaps += results[0][1]  # every step sees the same ones
        for name, (rows, _) in zip(steps, results, strict=True):
            assert isinstance(rows, _Measured)
            samplers[name].add(rows.oddness, rows.shown, rows.labels)
            flagged += rows.flagged

    warnings, columns = list(scan.notices), model.encoder.inputs
    if any(step.encoder.missing == "mean" for step in steps.values()):
        warnings += gaps.filled(columns, "the training mean")
    if dropping := [name for name, step in steps.items() if step.encoder.missing == "drop"]:
        warnings += gaps.dropped(columns, f"The {' and '.join(dropping)} leave out")
    scores, judged = (sampler.cloud(color_by) for sampler in samplers.values())
    return Survey(scores, Alarms(judged, limits, flagged) if judged else None, warnings)


def _with_labels(scan: Scan, color_by: str | None) -> tuple[Scan, str | None]:
    """The scan with a few labels and the colouring column, and that column as the table spells it."""
    coloring = Names(scan.table.columns).require([color_by], "color_by") if color_by else {}
    labels = dict(islice(scan.selected.labels.items(), _LABELS_READ)) | coloring
    return replace(scan, selected=replace(scan.selected, labels=labels)), next(iter(coloring), None)


def _place(pca: PCA, axes: list[int], encoded: Encoded, labels: Labels) -> _Measured:
    values = encoded.matrix
    scores = pca.transform(values, max(axes) + 1)[:, axes]
    squares = scores**2 / (1 if pca.whiten else pca.eigenvalues[axes])
    return _Measured(labels, squares, squares.sum(axis=1), scores)


def _judge(pca: PCA, limits: ControlLimits, encoded: Encoded, labels: Labels) -> _Measured:
    values = encoded.matrix
    found = find_anomalies(pca, values, limits)
    statistics = np.column_stack([found.t2, found.q])
    blame = np.full((2, len(values), BLAMED_COLUMNS), -1.0)
    blamed = np.where(found.contributions > 0, found.blamed, -1)
    blame[:, found.flagged, : blamed.shape[1]] = blamed, found.deviations
    oddness = np.fmax(found.t2 / limits.t2, found.q / (np.inf if limits.q is None else limits.q))
    return _Measured(labels, statistics, oddness, np.hstack([statistics, *blame]), int(found.flagged.sum()))
