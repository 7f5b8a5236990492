"""One pass over a table, for all that its plots and its report show of the rows."""

from dataclasses import dataclass, replace
from itertools import islice

import numpy as np

from app.core.anomalies import BLAMED_COLUMNS, Anomalies, find_anomalies
from app.core.arrays import Matrix, Vector
from app.core.imputation import sample_size
from app.core.outliers import Screen, fit_screen
from app.errors import Notice, RowError
from app.model.encoder import Encoded, Encoder
from app.model.model import Model
from app.pipeline.dataset import Uploaded, analysed_only
from app.pipeline.gaps import Gaps
from app.pipeline.project import Step
from app.pipeline.sample import draw_sample
from app.report.cloud import Sampler
from app.report.scene import Scene, Scores
from app.report.supplementary import LabelTotals, as_numbers
from app.tables.names import Names
from app.tables.table import Block, Labels
from app.tables.writers import Rows

_LABELS_READ = 8
_SUPPLEMENTARY = 12


@dataclass(eq=False)
class _Measured(Rows):
    """`values` holds what must not overflow, and `shown` what the cloud keeps. A distance over 1 is flagged."""

    distances: Vector
    shown: Matrix


@dataclass(frozen=True, eq=False)
class Survey:
    """It finds scores if the scene has a plane, T² and Q if it has limits, and outliers if there is a screen."""

    model: Model
    scene: Scene
    encoder: Encoder
    alarm_encoder: Encoder
    color_by: str | None = None
    screen: Screen | None = None

    @property
    def axes(self) -> list[int]:
        return self.scene.plane.axes if self.scene.plane else []

    def run(self, rows: Uploaded) -> tuple[Scene, list[Notice]]:
        scan, weight = rows.scan, self.model.spec.weight_column
        names, labels = Names(scan.table.columns), scan.selected.labels
        coloring = names.require([self.color_by], "color_by") if self.color_by else {}
        categorical = {name: labels[name] for name in self.encoder.levels}
        shown = dict(islice(((name, at) for name, at in labels.items() if name != weight), _LABELS_READ)) | coloring
        aside = {*categorical, *scan.selected.features, weight}
        measures = (name for name, at in labels.items() if name not in aside and _may_measure(names, at))
        wanted = {*islice(measures, _SUPPLEMENTARY), weight} if self.axes else set()
        numbers = {name: at for name, at in labels.items() if name in wanted}
        survey = replace(self, color_by=next(iter(coloring), None))
        while True:
            # The reader parses the columns that it takes for numbers, since only it knows their decimal mark.
            parsed = {name: at for name, at in numbers.items() if scan.table.columns[at].kind == "number"}
            chosen = scan.selecting(features=scan.selected.features | parsed, labels=shown | categorical | numbers)
            try:
                return survey._scan(replace(rows, scan=chosen), list(shown), list(numbers), list(parsed))
            except RowError as error:  # a label column may hold anything, and is then not one of numbers
                if (column := error.places[0].column) not in parsed:
                    raise
                del numbers[column]

    def _scan(
        self, rows: Uploaded, shown: list[str], numbers: list[str], parsed: list[str]
    ) -> tuple[Scene, list[Notice]]:
        steps = {}
        if self.axes:
            steps["scores"] = Step(self.encoder, self._scores)
        if self.scene.limits:
            steps["anomalies"] = Step(self.alarm_encoder, self._statistics)
        if self.screen:
            steps["screen"] = Step(self.encoder, self._robust_distances)
        width = rows.scan.selected.width - len(parsed)

        def work(block: Block) -> tuple[list[tuple[Rows, Gaps]], LabelTotals]:
            results = [step(replace(block, values=block.values[:, :width])) for step in steps.values()]
            if not self.axes:
                return results, LabelTotals()
            columns = dict(zip(parsed, block.values[:, width:].T.astype(np.float64), strict=True))
            columns |= as_numbers({name: block.labels[name] for name in numbers if name not in parsed})
            markers = [*self.encoder.markers.numbers, np.inf, -np.inf]
            columns = {name: np.where(np.isin(column, markers), np.nan, column) for name, column in columns.items()}
            weights = columns.pop(self.model.spec.weight_column or "", None)
            grouping = {name: block.labels[name] for name in ([self.color_by] if self.color_by else shown)}
            return results, LabelTotals.of(results[0][0].values, self.axes, grouping, columns, weights)

        samplers = {name: Sampler(shown) for name in ("scores", "anomalies", "screen")}
        gaps, totals = Gaps(), None
        with np.errstate(all="ignore"):
            for results, more in rows.scan.map(work, rows.workers):
                gaps += results[0][1]  # every step sees the same ones
                totals = totals + more if totals else more
                for name, (measured, _) in zip(steps, results, strict=True):
                    assert isinstance(measured, _Measured)
                    samplers[name].add(measured.distances, measured.shown, measured.labels)
            assert totals
            supplementary, weighted = totals.correlations(), self.model.spec.weight_column in numbers
            points, alarms, outliers = (sampler.cloud(self.color_by, supplementary) for sampler in samplers.values())
            scores = Scores(points, totals.groups_of(points.color_by), supplementary, weighted) if points else None
        scene = replace(self.scene, scores=scores, alarms=alarms, outliers=outliers)
        return scene, [*rows.scan.notices, *_gap_notices(steps, gaps)]

    def _scores(self, encoded: Encoded, labels: Labels) -> Rows:
        pca = self.model.pca
        scores = pca.transform(encoded.matrix, max(max(self.axes) + 1, len(self.scene.loadings.names)))
        squares = (scores[:, self.axes] ** 2 / (1 if pca.whiten else pca.eigenvalues[self.axes])).sum(axis=1)
        scores[np.isinf(squares)] = np.inf
        return _Measured(labels, scores, squares, scores[:, self.axes])

    def _statistics(self, encoded: Encoded, labels: Labels) -> Rows:
        assert self.scene.limits
        found = find_anomalies(self.model.pca, encoded.matrix, self.scene.limits)
        statistics = np.column_stack([found.t2, found.q])
        limits = np.array([self.scene.limits.t2, np.inf if self.scene.limits.q is None else self.scene.limits.q])
        ratios = np.where(statistics == 0, 0, statistics / limits).max(axis=1)  # a calibrated limit can be 0
        blame = np.full((3, len(statistics), BLAMED_COLUMNS), -1.0)
        blamed = np.where(found.contributions > 0, found.blamed, -1)
        blame[:, found.flagged, : blamed.shape[1]] = blamed, *_in_own_units(self.alarm_encoder, encoded, found)
        return _Measured(labels, statistics, ratios, np.hstack([statistics, *blame]))

    def _robust_distances(self, encoded: Encoded, labels: Labels) -> Rows:
        assert self.screen
        distances = self.screen.distances(encoded.matrix[:, : len(self.encoder.numeric)])
        return _Measured(labels, np.empty((len(distances), 0)), distances, distances[:, np.newaxis])


