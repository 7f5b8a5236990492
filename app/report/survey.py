"""One pass over a table, for all that its plots and its report show of the rows."""

from dataclasses import dataclass, field, replace
from itertools import islice

import numpy as np

from app.core.anomalies import BLAMED_COLUMNS
from app.core.arrays import Matrix, Vector
from app.core.associations import LabelTotals, LevelSums
from app.errors import InvalidInput, Notice
from app.model.encoder import Encoded, Encoder
from app.model.model import Model
from app.pipeline.dataset import Uploaded
from app.pipeline.detector import Detector
from app.pipeline.gaps import Gaps
from app.pipeline.labels import LabelSurvey
from app.pipeline.project import Step
from app.report.cloud import Sampler, group_sums, groups_of
from app.report.prediction import predicted_and_measured
from app.report.scene import Contributions, Limits, Scene, Scores
from app.tables.names import Names
from app.tables.table import Block, Labels
from app.tables.writers import Rows

_LABELS_SHOWN = 8  # among which colours and names are sought


@dataclass(eq=False)
class _Measured(Rows):
    """`values` holds what must not overflow, and `shown` what a cloud keeps. A distance over 1 is flagged."""

    distances: Vector
    shown: Matrix


@dataclass(eq=False)
class _Findings:
    """Of one block."""

    gaps: Gaps = field(default_factory=Gaps)
    rows: dict[str, _Measured] = field(default_factory=dict)  # by the name of their step
    labels: dict[str, LabelTotals] = field(default_factory=dict)
    groups: dict[str, LevelSums] = field(default_factory=dict)
    errors: Matrix | float = 0  # of the predictions


