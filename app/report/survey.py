"""One pass over a table, for all that its plots and its report show of the rows: a sample, and sums over them all."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import islice

import numpy as np

from app.core.anomalies import BLAMED_COLUMNS
from app.core.arrays import Matrix, Vector
from app.core.associations import LabelTotals, LevelSums
from app.errors import InvalidInput, Notice, clip
from app.model.encoder import Encoded, Encoder
from app.model.levels import codes_of
from app.model.model import Model
from app.pipeline.dataset import Uploaded
from app.pipeline.detector import Detector
from app.pipeline.gaps import Gaps
from app.pipeline.labels import LabelSurvey
from app.pipeline.project import Scorer
from app.pipeline.sample import row_keys
from app.report.scene import MOST_GROUPS, Alarms, Cloud, Group, Measures, Scene, Scores
from app.report.wording import is_number
from app.tables.names import Names
from app.tables.table import Block, Labels
from app.tables.writers import Rows

LABELS_SHOWN = 8  # among which colours and names are sought
_LABEL_LENGTH = 1000
_MOST_ELLIPSES = 50  # a label with more values is not followed as groups
_EXTREMES = 50


@dataclass(eq=False)
class _Measured(Rows):
    """`values` holds what must not overflow."""

    measures: Measures


@dataclass(eq=False)
class _BlockTotals:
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
        steps = {"scores": Scorer(replace(self.encoder, skips_bare=True), self._scores)} if self.encoder else {}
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
            total.gaps, total.errors = total.gaps + found.gaps, total.errors + found.errors

        dropping = " and ".join(name for name, step in steps.items() if step.encoder.missing == "drop")
        for step in steps.values():
            if step.encoder.missing != "error":  # under which only blank rows and totals have gaps
                notices += total.gaps.notices(step.encoder, f"The {dropping or 'scores'} leave out")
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
        scene = replace(self.scene, scores=scores, associations=associations, alarms=alarms)
        return scene, list(dict.fromkeys(notices))

    def _examine(self, steps: dict[str, Scorer], block: Block) -> tuple[dict[str, Measures], Labels, _BlockTotals]:
        measures, found = {}, _BlockTotals()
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


def measure(step: Scorer, block: Block) -> tuple[Measures, Gaps]:
    rows, gaps = step(block)
    assert isinstance(rows, _Measured)
    return rows.measures, gaps


def alarm_step(detector: Detector) -> Scorer:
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

    return Scorer(encoder, compute)


def contributions_of(rows: Uploaded, detector: Detector, number: int) -> Vector:
    """Of the row at this place, from 1. The table is read only as far as that."""
    detector, rows = detector.for_table(rows)
    step = Scorer(detector.encoder, lambda encoded, labels: Rows(labels, detector.contributions(encoded)))
    passed = 0
    for block, _ in rows.scan.map(step, rows.workers):
        if number <= passed + len(block.values):
            if np.isnan(parts := block.values[number - passed - 1]).any():
                raise InvalidInput("missing_value", f"Row {number:,} has a missing value, so it was not scored.")
            return np.asarray(parts)
        passed += len(block.values)
    raise InvalidInput("no_such_row", f"There is no row {number:,}: the table has {passed:,}.")


class Sampler:
    """Each row's place gives it a random key, so the choice does not depend on how the blocks were cut."""

    def __init__(self, label_columns: Collection[str], size: int = 2000) -> None:
        self._label_columns, self._size = label_columns, size
        self._seen = self._total = self._flagged = 0
        self._kept: Measures = {}

    def add(self, measures: Measures, labels: Labels) -> None:
        """The next rows. One whose "distance" is over 1 is flagged, and one whose distance is NaN is passed over."""
        count, usable = len(measures["distance"]), ~np.isnan(measures["distance"])
        rows = measures | {f"label {name}": np.array(labels[name], dtype=object) for name in self._label_columns}
        rows |= {"key": row_keys(self._seen, count), "number": self._seen + 1 + np.arange(count)}
        self._seen, self._total = self._seen + count, self._total + int(usable.sum())
        self._flagged += int(np.count_nonzero(measures["distance"] > 1))
        kept = {name: np.concatenate([self._kept.get(name, new[:0]), new[usable]]) for name, new in rows.items()}
        keys, distances = kept["key"], kept["distance"]
        if len(keys) > self._size + _EXTREMES:
            chosen = keys <= np.partition(keys, self._size - 1)[self._size - 1]
            far = np.flatnonzero(distances >= np.partition(distances, -_EXTREMES)[-_EXTREMES])
            chosen[far[np.argsort(-distances[far], kind="stable")[:_EXTREMES]]] = True
            kept = {name: values[chosen] for name, values in kept.items()}
        self._kept = kept

    def cloud(self, color_by: str | None = None, quantities: Collection[str] = ()) -> Cloud | None:
        """None if no row was usable. Unless told otherwise, the first label that makes a few groups colours them.

        The first label that tells the rows apart names them; text is preferred, and `quantities` are never names.
        """
        if not self._total:
            return None
        order = np.argsort(-self._kept["distance"], kind="stable")
        rows = {name: values[order] for name, values in self._kept.items()}
        numbers, labels = rows["number"], {}
        for name in self._label_columns:
            labels[name] = [cell and clip(cell, _LABEL_LENGTH) for cell in rows.pop(f"label {name}")]
        distinct = {name: set(filter(None, column)) for name, column in labels.items()}
        apart = [name for name in labels if len(distinct[name]) > max(len(numbers) / 2, 2) and name not in quantities]
        texts = [name for name in apart if not all(map(is_number, distinct[name]))]
        codes = [name for name in apart if labels[name] != list(map(str, numbers))]
        names = None
        if texts:
            names = [cell or "" for cell in labels[color_by if color_by in texts else texts[0]]]
        elif codes:
            names = [f"{codes[0]} {cell}" if cell else "" for cell in labels[codes[0]]]
        groupings = (name for name in labels if 1 < len(distinct[name]) <= MOST_GROUPS and name not in texts[:1])
        return Cloud(numbers, rows, labels, color_by or next(groupings, None), names, self._total, self._flagged)


def group_sums(cells: Sequence[str | None], scores: Matrix, weights: Vector | None) -> LevelSums:
    """For each of a label's values in a block, the sums of the scores, of their products in pairs, and of weights."""
    each, places = np.ones(len(scores)) if weights is None else weights, dict.fromkeys(cells)
    if len(places) > _MOST_ELLIPSES:
        return LevelSums(_MOST_ELLIPSES, None)
    codes = np.fromiter(map({cell: code for code, cell in enumerate(places)}.get, cells), np.intp, len(cells))
    terms = np.column_stack([scores, *(scores * scores[:, [axis]] for axis in range(scores.shape[1])), each])
    kept, names = ~np.isnan(scores[:, 0]) & (each > 0), [clip(cell or "", _LABEL_LENGTH) for cell in places]
    return LevelSums.of(names, codes[kept], terms[kept], each[kept], _MOST_ELLIPSES)


def groups_of(totals: LevelSums, n_axes: int) -> dict[str, Group]:
    groups = {}
    for level, sums in (totals.sums or {}).items():
        centre, products, (mean_weight,) = np.split(sums[1:] / sums[0], [n_axes, -1])
        count, scatter = sums[0] / mean_weight, products.reshape(n_axes, -1) - np.outer(centre, centre)
        groups[level] = Group(count, centre, scatter / (1 - 1 / count))
    return groups