def screen_for(rows: Uploaded, encoder: Encoder) -> Screen | None:
    """The outlier screen of these rows' columns of numbers, if they have any."""
    rows = replace(rows, scan=analysed_only(rows.scan, encoder.levels))
    sample = encoder.numeric and draw_sample(rows, encoder, sample_size(len(encoder.columns)))
    return fit_screen(sample.rows[:, : len(encoder.numeric)]) if sample else None


def _may_measure(names: Names, index: int) -> bool:
    """Whether a label column can be a quantity, and not a code. JSON's `labels` have no kind until they are read."""
    column = names.columns[index]
    is_number = column.kind == "number" or column.is_label
    as_number = Names([replace(column, name=names.all[index], kind="number")])
    return is_number and not (column.zero_padded or index in names.saved_indexes or as_number.why_label(0))


def _in_own_units(encoder: Encoder, encoded: Encoded, found: Anomalies) -> list[Matrix]:
    """The blamed cells as they were seen and as they were expected, with `preprocess` undone."""
    cells, is_number = np.array([found.seen, found.expected]), found.blamed < len(encoder.numeric)
    return list(np.where(is_number, encoder.preprocessing.invert(cells, encoded.values[found.flagged]), cells))


def _gap_notices(steps: dict[str, Step], gaps: Gaps) -> list[Notice]:
    encoders = {name: step.encoder for name, step in steps.items() if name != "screen"}
    dropping = " and ".join(name for name, encoder in encoders.items() if encoder.missing == "drop")
    notices = (gaps.notices(encoder, f"The {dropping} leave out") for encoder in encoders.values())
    return list(dict.fromkeys(notice for found in notices for notice in found))