class Survey:
    """It finds scores if the scene has a plane, and T² and Q if there is a detector."""

    def __init__(self, model: Model, scene: Scene, encoder: Encoder, detector: Detector | None) -> None:
        self.model, self.scene, self.encoder, self.detector = model, scene, encoder, detector
        self._axes = scene.plane.axes if scene.plane else []
        self._n_scores = max([len(scene.loadings.names), *(axis + 1 for axis in self._axes)])

    def run(self, rows: Uploaded, color_by: str | None) -> tuple[Scene, list[Notice]]:
        labels, target = rows.scan.selected.labels, self.model.spec.target_column
        coloring = Names(rows.scan.table.columns).require([color_by], "color_by") if color_by else {}
        self._labels = LabelSurvey(rows.scan, self.model, self._n_scores)
        self._color_by = next(iter(coloring), None)
        shown = (pair for pair in labels.items() if pair[0] != self._labels.weight_column)
        self._shown = dict(islice(shown, _LABELS_SHOWN)) | coloring
        needed = {name: index for name, index in labels.items() if name in self.encoder.levels or name == target}
        with np.errstate(all="ignore"):
            return self._labels.run(rows, self._shown | needed, self._one_pass)

    def _one_pass(self, rows: Uploaded) -> tuple[Scene, list[Notice]]:
        notices = list(rows.scan.notices)  # before a pass adds that totals were scored, which here they are not
        if self.detector and (self.scene.vector or self.detector.may_hold_out(rows.row_count)):
            rows = rows.for_many_passes()
        self.rows = rows  # a vector's recall is measured from them afterwards
        steps = {"scores": Step(self.encoder, self._scores)} if self._axes else {}
        if self.detector:
            self.detector, rows = self.detector.for_table(rows)
            steps["anomalies"] = Step(self.detector.encoder, self._statistics)
        samplers, total = {name: Sampler(list(self._shown)) for name in ("scores", "anomalies")}, _Findings()
        for found in rows.scan.map(lambda block: self._examine(steps, block), rows.workers):
            for name, measured in found.rows.items():
                samplers[name].add(measured.distances, measured.shown, measured.labels)
            for name, later in found.groups.items():
                total.groups[name] = total.groups[name].merged(later) if name in total.groups else later
            self._labels.add(found.labels)
            total.gaps, total.errors = total.gaps + found.gaps, total.errors + found.errors

        associations, scores = self._labels.associations(), None
        quantities = [name for name, association in associations.items() if association.kind == "numeric"]
        points, alarms = (sampler.cloud(self._color_by, quantities) for sampler in samplers.values())
        if points:
            groups = groups_of(total.groups[points.color_by], len(self._axes)) if points.color_by else {}
            errors = np.asarray(total.errors) if np.any(total.errors) else None
            scores = Scores(points, groups, associations, bool(self._labels.weight_column), errors)
        dropping = " and ".join(name for name, step in steps.items() if step.encoder.missing == "drop")
        gaps = (total.gaps.notices(step.encoder, f"The {dropping} leave out") for step in steps.values())
        notices += dict.fromkeys(notice for found in gaps for notice in found)
        scene = replace(self.scene, n_rows=total.gaps.scanned, scores=scores, alarms=alarms)
        if not (detector := self.detector):
            return scene, notices
        limits = Limits(detector.limits.t2, detector.limits.q, detector.false_alarm_rate, detector.held_out)
        return replace(scene, limits=limits), [*notices, *detector.notices]

    def _examine(self, steps: dict[str, Step], block: Block) -> _Findings:
        found = _Findings()
        for name, step in reversed(steps.items()):  # so that the missing values counted are the scores'
            rows, found.gaps = step(block)
            assert isinstance(rows, _Measured)
            if block.bare is not None:  # blank rows and totals keep their numbers, but are no part of the picture
                rows.values[block.bare] = rows.distances[block.bare] = np.nan
            found.rows[name] = rows
        if scores := found.rows.get("scores"):
            weights = self._labels.weights_of(block)
            found.labels = self._labels.totals_of(block, scores.values[:, : self._n_scores])
            grouping = [self._color_by] if self._color_by else self._shown
            found.groups = {name: group_sums(block.labels[name], scores.shown, weights) for name in grouping}
            if self.model.spec.target_column in block.labels:
                outputs = scores.values[:, self._n_scores :]
                pairs, found.errors = predicted_and_measured(self.model, block, outputs, self._labels)
                scores.shown = np.hstack([scores.shown, pairs])
        return found

    def _scores(self, encoded: Encoded, labels: Labels) -> Rows:
        """The values are the scores, and then any predictions."""
        assert self.scene.plane
        pca, regression = self.model.pca, self.model.regression
        values = pca.transform(encoded.matrix, self._n_scores)
        squares = ((values[:, self._axes] / self.scene.plane.std) ** 2).sum(axis=1)
        values[np.isinf(squares)] = np.inf
        if regression:
            values = np.hstack([values, regression.predict(pca.unrotated.transform(encoded.matrix))])
        return _Measured(labels, values, squares, values[:, self._axes])

    def _statistics(self, encoded: Encoded, labels: Labels) -> Rows:
        assert self.detector
        found, limits, encoder = self.detector.anomalies(encoded), self.detector.limits, self.detector.encoder
        statistics = np.column_stack([found.t2, found.q])
        ratios = np.where(statistics == 0, 0, statistics / [limits.t2, np.inf if limits.q is None else limits.q])
        distances = np.where(found.flagged, ratios.max(axis=1).clip(min=1.001), ratios.max(axis=1).clip(max=1))

        cells = np.array([found.seen, found.expected])
        sent = None if encoder.whole_row else encoded.values[found.flagged]
        cells = np.where(found.blamed < len(encoder.numeric), encoder.preprocessing.invert(cells, sent), cells)
        blame = np.full((3, len(statistics), BLAMED_COLUMNS), -1.0)
        blame[:, found.flagged, : found.blamed.shape[1]] = np.where(found.contributions > 0, found.blamed, -1), *cells
        return _Measured(labels, statistics, distances, np.hstack([statistics, *blame]))


def contributions_of(rows: Uploaded, detector: Detector, number: int) -> Contributions:
    """Of the row at this place, from 1. The table is read only as far as that."""
    detector, rows = detector.for_table(rows)
    step = Step(detector.encoder, lambda encoded, labels: Rows(labels, detector.contributions(encoded)))
    passed = 0
    for block in rows.scan.map(step, rows.workers):
        if number <= passed + len(block[0].values):
            if np.isnan(parts := block[0].values[number - passed - 1]).any():
                raise InvalidInput("missing_value", f"Row {number:,} has a missing value, so it was not scored.")
            return Contributions(number, parts)
        passed += len(block[0].values)
    raise InvalidInput("no_such_row", f"There is no row {number:,}: the table has {passed:,}.")
