"""One pass over a table, for all that its plots and its report show of the rows."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain, islice, pairwise

import numpy as np

from app.core.anomalies import BLAMED_COLUMNS
from app.core.arrays import Matrix, Vector
from app.core.associations import LabelTotals, LevelSums
from app.errors import InvalidInput, Notice
from app.model.encoder import Encoded, Encoder
from app.model.levels import codes_of
from app.model.model import Model
from app.pipeline.dataset import Uploaded
from app.pipeline.detector import Detector
from app.pipeline.gaps import Gaps
from app.pipeline.labels import LabelSurvey
from app.pipeline.project import Step
from app.report.cloud import Sampler, group_sums, groups_of
from app.report.scene import Alarms, Measures, Scene, Scores
from app.tables.names import Names
from app.tables.table import Block, ColumnSelection, Labels, Section, Table, Wrapper
from app.tables.writers import Rows

LABELS_SHOWN = 8  # among which colours and names are sought


@dataclass(eq=False)
class _Measured(Rows):
    """`values` holds what must not overflow."""

    measures: Measures


@dataclass(eq=False)
class _BlockTotals:
    n_rows: int = 0
    gaps: Gaps = field(default_factory=Gaps)
    labels: dict[str, LabelTotals] = field(default_factory=dict)
    groups: dict[str, LevelSums] = field(default_factory=dict)
    errors: Matrix | float = 0  # of the predictions


class Survey:
    """It finds scores if it is given an encoder, and T² and Q if it is given a detector."""

    def __init__(self, model: Model, scene: Scene, encoder: Encoder | None, detector: Detector | None) -> None:
        self.model, self.scene, self.encoder, self.detector = model, scene, encoder, detector
        self._n_scores = max(len(scene.loadings.names), max(scene.plane.axes) + 1)

    def run(self, rows: Uploaded, color_by: str | None) -> tuple[Scene, list[Notice]]:
        labels, target = rows.scan.selected.labels, self.model.spec.target_column
        coloring = Names(rows.scan.table.columns).require([color_by], "color_by") if color_by else {}
        self._labels = LabelSurvey(rows.scan, self.model, self._n_scores)
        self._color_by = next(iter(coloring), None)
        shown = (pair for pair in labels.items() if pair[0] != self._labels.weight_column)
        self._shown = dict(islice(shown, LABELS_SHOWN)) | coloring
        needed = {name: index for name, index in labels.items() if name in self.model.encoder.levels or name == target}
        with np.errstate(all="ignore"):
            return self._labels.run(rows, self._shown | needed, self._one_pass)

    def _one_pass(self, rows: Uploaded) -> tuple[Scene, list[Notice]]:
        notices = list(rows.scan.notices)  # before a pass adds that totals were scored, which here they are not
        if self.detector and (self.scene.vector or self.detector.may_hold_out(rows.row_count)):
            rows = rows.for_many_passes()
        self.rows = rows  # a vector's recall is measured from them afterwards
        steps = {"scores": Step(self.encoder, self._scores)} if self.encoder else {}
        if self.detector:
            self.detector, rows = self.detector.for_table(rows)
            steps["anomalies"] = alarm_step(self.detector)
        samplers, total = {name: Sampler(self._shown) for name in ("scores", "anomalies")}, _BlockTotals()
        for measures, labels, found in rows.scan.map(partial(self._examine, steps), rows.workers):
            for name in steps:
                samplers[name].add(measures[name], labels)
            for name, later in found.groups.items():
                total.groups[name] = total.groups[name].merged(later) if name in total.groups else later
            self._labels.add(found.labels)
            total.n_rows += found.n_rows
            total.gaps, total.errors = total.gaps + found.gaps, total.errors + found.errors

        dropping = " and ".join(name for name, step in steps.items() if step.encoder.missing == "drop")
        for step in steps.values():
            notices += total.gaps.notices(step.encoder, f"The {dropping} leave out")
        associations, scores, alarms = self._labels.associations(), None, None
        quantities = [name for name, association in associations.items() if association.kind == "numeric"]
        if cloud := samplers["scores"].cloud(self._color_by, quantities):
            groups = groups_of(total.groups[cloud.color_by], len(self.scene.plane.axes)) if cloud.color_by else {}
            errors = np.asarray(total.errors) if np.any(total.errors) else None
            scores = Scores(cloud, groups, bool(self._labels.weight_column), errors)
        if detector := self.detector:
            notices += detector.notices
            if cloud := samplers["anomalies"].cloud(self._color_by, quantities):
                alarms = Alarms(cloud, detector.limits, detector.false_alarm_rate, detector.held_out)
        scene = replace(self.scene, n_rows=total.n_rows, scores=scores, associations=associations, alarms=alarms)
        return scene, list(dict.fromkeys(notices))

    def _examine(self, steps: dict[str, Step], block: Block) -> tuple[dict[str, Measures], Labels, _BlockTotals]:
        measures, found = {}, _BlockTotals(len(block.values) if block.bare is None else int((~block.bare).sum()))
        for name, step in reversed(steps.items()):  # so that the missing values counted are the scores'
            measures[name], found.gaps = measure(step, block)
        if rows := measures.get("scores"):
            weights, scores = self._labels.weights_of(block), rows.pop("scores")
            found.labels = self._labels.totals_of(block, scores)
            grouping = [self._color_by] if self._color_by else self._shown
            found.groups = {name: group_sums(block.labels[name], rows["place"], weights) for name in grouping}
            if "predicted" in rows:
                found.errors = self._errors(block, rows, np.ones(len(scores)) if weights is None else weights)
        return measures, block.labels, found

    def _scores(self, encoded: Encoded, labels: Labels) -> Rows:
        pca, plane = self.model.pca, self.scene.plane
        scores = pca.transform(encoded.matrix, self._n_scores)
        place = scores[:, plane.axes]
        measures = {"scores": scores, "place": place, "distance": ((place / plane.std) ** 2).sum(axis=1)}
        if self.model.regression and self.scene.target in labels:
            measures["predicted"] = self.model.regression.predict(pca.unrotated.transform(encoded.matrix))
        return _Measured(labels, np.column_stack(list(measures.values())), measures)

    def _errors(self, block: Block, rows: Measures, weights: Vector) -> Matrix | float:
        """For classes, counts of rows by true and predicted class. For numbers, Σw and Σw × error²."""
        encoder, usable = self.model.encoder, ~np.isnan(rows["distance"]) & (weights > 0)
        assert encoder.target
        name, classes = encoder.target.name, encoder.target.classes
        if classes:
            codes, size = codes_of(block.labels[name], classes, encoder.markers, encoder.fold_case), len(classes)
            cells = (codes * size + rows.pop("predicted").argmax(axis=1))[usable & (codes >= 0)]
            return np.bincount(cells, minlength=size**2).reshape(size, size).astype(float)
        measured = self._labels.numbers_of(block, name)
        rows["measured"] = np.full(len(weights), np.nan) if measured is None else measured
        usable &= np.isfinite(rows["measured"])
        errors = (rows["measured"] - rows["predicted"][:, 0])[usable]
        return np.array([weights[usable].sum(), weights[usable] @ errors**2])


def measure(step: Step, block: Block) -> tuple[Measures, Gaps]:
    """Blank rows and totals keep their numbers, but are no part of the picture."""
    rows, gaps = step(block)
    assert isinstance(rows, _Measured)
    if block.bare is not None:
        for values in rows.measures.values():
            values[block.bare] = np.nan
    return rows.measures, gaps


def alarm_step(detector: Detector) -> Step:
    """Measures T², Q and the blame: for each blamed column its index or −1, its cell, and the cell expected."""
    limits, encoder = detector.limits, detector.encoder

    def compute(encoded: Encoded, labels: Labels) -> Rows:
        found = detector.anomalies(encoded)
        statistics = np.column_stack([found.t2, found.q])
        ratios = np.where(statistics == 0, 0, statistics / [limits.t2, np.inf if limits.q is None else limits.q])
        distance = np.where(found.flagged, ratios.max(axis=1).clip(min=1.001), ratios.max(axis=1).clip(max=1))

        cells = np.array([found.seen, found.expected])
        sent = None if encoder.whole_row else encoded.values[found.flagged]
        cells = np.where(found.blamed < len(encoder.numeric), encoder.preprocessing.invert(cells, sent), cells)
        blamed = np.where(found.contributions > 0, found.blamed, -1)
        blame = np.full((len(statistics), BLAMED_COLUMNS, 3), -1.0)
        blame[found.flagged, : blamed.shape[1]] = np.stack([blamed, *cells], axis=2)
        return _Measured(labels, statistics, {"distance": distance, "t2": found.t2, "q": found.q, "blame": blame})

    return Step(encoder, compute)


def contributions_of(rows: Uploaded, detector: Detector, number: int) -> Vector:
    """Of the row at this place, from 1. The table is read only as far as that."""
    detector, rows = detector.for_table(rows)
    step = Step(detector.encoder, lambda encoded, labels: Rows(labels, detector.contributions(encoded)))
    passed = 0
    for block, _ in rows.scan.map(step, rows.workers):
        if number <= passed + len(block.values):
            if np.isnan(parts := block.values[number - passed - 1]).any():
                raise InvalidInput("missing_value", f"Row {number:,} has a missing value, so it was not scored.")
            return np.asarray(parts)
        passed += len(block.values)
    raise InvalidInput("no_such_row", f"There is no row {number:,}: the table has {passed:,}.")


class WithBareTotal(Wrapper):
    """A table that ends in a Total, with that row marked as the blank ones are."""

    def __init__(self, inner: Table) -> None:
        super().__init__(inner)
        self.notices = [notice for notice in inner.notices if notice.code != "total_row"]

    def blocks(self, selected: ColumnSelection, section: Section | None = None) -> Iterator[Callable[[], Block]]:
        reads = chain(self.inner.blocks(selected, section), [None])
        return (read if later else partial(self._marked, read) for read, later in pairwise(reads) if read)

    def _marked(self, read: Callable[[], Block]) -> Block:
        block = read()
        bare = np.zeros(len(block.values), bool) if block.bare is None else block.bare.copy()
        bare[np.flatnonzero(~bare)[-1:]] = True
        return replace(block, bare=bare)
