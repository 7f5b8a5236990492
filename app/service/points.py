"""The rows of a table as the page's plot shows them: their scores, labels and alarms, for a sample of a long table."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from app.core.arrays import Matrix, Vector
from app.core.loadings import loadings_of
from app.errors import InvalidInput, Notice
from app.model.encoder import Encoded
from app.model.model import Model
from app.model.spec import MISSING_REMEDIES
from app.pipeline.dataset import Uploaded
from app.pipeline.gaps import Gaps
from app.pipeline.opening import open_for_model
from app.pipeline.project import Step
from app.report.cloud import Sampler
from app.service.anomalies import detector_for
from app.service.applying import requested_encoder
from app.service.context import Service
from app.service.pictures import RowPlotOptions
from app.tables.table import Block, Labels
from app.tables.upload import Upload
from app.tables.writers import Rows

_ROWS, _LABELS, _COMPONENTS, _BLAMED = 50_000, 8, 6, 3  # the most that are sent unasked


@dataclass
class Points:
    """The lists follow `numbers`, the rows' places in the table. The most anomalous rows come first."""

    total: int
    numbers: Any
    names: list[str] | None
    labels: list[str]
    columns: list[str]  # all that can colour the rows
    color_by: str | None  # the one that does unasked
    cells: dict[str, Any]  # of the labels, and of the column that was asked for
    components: list[dict[str, Any]]  # all that can be drawn
    scores: dict[str, Any]  # by the component's number: the first few, and those that were asked for
    flagged: dict[str, list[str]]  # the columns to blame, by the row's number
    warnings: list[Notice]


def find_points(service: Service, model: Model, upload: Upload, options: RowPlotOptions) -> Points:
    """A colour or a component that is not there is passed over."""
    scan = open_for_model(upload.open, model, options, service.settings)
    features, labels, color_by = list(scan.selected.features), scan.selected.labels, options.color_by
    shown = [name for place, name in enumerate(labels) if place < _LABELS or name == color_by]
    measured = [features.index(color_by)] if color_by in features and color_by not in labels else []
    count = int(np.count_nonzero(model.pca.explained_variance))
    asked = {*range(1, _COMPONENTS + 1), options.x_component or 1, options.y_component or 1}
    axes = [number - 1 for number in sorted(asked) if number <= count]
    detector, rows = detector_for(service, model, options).for_table(Uploaded(scan, service.workers, upload.scratch))

    def score(encoded: Encoded, labels: Labels) -> Rows:
        return Rows(labels, model.pca.transform(encoded.matrix, axes[-1] + 1)[:, axes])

    scoring = Step(requested_encoder(service, model, options), score)

    def work(block: Block) -> tuple[Vector, Matrix, Labels, Gaps]:
        scores, gaps = scoring(block)
        found = detector.anomalies(detector.encoder.encode(block))
        blamed = np.full((len(scores.values), _BLAMED), -1)
        blamed[found.flagged, : found.blamed.shape[1]] = np.where(found.contributions > 0, found.blamed, -1)[
            :, :_BLAMED
        ]
        cells = np.where(np.isin(cells := block.values[:, measured], scoring.encoder.markers.numbers), np.nan, cells)
        excess = np.fmax(found.t2 / detector.limits.t2, found.q / (detector.limits.q or np.inf)) + found.flagged
        extremity = np.where(np.isnan(scores.values[:, 0]), np.nan, np.nan_to_num(excess))
        return extremity, np.column_stack([found.flagged, blamed, scores.values, cells]), block.labels, gaps

    sampler, all_gaps = Sampler(shown, _ROWS), Gaps()
    for extremity, values, row_labels, gaps in rows.scan.map(work, rows.workers):
        sampler.add(extremity, values, row_labels)
        all_gaps += gaps
    if not (cloud := sampler.cloud(None)):
        raise InvalidInput("no_rows", "Every row has a missing value.", remedies=[MISSING_REMEDIES["mean"]])
    flagged, blamed, scores, cells = np.split(cloud.values.T.copy(), np.cumsum([1, _BLAMED, len(axes)]))
    ratios = model.pca.ratios if model.pca.rotation is None else loadings_of(model.pca).ratios
    return Points(
        total=cloud.total,
        numbers=cloud.numbers,
        names=cloud.names,
        labels=shown[:_LABELS],
        columns=list(dict.fromkeys([*labels, *features])),
        color_by=cloud.color_by or (target if (target := model.spec.target_column) in shown else None),
        cells=cloud.labels | {features[index]: column for index, column in zip(measured, cells, strict=True)},
        components=[{"name": model.pca.names[axis], "ratio": ratios[axis]} for axis in range(count)],
        scores={str(axis + 1): column for axis, column in zip(axes, scores, strict=True)},
        flagged={
            str(cloud.numbers[row]): [detector.columns[int(column)] for column in blamed[:, row] if column >= 0]
            for row in np.flatnonzero(flagged)
        },
        warnings=[*scan.notices, *all_gaps.notices(scoring.encoder)],
    )
